// Gives a kernel its epilogue: the type Finish, from firmware/finish.h or floats.h, with the
// constants that it needs.
#pragma once

#include <span>
#include <string>

#include "graph/integer_forms.h"
#include "mcu/kernels/lowering.h"

namespace dunnock::mcu {

/// kZeroPoint, kLowest and kHighest of a quantized output.
void describe_codes(const Site& site, Kernel& kernel);

/// The sums of the kernel exceed those of channels[i] by excess[i], because it does not take the
/// zero point off its inputs. This takes it off the biases.
template <typename Formula>
void fold_into_biases(std::span<const int64_t> excess, std::vector<Formula>& formulas) {
  for (size_t i = 0; i < formulas.size(); ++i) {
    formulas[i].bias = static_cast<int32_t>(formulas[i].bias - excess[i]);
  }
}

/// The cheapest epilogue that is exact for all channels. Returns the instructions that it takes.
int64_t finish_sums(const Site& site, std::span<const Requantization> channels,
                    std::span<const int64_t> excess, Kernel& kernel);

/// Takes a value of input number `input` to the output's encoding and range. For a Unary, it
/// applies the function. Returns whether any value changes.
bool finish_values(const Site& site, size_t input, Kernel& kernel);

/// A float epilogue of floats.h, such as "FloatBiased<Self>", or for a walk that has none, nothing.
void finish_floats(const Site& site, const std::string& type, Kernel& kernel);
void allow_float_arithmetic(Kernel& kernel);
void allow_math_library(std::string_view function, Kernel& kernel);

/// The array `tables`, from tables that begin at the lowest code of `input`.
void add_tables(std::span<const CodeTable> tables, DType input, DType output, Kernel& kernel);

}  // namespace dunnock::mcu
