#include "workflows/class_order.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace dunnock {
namespace {

constexpr int kUnmatched = -1;

/// For each class, the output that answers to it: the commonest confusions are matched first.
std::vector<int> matched_outputs(const Evaluation& evaluation) {
  std::map<std::pair<int, int>, int64_t> counts;
  for (int64_t i = 0; i < evaluation.samples(); ++i) {
    ++counts[{evaluation.labels[i], evaluation.predictions[i]}];
  }
  std::vector<std::pair<std::pair<int, int>, int64_t>> cells(counts.begin(), counts.end());
  std::ranges::stable_sort(cells, {}, [](const auto& cell) {
    return std::pair(-cell.second, cell.first.first != cell.first.second);
  });

  const int classes = static_cast<int>(evaluation.classes.size());
  std::vector<int> outputs(classes, kUnmatched);
  std::vector<bool> is_taken(classes);
  const auto match = [&](int label, int output) {
    if (outputs[label] != kUnmatched || is_taken[output]) return;
    outputs[label] = output;
    is_taken[output] = true;
  };
  for (const auto& [cell, count] : cells) match(cell.first, cell.second);
  for (int label = 0; label < classes; ++label) match(label, label);
  for (int label = 0, output = 0; label < classes; ++label) {
    while (output < classes && is_taken[output]) ++output;
    if (output < classes) match(label, output);
  }
  return outputs;
}

}  // namespace

void look_for_better_order(Evaluation& evaluation) {
  const std::vector<int> outputs = matched_outputs(evaluation);
  double right = 0;
  double gained = 0;
  double lost = 0;
  std::vector<bool> has_gained(outputs.size());
  for (int64_t i = 0; i < evaluation.samples(); ++i) {
    const int label = evaluation.labels[i];
    const bool was_right = evaluation.predictions[i] == label;
    const bool is_right = evaluation.predictions[i] == outputs[label];
    right += is_right ? 1 : 0;
    if (is_right != was_right) ++(is_right ? gained : lost);
    if (is_right && !was_right) has_gained[label] = true;
  }

  // The match was fitted to these samples, so one gain in each class proves nothing. What is left
  // must be 10 points and 2.5 standard errors, and must leave a classifier that is mostly right.
  const auto fitted = static_cast<double>(std::ranges::count(has_gained, true));
  const auto samples = static_cast<double>(evaluation.samples());
  const double gain = gained - fitted - lost;
  const bool is_far_better = gain >= 0.1 * samples &&
                             gain > 2.5 * std::sqrt(gained - fitted + lost) &&
                             right - fitted >= 0.5 * (samples - fitted);
  if (!is_far_better) return;
  evaluation.better_accuracy = 100 * right / samples;
  evaluation.better_order.resize(outputs.size());
  for (size_t label = 0; label < outputs.size(); ++label) {
    evaluation.better_order[outputs[label]] = evaluation.classes[label];
  }
}

}  // namespace dunnock
