#include "workflows/quantize/calibrate.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/random.h"
#include "cpu/watcher.h"
#include "graph/state.h"
#include "passes/quantizer/choices.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// For rounding, a tensor between layers is known well enough from this much of each sample.
constexpr int64_t kValuesSeen = 16384;
constexpr int64_t kLeastRowsSeen = 32;

int64_t last_size(const Value& value) { return value.shape.empty() ? 1 : value.shape.back(); }

/// By ValueId, whether it comes after a layer and before another. The rest keep their extremes.
std::vector<bool> values_between_layers(const Graph& graph) {
  std::vector<bool> is_between = values_after_layers(graph);
  const std::vector<bool> is_before = values_before_layers(graph);
  for (size_t id = 0; id < is_between.size(); ++id)
    is_between[id] = is_between[id] && is_before[id];
  for (const ValueId id : graph.outputs) is_between[id] = false;
  return is_between;
}

class Calibrator {
 public:
  Calibrator(const Graph& graph, Purpose purpose, int64_t samples)
      : graph_(graph), uses_(graph), calibration_(graph), is_sampled_(graph.values.size()) {
    if (purpose == Purpose::kRounding) is_sampled_ = values_between_layers(graph);
    for (int i = 0; i < std::ssize(graph.nodes); ++i) {
      const Node& node = graph.nodes[i];
      if (purpose == Purpose::kRounding && Patches::are_worth_it(graph, node))
        calibration_.patches.try_emplace(i, graph, node, samples);
      for (const ValueId id : std::span(node.inputs).first(operand_count(node))) {
        if (!graph[id].is_constant()) continue;
        const Tensor values = float_values(graph[id]);
        calibration_.add(id, values.values<float>(), last_size(graph[id]));
      }
    }
  }

  void observe(ValueId id, const cpu::Watcher::ReadRows& read) {
    const Value& value = graph_[id];
    const std::span<const float> rows = take_rows(id, read);
    calibration_.add(id, rows, last_size(value));
    const int only_reader = uses_.sole_reader(id);
    const Op over_rows = Softmax{static_cast<int>(value.shape.size()) - 1};
    if (only_reader != Uses::kNone && graph_.nodes[only_reader].op == over_rows)
      calibration_.histograms[id].add_peaks(rows, last_size(value));
    for (const int reader : uses_.readers[id]) {
      const auto patches = calibration_.patches.find(reader);
      if (patches != calibration_.patches.end()) patches->second.add(read);
    }
  }

  bool is_finite(ValueId id) const { return calibration_.histograms[id].is_finite(); }

  Calibration finish() && {
    for (auto& [node, patches] : calibration_.patches) patches.finish();
    return std::move(calibration_);
  }

 private:
  /// All of the value's rows, or one from each of some even parts.
  std::span<const float> take_rows(ValueId id, const cpu::Watcher::ReadRows& read) {
    const int64_t size = last_size(graph_[id]);
    const int64_t all = graph_[id].size() / size;
    const int64_t count =
        is_sampled_[id] ? std::min(all, std::max(kValuesSeen / size, kLeastRowsSeen)) : all;
    if (std::ssize(rows_) < count * size) rows_.resize(count * size);
    if (count == all) {
      read(0, all, rows_.data());
    } else {
      // Each row has the same chance, though the parts do not begin on whole rows.
      for (int64_t i = 0; i < count; ++i)
        read((all * i + random_.integer(0, all - 1)) / count, 1, &rows_[i * size]);
    }
    return std::span(rows_).first(count * size);
  }

  const Graph& graph_;
  Uses uses_;
  Calibration calibration_;
  std::vector<bool> is_sampled_;
  Random random_{0};
  std::vector<float> rows_;
};

}  // namespace

Calibration calibrate(const Graph& graph, const Samples& samples, const cpu::EngineOptions& options,
                      Purpose purpose, const Progress& progress) {
  Calibrator calibrator(graph, purpose, samples.size());
  cpu::Watcher watcher(graph, options);
  const auto run = [&](int64_t sample, const std::vector<Tensor>& inputs) {
    const std::span<const Tensor> outputs =
        watcher.run(inputs, [&](ValueId id, const auto& read) { calibrator.observe(id, read); });
    if (!std::ranges::all_of(graph.inputs, [&](ValueId id) { return calibrator.is_finite(id); }))
      refuse("{}: it holds NaN or an infinity, which has no int8 range", samples.name(sample));
    return outputs;
  };
  const char* stage = purpose == Purpose::kEqualizing ? "equalizing" : "calibrating";
  std::vector<Tensor> state = with_first_state(graph, {});
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    std::vector<Tensor> inputs = with_first_state(graph, samples.read(sample));
    run(sample, inputs);
    if (has_state(graph)) {
      // The model may be called on its own or in a stream, so ranges must suit both.
      std::ranges::move(state, inputs.end() - std::ssize(state));
      std::ranges::copy(run(sample, inputs).last(state.size()), state.begin());
    }
    if (progress) progress(stage, sample + 1, samples.size());
  }
  return std::move(calibrator).finish();
}

}  // namespace dunnock
