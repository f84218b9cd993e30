#include "mcu/kernels/finish.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "mcu/rescale.h"

namespace dunnock::mcu {
namespace {

// Upper bounds that hold without an FPU too.
constexpr int64_t kFloatRoutineBytes = 3000;
constexpr int64_t kFloatStackBytes = 64;

void use_finish(const std::string& type, Kernel& kernel) {
  kernel.headers.emplace_back("finish.h");
  kernel.types.emplace_back("Finish", type);
}

void finish_by_search(std::span<const Requantization> channels, std::span<const int64_t> excess,
                      Kernel& kernel) {
  std::vector<std::array<int32_t, 3>> stairs;
  std::vector<int32_t> rises;
  for (size_t i = 0; i < channels.size(); ++i) {
    const Staircase staircase = channels[i].staircase();
    const auto first = static_cast<int32_t>(rises.size());
    for (const int64_t rise : staircase.rises)
      rises.push_back(static_cast<int32_t>(rise + excess[i]));
    stairs.push_back({staircase.first_code, first, static_cast<int32_t>(rises.size())});
  }
  // C++ has no empty arrays.
  if (rises.empty()) rises.push_back(0);
  kernel.arrays.push_back(struct_array("stairs", "Stairs", stairs));
  kernel.arrays.push_back(array_of("rises", rises));
  kernel.code_bytes += 120;
  use_finish("Searched<Self>", kernel);
}

bool changes_nothing(const CodeTable& table, const Encoding& from, const Encoding& to) {
  int32_t code = from.codes().lowest;
  return from.dtype == to.dtype &&
         std::ranges::all_of(table, [&](int32_t entry) { return entry == code++; });
}

}  // namespace

void describe_codes(const Site& site, Kernel& kernel) {
  const Encoding encoding = site.output().encoding;
  const CodeRange codes = encoding.codes(site.node.clamp);
  kernel.constants.insert(kernel.constants.end(), {{"kZeroPoint", encoding.zero_point()},
                                                   {"kLowest", codes.lowest},
                                                   {"kHighest", codes.highest}});
}

int64_t finish_sums(const Site& site, std::span<const Requantization> channels,
                    std::span<const int64_t> excess, Kernel& kernel) {
  for (size_t i = 0; i < channels.size(); ++i) {
    if (!std::in_range<int32_t>(channels[i].least_sum + excess[i]) ||
        !std::in_range<int32_t>(channels[i].greatest_sum + excess[i])) {
      refuse("its sums can pass the 32 bits that firmware has for them; make the layer narrower");
    }
  }
  describe_codes(site, kernel);
  if (auto rescales = fit_rescales(channels)) {
    fold_into_biases(excess, *rescales);
    kernel.arrays.push_back(struct_array("rescales", "Rescale", *rescales));
    use_finish("Rescaled<Self>", kernel);
    kernel.code_bytes += 80;
    return 12;
  }
  if (auto rescales = fit_wide_rescales(channels)) {
    fold_into_biases(excess, *rescales);
    kernel.arrays.push_back(struct_array("rescales", "WideRescale", *rescales));
    use_finish("Rescaled<Self>", kernel);
    kernel.code_bytes += 300;
    kernel.extra_stack_bytes += 48;
    return 60;
  }
  finish_by_search(channels, excess, kernel);
  return 90;
}

bool finish_values(const Site& site, size_t input, Kernel& kernel) {
  const Encoding from = site.input(input).encoding;
  const Encoding to = site.output().encoding;
  if (to.is_quantized()) {
    const CodeTable table = code_table(site.graph, site.node, input);
    if (!changes_nothing(table, from, to)) {
      add_tables({&table, 1}, from.dtype, to.dtype, kernel);
      use_finish("LookedUp<Self>", kernel);
      return true;
    }
  } else if (!site.node.clamp.is_open()) {
    finish_floats(site, "FloatClamped<Self>", kernel);
    return true;
  }
  use_finish("Unchanged", kernel);
  return false;
}

void finish_floats(const Site& site, const std::string& type, Kernel& kernel) {
  kernel.headers.emplace_back("floats.h");
  if (!type.empty()) use_finish(type, kernel);
  if (site.is_float()) {
    kernel.arrays.push_back(array_of<float>("limits", {site.node.clamp.min, site.node.clamp.max}));
  }
  allow_float_arithmetic(kernel);
}

void allow_float_arithmetic(Kernel& kernel) {
  kernel.routines["float arithmetic"] = kFloatRoutineBytes;
  kernel.code_bytes += 200;
  kernel.extra_stack_bytes += kFloatStackBytes;
}

void allow_math_library(std::string_view function, Kernel& kernel) {
  // Reducing a large angle takes long tables and a deep stack.
  const bool takes_angle = function == "Sin" || function == "Cos" || function == "Tan";
  kernel.routines["C library"] = 5000;
  kernel.routines[fmt::format("C library for {}", function)] = takes_angle ? 7000 : 5000;
  kernel.extra_stack_bytes += takes_angle ? 640 : 192;
}

void add_tables(std::span<const CodeTable> tables, DType input, DType output, Kernel& kernel) {
  const int64_t lowest = input == DType::kInt8 ? -128 : 0;
  Tensor entries(output, {256 * std::ssize(tables)});
  for (int64_t i = 0; i < entries.size(); ++i) {
    entries.set(i / 256 * 256 + ((i + lowest) & 255), tables[i / 256][i % 256]);
  }
  kernel.arrays.push_back(array_of("tables", std::move(entries)));
}

}  // namespace dunnock::mcu
