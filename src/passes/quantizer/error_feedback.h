// With e the rounding errors of a row of weights and H the covariance of its inputs, the results'
// error is e H e'. Written as H = U D U' with U unit upper triangular, that is the sum over k of
// D[k] (e[k] + sum over j < k of e[j] U[j][k])^2. So each weight in turn is rounded toward a target
// that cancels the errors before it. This is GPTQ's rule, without its inverse.
#pragma once

#include <cstdint>
#include <span>

namespace dunnock {

/// Turns the lower triangle of a covariance, of `size` inputs over `samples` rows, into factors.
/// Row k then has U[0..k)[k], and then D[k].
void factor_covariance(std::span<float> matrix, int64_t size, int64_t samples);

/// Rounds half to even below 2^22, in a way that the compiler can make vectors of.
inline float nearest_whole(float value) { return (value + 0x1.8p23F) - 0x1.8p23F; }

}  // namespace dunnock
