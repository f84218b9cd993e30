// The equations of recurrent cells, and the integer algorithm that defines their quantized form on
// the host and on every device.
//
// Numbers have 15 fraction bits in 32. The input's codes and the hidden state, cut to 16 bits, are
// multiplied by int8 weights, and nothing is rounded to 8 bits but the output. So the result stays
// within one step of the real one, unless the layer itself magnifies small differences.
#pragma once

#include <stdint.h>

#define DUNNOCK_CELL_INLINE inline __attribute__((always_inline))

namespace dunnock {
namespace firmware {

enum class Cell : uint8_t { kLstm, kGru, kTanh, kRelu };

constexpr int gates_of(Cell cell) { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }

/// One step of one unit, or of a vector of them, in the arithmetic `math`. `x` and `h` are each
/// gate's products with the input and with the hidden state, biases included.
template <Cell kCell, class Math, class Number>
DUNNOCK_CELL_INLINE void advance(const Math& math, const Number* x, const Number* h, Number limit,
                                 Number& hidden, Number& cell) {
  if (kCell == Cell::kLstm) {
    const Number added = math.times(math.sigmoid(x[0] + h[0]), math.tanh(x[3] + h[3]));
    const Number sum = math.times(math.sigmoid(x[2] + h[2]), cell) + added;
    hidden = math.times(math.sigmoid(x[1] + h[1]), math.tanh(sum));
    cell = math.within(sum, limit);
  } else if (kCell == Cell::kGru) {
    const Number candidate = math.tanh(x[2] + math.times(math.sigmoid(x[1] + h[1]), h[2]));
    hidden = candidate + math.times(math.sigmoid(x[0] + h[0]), hidden - candidate);
  } else {
    hidden = kCell == Cell::kTanh ? math.tanh(x[0] + h[0]) : math.relu(x[0] + h[0]);
  }
}

constexpr int kCellBits = 15;
/// The fraction bits of the hidden state where it meets its weights.
constexpr int kFeedbackBits = 12;
/// The state's greatest magnitudes, just under 8 and 256. float32 holds all up to them.
constexpr int32_t kHiddenLimit = INT16_MAX << (kCellBits - kFeedbackBits);
constexpr int32_t kCellLimit = (256 << kCellBits) - 1;

/// How far the product of a sum and its row's multiplier is shifted.
constexpr int kInputShift = 18;
constexpr int kHiddenShift = 28;
/// The fraction bits of 1 / output scale.
constexpr int kOutputBits = 12;

/// Entry i of the table is tanh(i / 32), shifted left, and the rise to the next in the low bits.
constexpr int kTanhSpacingBits = 10;
constexpr int kTanhRiseBits = 11;
constexpr int32_t kTanhEntries = 6 * 32 + 1;

/// The integer arithmetic. `Lanes` has the few operations that differ between one int32 and a
/// vector of them.
template <class Lanes>
struct FixedPoint {
  using Number = typename Lanes::Number;

  const int32_t* tanh_table;

  static DUNNOCK_CELL_INLINE Number times(Number a, Number b) {
    return Lanes::template product<kCellBits>(a, b);
  }
  static DUNNOCK_CELL_INLINE Number relu(Number x) { return Lanes::max(x, Lanes::all(0)); }
  static DUNNOCK_CELL_INLINE Number within(Number x, Number limit) {
    return Lanes::min(Lanes::max(x, Lanes::all(0) - limit), limit);
  }

  DUNNOCK_CELL_INLINE Number tanh(Number x) const {
    const Number size = Lanes::min(Lanes::max(x, Lanes::all(0) - x),
                                   Lanes::all((kTanhEntries - 1) << kTanhSpacingBits));
    const Number entry = Lanes::look_up(tanh_table, Lanes::template down<kTanhSpacingBits>(size));
    const Number rise = low_bits<kTanhRiseBits>(entry) * low_bits<kTanhSpacingBits>(size);
    const Number result =
        Lanes::template down<kTanhRiseBits>(entry) + rounded<kTanhSpacingBits>(rise);
    return Lanes::with_sign(result, x);
  }

  DUNNOCK_CELL_INLINE Number sigmoid(Number x) const {
    return rounded<1>(tanh(Lanes::template down<1>(x)) + Lanes::all(1 << kCellBits));
  }

  /// It fits in int16.
  static DUNNOCK_CELL_INLINE Number feedback(Number hidden) {
    return rounded<kCellBits - kFeedbackBits>(hidden);
  }

  static DUNNOCK_CELL_INLINE Number code(Number x, int32_t multiplier, int32_t zero_point) {
    const Number steps =
        Lanes::template product<kCellBits + kOutputBits>(x, Lanes::all(multiplier));
    return Lanes::min(Lanes::max(steps + Lanes::all(zero_point), Lanes::all(INT8_MIN)),
                      Lanes::all(INT8_MAX));
  }

 private:
  template <int kBits>
  static DUNNOCK_CELL_INLINE Number low_bits(Number x) {
    return x & Lanes::all((1 << kBits) - 1);
  }
  template <int kBits>
  static DUNNOCK_CELL_INLINE Number rounded(Number x) {
    return Lanes::template down<kBits>(x + Lanes::all(1 << (kBits - 1)));
  }
};

struct OneLane {
  using Number = int32_t;

  static int32_t all(int32_t value) { return value; }
  static int32_t min(int32_t a, int32_t b) { return a < b ? a : b; }
  static int32_t max(int32_t a, int32_t b) { return a < b ? b : a; }
  static int32_t with_sign(int32_t size, int32_t sign) { return sign < 0 ? -size : size; }
  static int32_t look_up(const int32_t* table, int32_t index) { return table[index]; }
  template <int kBits>
  static int32_t down(int32_t x) {
    return x >> kBits;
  }
  /// a * b / 2^kBits, rounded half up.
  template <int kBits>
  static int32_t product(int32_t a, int32_t b) {
    return static_cast<int32_t>((int64_t{a} * b + (int64_t{1} << (kBits - 1))) >> kBits);
  }
};

/// A float32 state as a number of the integer algorithm, cut toward zero. NaN becomes the least.
static inline int32_t fixed_state(float value, int32_t limit) {
  const float scaled = value * (1 << kCellBits);
  const auto bound = static_cast<float>(limit);
  return scaled > -bound ? (scaled < bound ? static_cast<int32_t>(scaled) : limit) : -limit;
}

static inline float float_state(int32_t value) {
  return static_cast<float>(value) * (1.0F / (1 << kCellBits));
}

}  // namespace firmware
}  // namespace dunnock
