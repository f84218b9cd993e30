#include "workflows/verify/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "core/error.h"
#include "graph/compare.h"
#include "graph/state.h"

namespace dunnock {
namespace {

struct InputRange {
  double min = 0;
  double max = 1;
};

/// The stored values that an input should span.
InputRange input_range(const Graph& graph, const Uses& uses, ValueId id) {
  const Encoding& own = graph[id].encoding;
  if (own.is_quantized() || own.dtype == DType::kInt8 || own.dtype == DType::kUint8) {
    const CodeRange codes = Encoding{own.dtype, {1}, {0}}.codes();
    return {static_cast<double>(codes.lowest), static_cast<double>(codes.highest)};
  }
  while (is_float(own.dtype) && !uses.readers[id].empty()) {
    const Node& reader = graph.nodes[uses.readers[id][0]];
    if (!reader.is<Identity>() && !reader.is<Transpose>() && !reader.is<Reshape>()) break;
    id = reader.output;
    if (const Encoding& to = graph[id].encoding; to.is_quantized()) {
      return {(static_cast<double>(to.codes().lowest) - to.zero_point()) * to.scale(),
              (static_cast<double>(to.codes().highest) - to.zero_point()) * to.scale()};
    }
  }
  return {};
}

/// The share of the range, from 0 to 1, that follows `last`.
double next_share(Pattern pattern, double last, Random& random) {
  switch (pattern) {
    case Pattern::kSmooth:
      return std::clamp(last + (0.5 - last) / 64 + random.real(-0.06, 0.06), 0.0, 1.0);
    case Pattern::kNoise:
      return random.real(0, 1);
    case Pattern::kEnds:
      return (last > 0.5) != random.chance(1.0 / 24) ? 1 : 0;
  }
  return last;
}

}  // namespace

std::vector<Tensor> generate_inputs(const Graph& graph, Pattern pattern, Random& random) {
  const Uses uses(graph);
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.inputs) {
    const InputRange range = input_range(graph, uses, id);
    Tensor& tensor = inputs.emplace_back(graph[id].encoding.dtype, graph[id].shape);
    double share = random.real(0, 1);
    for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
      share = next_share(pattern, share, random);
      const double value = range.min + share * (range.max - range.min);
      tensor.set(i, is_float(tensor.dtype()) ? value : std::nearbyint(value));
    }
  }
  return inputs;
}

std::vector<Tensor> inputs_of(const Graph& graph, int node, const std::vector<Tensor>& values) {
  std::set<ValueId> seen;
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.nodes[node].inputs) {
    if (!graph[id].is_constant() && seen.insert(id).second) inputs.push_back(values[id]);
  }
  return inputs;
}

VerifySamples::VerifySamples(const Graph& graph, const VerifyOptions& options)
    : graph_(graph), seed_(options.seed), size_(options.samples) {
  if (size_ < 1) refuse("the number of samples is {}, but must be at least 1", size_);
  if (!options.data) return;
  chosen_ = options.data->choose(size_, seed_);
  size_ = chosen_->size();
  if (size_ == 0) refuse("the data holds no sample");
}

std::vector<Tensor> VerifySamples::read(int64_t index) const {
  if (chosen_) return with_first_state(graph_, chosen_->read(index));
  constexpr std::array kPatterns = {Pattern::kNoise, Pattern::kSmooth, Pattern::kEnds};
  Random random(Random(seed_).next() + index);
  return generate_inputs(graph_, kPatterns[index % kPatterns.size()], random);
}

std::string VerifySamples::name(int64_t index) const {
  return chosen_ ? fmt::format("the sample {}", chosen_->name(index))
                 : fmt::format("generated sample {}", index);
}

}  // namespace dunnock
