#include "graph/training/step.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "graph/reference.h"
#include "graph/training/gradient_rules.h"

namespace dunnock::training {
namespace {

std::vector<int32_t> joined_sums(const Gradient& gradient, int32_t top_level,
                                 const StepTrace& trace) {
  std::vector<int32_t> sums(trace.gradients[gradient.sources[0]].size());
  for (const int source : gradient.sources) {
    const int32_t weight = firmware::join_weight(trace.ranges[source].level, top_level);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += trace.gradients[source][i] * weight;
  }
  return sums;
}

void add_gradient(const Graph& forward, const Gradient& gradient, int8_t& drift, StepTrace& trace) {
  const Range& range = trace.ranges[trace.gradients.size()];
  const std::vector<int32_t> sums =
      gradient.kind == Gradient::kJoin
          ? joined_sums(gradient, range.source_level, trace)
          : sums_through(forward, forward.nodes[gradient.node], gradient.input,
                         trace.gradients[gradient.sources[0]], trace.values);
  const std::span<const int8_t> codes = trace.values[gradient.value].values<int8_t>();
  const std::optional<CodeRange>& mask = gradient.mask;

  firmware::Narrowing narrow{.shift = range.shift};
  std::vector<int16_t>& elements = trace.gradients.emplace_back(sums.size());
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    if (!mask || firmware::passes_clamp(codes[i], mask->lowest, mask->highest))
      elements[i] = narrow(sums[i], gradient.gain(i));
  }
  drift = gradient.ranging.next_drift(range.level, narrow, drift);
}

void update_layer(const TrainingGraph& graph, const TrainedLayer& layer, const Lesson& lesson,
                  const StepTrace& trace, State& state) {
  const std::vector<int16_t>& gradient = trace.gradients[layer.gradient];
  const int32_t exponent = trace.loss.exponent + trace.ranges[layer.gradient].level;
  const int64_t channels = layer.biases.count;

  std::vector<int32_t> sums(channels);
  std::vector<int32_t> scalings(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (size_t i = channel; i < gradient.size(); i += channels)
      sums[channel] = firmware::wrapping_add(sums[channel], gradient[i]);
    scalings[channel] = graph.scaling(layer, channel);
  }
  Updater(graph, layer.biases, lesson, exponent, state).update(sums, scalings);

  if (layer.weights.count == 0) return;
  const Node& node = graph.forward.nodes[layer.node];
  const std::vector<int32_t> all_sums =
      weight_sums(graph.forward, node, gradient, trace.values[node.inputs[0]]);
  sums.clear();
  scalings.clear();
  for (const int32_t index : trained_weight_indices(graph.forward, layer)) {
    sums.push_back(all_sums[index]);
    scalings.push_back(graph.scaling(layer, index / (std::ssize(all_sums) / channels)));
  }
  Updater(graph, layer.weights, lesson, exponent, state).update(sums, scalings);
}

}  // namespace

std::vector<int32_t> target_codes(const TrainingGraph& graph, std::span<const float> targets) {
  const Value& output = graph.forward[graph.objective.output];
  if (std::ssize(targets) != output.size())
    refuse("there are {} targets, but the model has {} outputs", targets.size(), output.size());
  const Encoding& encoding = output.encoding;
  std::vector<int32_t> codes;
  codes.reserve(targets.size());
  for (const float target : targets) {
    if (!std::isfinite(target)) refuse("a target is not a finite number");
    const double code = double{target} / encoding.scale() + encoding.zero_point();
    codes.push_back(static_cast<int32_t>(
        std::lround(std::ldexp(std::clamp(code, -0x1p20, 0x1p20), firmware::kTargetBits))));
  }
  return codes;
}

firmware::LossResult compute_loss(const Objective& objective, std::span<const int8_t> output,
                                  std::span<const int8_t> input, const Lesson& lesson,
                                  int16_t* errors) {
  const auto count = static_cast<int32_t>(output.size());
  if (objective.loss == Loss::kCrossEntropy)
    return firmware::cross_entropy(output.data(), count, objective.log_step, lesson.label, errors);
  const auto target_at = [&](int32_t i) {
    return objective.loss == Loss::kReconstruct ? objective.reconstruction.target(input[i])
                                                : lesson.targets[i];
  };
  return firmware::squared_error(output.data(), count, target_at, errors);
}

void find_ranges(const TrainingGraph& graph, State& state, std::vector<Range>& ranges) {
  ranges.resize(graph.gradients.size());
  for (int i = 1; i < std::ssize(ranges); ++i) {
    const Gradient& gradient = graph.gradients[i];
    Range& range = ranges[i];
    range.source_level =
        std::max(ranges[gradient.sources.front()].level, ranges[gradient.sources.back()].level);
    range.shift = gradient.ranging.shift(range.source_level, state.drift(i));
    range.level = gradient.ranging.level(range.source_level, range.shift);
  }
}

Updater::Updater(const TrainingGraph& graph, const Deltas& deltas, const Lesson& lesson,
                 int32_t exponent, State& state)
    : pace(deltas.rule.pace(firmware::Factor::of(lesson.rate), exponent)),
      noise(firmware::Noise::of(lesson.seed, state.steps(), deltas.offset)),
      ends_batch((state.steps() + 1) % graph.accumulation == 0),
      deltas_(deltas),
      state_(state),
      accumulates_(graph.accumulation > 1) {}

void Updater::update(std::span<const int32_t> sums, std::span<const int32_t> scalings) const {
  with_delta_type(deltas_, [*this, sums, scalings]<typename Delta>(Delta) {
    auto* deltas = state_.at<Delta>(deltas_.offset);
    auto* pending = state_.at<int32_t>(deltas_.pending_offset);
    for (uint32_t i = 0; i < sums.size(); ++i) {
      const int32_t multiplier = pace.multiplier(scalings[i]);
      if (!accumulates_) {
        deltas[i] = firmware::updated(deltas[i], sums[i], multiplier, noise.at(i));
        continue;
      }
      pending[i] = firmware::accumulated(pending[i], sums[i], multiplier);
      if (ends_batch)
        deltas[i] = firmware::settled(deltas[i], std::exchange(pending[i], 0), noise.at(i));
    }
  });
}

StepTrace reference_step(const TrainingGraph& graph, State& state, std::span<const Tensor> inputs,
                         const Lesson& lesson) {
  const Graph forward = trained_graph(graph, state);
  StepTrace trace{.values = trace_reference(forward, inputs)};
  find_ranges(graph, state, trace.ranges);

  const Objective& objective = graph.objective;
  const Tensor& output = trace.values[objective.output];
  trace.loss = compute_loss(objective, output.values<int8_t>(),
                            trace.values[objective.input].values<int8_t>(), lesson,
                            trace.gradients.emplace_back(output.size()).data());
  for (int i = 1; i < std::ssize(graph.gradients); ++i)
    add_gradient(forward, graph.gradients[i], state.drift(i), trace);
  for (const TrainedLayer& layer : graph.layers) update_layer(graph, layer, lesson, trace, state);
  ++state.steps();
  return trace;
}

}  // namespace dunnock::training
