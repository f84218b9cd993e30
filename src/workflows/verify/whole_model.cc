#include "workflows/verify/whole_model.h"

#include <algorithm>

#include "graph/reference.h"
#include "workflows/verify/findings.h"

namespace dunnock {

WholeModel::WholeModel(const Graph& loaded, const Graph& optimized, std::span<const Tensor> inputs)
    : loaded_(loaded), is_inexact_(loaded.values.size()), values_(trace_reference(loaded, inputs)) {
  std::map<std::string_view, ValueId> optimized_ids;
  for (const Node& node : optimized.nodes) optimized_ids[optimized[node.output].name] = node.output;
  for (const Node& node : loaded.nodes) {
    const Value& output = loaded[node.output];
    const bool reads_inexact = std::any_of(node.inputs.begin(), node.inputs.end(),
                                           [&](ValueId id) { return is_inexact_[id]; });
    if (is_float(output.encoding.dtype)) {
      is_inexact_[node.output] = reads_inexact || computes_in_float(loaded, node);
      continue;
    }
    const auto twin = optimized_ids.find(output.name);
    if (reads_inexact && twin != optimized_ids.end() &&
        optimized[twin->second].shape == output.shape) {
      requantized_[node.output] = twin->second;
    }
  }
}

void WholeModel::follow(const Replay& run) {
  std::vector<bool> has_changed(values_.size());
  for (const Node& node : loaded_.nodes) {
    if (const auto twin = requantized_.find(node.output); twin != requantized_.end()) {
      has_changed[node.output] = values_[node.output] != run.value(twin->second);
      values_[node.output] = run.value(twin->second);
    } else if (std::any_of(node.inputs.begin(), node.inputs.end(),
                           [&](ValueId id) { return has_changed[id]; })) {
      has_changed[node.output] = true;
      values_[node.output] = evaluate(loaded_, node, values_);
    }
  }
}

const Tensor& WholeModel::expected(size_t output) const {
  const ValueId id = loaded_.outputs[output];
  return loaded_[id].is_constant() ? *loaded_[id].constant : values_[id];
}

Difference WholeModel::judge(size_t output, const Tensor& actual) const {
  // The errors of a whole float model add up, and Softmax and Exp magnify them.
  constexpr double kGrowth = 10;
  const Tensor& wanted = expected(output);
  if (!is_inexact_[loaded_.outputs[output]]) return compare_within(wanted, actual, 0);
  return compare(wanted, actual, kGrowth * largest_magnitude(wanted));
}

}  // namespace dunnock
