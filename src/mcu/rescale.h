// Fits the firmware's integer formulas to the one arithmetic, and proves each fit.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/requantization.h"
#include "firmware/rescale.h"

namespace dunnock::mcu {

/// The fast formula, if one is right for each sum that can occur.
std::optional<firmware::Rescale> fit_rescale(const Requantization& channel);

/// The same for every channel, or nothing. Where it can, it gives all one multiplier and shift.
std::optional<std::vector<firmware::Rescale>> fit_rescales(
    std::span<const Requantization> channels);

/// The slower formula, which also settles ties.
std::optional<std::vector<firmware::WideRescale>> fit_wide_rescales(
    std::span<const Requantization> channels);

/// For a table of graph/integer_forms.h's pair_table: left_steps and right_steps are the output's
/// steps for one step of each input.
struct AddProblem {
  std::vector<int8_t> table;
  double left_steps;
  double right_steps;
  int32_t left_zero_point;
  int32_t right_zero_point;
  int32_t zero_point;
  CodeRange codes;
};

/// Each is checked on all 65,536 pairs.
std::optional<firmware::Blend> fit_blend(const AddProblem& problem);
std::optional<firmware::WideBlend> fit_wide_blend(const AddProblem& problem);

}  // namespace dunnock::mcu
