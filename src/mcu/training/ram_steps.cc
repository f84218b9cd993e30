#include "mcu/training/ram_steps.h"

#include <algorithm>
#include <numeric>

#include "graph/training/gradient_rules.h"
#include "mcu/training/plan.h"

namespace dunnock::mcu {
namespace {

using training::TrainingGraph;

/// A step of whole tensors, one node and then one gradient at a time.
class WholeStep {
 public:
  struct Savings {
    /// Keeps only masks, and the inputs that a rule or a trained weight needs.
    bool prunes;
    /// Otherwise the int32 sums of all weights and biases wait for the end of the step.
    bool fuses_updates;
  };

  WholeStep(const TrainingGraph& graph, Savings savings)
      : graph_(graph),
        forward_(graph.forward),
        savings_(savings),
        uses_(forward_),
        last_use_(forward_.values.size()),
        changes_(time_of(std::ssize(graph.gradients)) + 2) {
    add_gradients();
    for (const training::TrainedLayer& layer : graph.layers) add_update(layer);
    for (ValueId id = 0; id < std::ssize(forward_.values); ++id) {
      if (!forward_[id].is_quantized() || forward_[id].is_constant() || uses_.readers[id].empty())
        continue;
      hold(forward_[id].bytes(), id,
           std::max<int64_t>(last_use_[id], std::ranges::max(uses_.readers[id])));
    }
  }

  int64_t peak() {
    std::partial_sum(changes_.begin(), changes_.end(), changes_.begin());
    return graph_.layout.state_bytes + std::ranges::max(changes_);
  }

 private:
  int64_t time_of(int64_t gradient) const { return std::ssize(forward_.nodes) + gradient; }

  void hold_between(int64_t bytes, int64_t first, int64_t last) {
    changes_[first] += bytes;
    changes_[last + 1] -= bytes;
  }
  /// From when a value is written.
  void hold(int64_t bytes, ValueId id, int64_t last) {
    hold_between(bytes, std::max(uses_.writer[id], 0), last);
  }
  void keep(ValueId id, int64_t time) { last_use_[id] = std::max(last_use_[id], time); }

  void add_gradients() {
    std::vector<int64_t> last_reader(graph_.gradients.size());
    for (int64_t index = std::ssize(last_reader) - 1; index >= 0; --index) {
      const training::Gradient& gradient = graph_.gradients[index];
      const int64_t size = forward_[gradient.value].size();
      hold_between(2 * size, time_of(index), time_of(std::max(index, last_reader[index])));
      for (const int source : gradient.sources)
        last_reader[source] = std::max(last_reader[source], index);
      if (!savings_.prunes) keep(gradient.value, time_of(index));
      if (savings_.prunes && gradient.mask) hold(ceil_div(size, 8), gradient.value, time_of(index));
      if (gradient.kind != training::Gradient::kThrough) continue;
      const training::Rule rule =
          training::rule_of(forward_, forward_.nodes[gradient.node], gradient.input).value();
      for (const ValueId id : rule.reads) keep(id, time_of(index));
    }
  }

  void add_update(const training::TrainedLayer& layer) {
    const ValueId input = forward_.nodes[layer.node].inputs[0];
    const Value& value = forward_[input];
    const int64_t time = time_of(layer.gradient);
    if (savings_.prunes) {
      hold(value.size() / value.shape.back() * std::ssize(layer.input_channels), input, time);
    } else {
      keep(input, time);
    }
    if (!savings_.fuses_updates)
      hold_between(4 * (layer.biases.count + layer.weights.count), time, std::ssize(changes_) - 2);
  }

  const TrainingGraph& graph_;
  const Graph& forward_;
  Savings savings_;
  Uses uses_;
  std::vector<int64_t> last_use_;
  /// In the live bytes, at each node and then at each gradient.
  std::vector<int64_t> changes_;
};

}  // namespace

std::vector<RamStep> training_ram_steps(const TrainingGraph& full, const TrainingGraph& planned,
                                        const Target& target) {
  return {{"full update", WholeStep(full, {}).peak()},
          {"sparse update", WholeStep(planned, {}).peak()},
          {"pruned, with 1-bit masks", WholeStep(planned, {.prunes = true}).peak()},
          {"updates fused", WholeStep(planned, {.prunes = true, .fuses_updates = true}).peak()},
          {"by rows and pieces, at the least", least_training_ram_bytes(planned, target)}};
}

}  // namespace dunnock::mcu
