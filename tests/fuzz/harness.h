// Each reader, and all that follows it, behind one function that takes any bytes. libFuzzer drives
// them in tools/fuzzer.cc, and a seeded share runs with the other tests.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/random.h"
#include "dunnock/model.h"

namespace dunnock::fuzz {

using Files = std::vector<std::string>;

struct Harness {
  std::string_view name;
  /// Returns or throws Error. Any other end is a finding.
  void (*feed)(std::string_view bytes);
  /// Files that feed() takes without a refusal.
  Files (*seeds)();
  /// A change that knows the format, and so gets past its lengths and checksums.
  std::string (*mutate)(std::string_view bytes, Random& random);
};

extern const Harness kOnnx, kTflite, kArrays, kPlans, kCheckpoints;
constexpr std::array kHarnesses = {&kOnnx, &kTflite, &kArrays, &kPlans, &kCheckpoints};

/// Whether the harness took the bytes without a refusal.
bool accepts(const Harness& harness, std::string_view bytes);

/// The files of tests/fuzz/FOLDER/NAME, in the order of their names.
Files kept_files(std::string_view folder, std::string_view name);

/// Writes over one file of this process's own, for the readers that take only a path.
std::filesystem::path as_file(const std::string& name, std::string_view bytes);

/// The same bytes always give the same choices.
Random random_from(std::string_view bytes);

std::vector<Tensor> some_inputs(const Model& model, Random& random);

// For mutators.

/// Small, or at the edge of some integer type.
int64_t telling_integer(Random& random);
float telling_float(Random& random);
/// Changes a byte or an aligned word, or at times cuts the end off.
std::string with_damage(std::string_view bytes, Random& random);
/// Changes a decimal number, if there is one.
std::string with_other_number(std::string_view text, Random& random);
/// Changes, drops, repeats or renumbers one field of a Protocol Buffers message, at any depth.
std::string with_other_field(std::string_view message, Random& random);

}  // namespace dunnock::fuzz
