// The search for a plan. Contribution analysis gives each share of each layer a worth. For each of
// a few depths of the backward pass, a knapsack then picks the shares, with its capacity set by the
// schedule's true RAM. Trials choose among those plans.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "graph/training/gradient_rules.h"
#include "mcu/training/plan.h"
#include "passes/training/selection.h"
#include "passes/training/trained_layer.h"
#include "workflows/model_state.h"
#include "workflows/train/tuning.h"

namespace dunnock {
namespace {

using training::Selection;
using training::TrainedLayer;
using training::TrainingGraph;

constexpr std::array kShares = {0.125, 0.25, 0.5, 0.75, 1.0};
constexpr int64_t kDepths = 8;
constexpr int64_t kAnalysisSteps = 2000;
constexpr int64_t kRaceSteps = 5000;
/// The knapsack counts bytes in this many parts of the budget.
constexpr int64_t kParts = 512;

struct Choice {
  double share;
  /// Of its deltas and kept inputs.
  int64_t bytes;
  double worth;
};

struct Candidate {
  int node;
  std::vector<Choice> choices;
};

/// SGD lowers the loss by about the square of how far it moves the real weights, over its rate. The
/// product of two runs' moves leaves out what they owe to chance.
Candidate contribution(const TrainingGraph& graph, const TrainedLayer& layer,
                       const std::array<training::State, 2>& runs) {
  const Node& node = graph.forward.nodes[layer.node];
  const training::LayerShape shape(graph.forward, node);
  const Encoding& encoding = graph.forward[node.inputs[1]].encoding;
  const int8_t* a = runs[0].at<int8_t>(layer.weights.offset);
  const int8_t* b = runs[1].at<int8_t>(layer.weights.offset);
  std::vector<double> by_channel(shape.input.channels);
  for (int64_t output = 0; output < shape.output.channels; ++output) {
    const double scale = encoding.scale(output);
    for (int64_t i = 0; i < shape.window.taps() * shape.depth(); ++i)
      by_channel[output / shape.group_outputs() * shape.depth() + i % shape.depth()] +=
          *a++ * *b++ * scale * scale;
  }

  const int64_t channel_bytes =
      layer.weights.count / shape.input.channels * (graph.accumulation > 1 ? 5 : 1) +
      graph.forward[node.inputs[0]].size() / shape.input.channels;
  Candidate candidate{layer.node};
  for (const double share : kShares) {
    const std::vector<int32_t> channels = training::strongest_channels(graph.forward, node, share);
    double moved = 0;
    for (const int32_t channel : channels) moved += by_channel[channel];
    candidate.choices.push_back(
        {share, channel_bytes * std::ssize(channels), moved / layer.weights.damping});
  }
  return candidate;
}

/// A multiple-choice knapsack, solved at once for every capacity up to kParts.
class Knapsack {
 public:
  Knapsack(std::span<const Candidate> candidates, int64_t part_bytes)
      : candidates_(candidates), part_bytes_(part_bytes) {
    std::vector<double> best(kParts + 1);
    for (const Candidate& candidate : candidates) {
      std::vector<const Choice*>& taken = taken_.emplace_back(kParts + 1);
      const std::vector<double> without = best;
      for (const Choice& choice : candidate.choices) {
        for (int64_t capacity = parts(choice); capacity <= kParts; ++capacity) {
          const double worth = without[capacity - parts(choice)] + choice.worth;
          if (worth <= best[capacity]) continue;
          best[capacity] = worth;
          taken[capacity] = &choice;
        }
      }
    }
  }

  std::map<int, double> shares(int64_t capacity) const {
    std::map<int, double> shares;
    for (size_t i = candidates_.size(); i-- > 0;) {
      const Choice* choice = taken_[i][capacity];
      if (choice == nullptr) continue;
      shares[candidates_[i].node] = choice->share;
      capacity -= parts(*choice);
    }
    return shares;
  }

 private:
  int64_t parts(const Choice& choice) const { return ceil_div(choice.bytes, part_bytes_); }

  std::span<const Candidate> candidates_;
  int64_t part_bytes_;
  /// By candidate and capacity.
  std::vector<std::vector<const Choice*>> taken_;
};

/// The last number in [0, most] that passes, given that 0 does. Whatever it returns has passed.
template <typename Passes>
int64_t last_passing(int64_t most, Passes&& passes) {
  int64_t passing = 0;
  while (passing < most) {
    const int64_t middle = (passing + most + 1) / 2;
    if (passes(middle)) {
      passing = middle;
    } else {
      most = middle - 1;
    }
  }
  return passing;
}

class PlanSearch {
 public:
  PlanSearch(const TrainingTask& task, const TrainOptions& options, const CourseOptions& course)
      : task_(task),
        options_(options),
        course_(course),
        budget_(options.target.ram_bytes.value()) {}

  Selection run() {
    const Graph& forward = task_.model.state().graph();
    if (const int64_t least = budget_ - spare_bytes({}); least > budget_) {
      throw BudgetError(
          fmt::format("training does not fit in {} of RAM. Its last layer alone needs --ram {}{}",
                      counted(budget_, "byte"), least,
                      options_.target.input_by_rows ? "" : ", or perhaps less with --input rows"),
          least);
    }
    if (Selection full = training::full_selection(forward, options_.loss); fits(full)) return full;

    std::vector<int> layers = training::trainable_layers(forward, options_.loss);
    std::ranges::reverse(layers);
    const int64_t deepest =
        last_passing(std::ssize(layers) - 1, [&](int64_t depth) { return fits({layers[depth]}); });
    if (deepest == 0) return {};
    return best_by_trial(analyze(std::span(layers).first(deepest + 1)));
  }

 private:
  TrainingGraph graph_of(const Selection& selection) const {
    return training::differentiate(task_.model.state().graph(), selection,
                                   {options_.loss, options_.accumulation, options_.uses_qas});
  }

  /// Negative if it does not fit.
  int64_t spare_bytes(const Selection& selection) const {
    return budget_ - mcu::least_training_ram_bytes(graph_of(selection), options_.target);
  }

  bool fits(const Selection& selection) const {
    return graph_of(selection).layout.state_bytes < budget_ && spare_bytes(selection) >= 0;
  }

  /// For the layers before the last, from late to early. Also finds the rate for the trials.
  std::vector<Candidate> analyze(std::span<const int> layers) {
    if (options_.progress) options_.progress("weighing layers", 0, 1);
    Selection all{layers.back()};
    for (const int layer : layers) all.weights[layer] = 1;
    const TrainingGraph graph = graph_of(all);
    course_.peak_rate = options_.rate ? *options_.rate : find_rate(task_, graph, course_);

    CourseOptions course = course_;
    course.steps = trial_steps(graph, kAnalysisSteps);
    const auto run = [&] {
      ++course.seed;
      return run_trial(task_, graph, course).state;
    };
    const std::array runs = {run(), run()};
    std::vector<Candidate> candidates;
    for (const TrainedLayer& layer : std::span(graph.layers).subspan(1))
      candidates.push_back(contribution(graph, layer, runs));
    return candidates;
  }

  /// Fills the budget at each of a few depths, and races those plans.
  Selection best_by_trial(std::span<const Candidate> candidates) const {
    Selection best;
    double best_loss = INFINITY;
    const int64_t deepest = std::ssize(candidates);
    const int64_t depths = std::min(kDepths, deepest);
    for (int64_t i = 1; i <= depths; ++i) {
      if (options_.progress) options_.progress("trying plans", i - 1, depths);
      const std::optional<Selection> selection = fill(candidates.first(deepest * i / depths));
      if (!selection) continue;
      const TrainingGraph graph = graph_of(*selection);
      CourseOptions race = course_;
      race.steps = trial_steps(graph, std::min(course_.steps, kRaceSteps));
      // A deeper backward pass takes longer, so it has to be better by more than chance.
      const double loss = run_trial(task_, graph, race).loss;
      if (loss * 1.005 >= best_loss) continue;
      best = *selection;
      best_loss = loss;
    }
    return best;
  }

  /// The biases of these layers, and the best of their weights that fit. Scheduling is slow, so
  /// each try moves the capacity by what the one before had to spare.
  std::optional<Selection> fill(std::span<const Candidate> candidates) const {
    constexpr int kMostTries = 6;
    const int64_t part_bytes = ceil_div(budget_, kParts);
    const Knapsack knapsack(candidates, part_bytes);
    std::optional<Selection> best;
    int64_t capacity = 0;
    int64_t fitting = -1;
    int64_t failing = kParts + 1;
    for (int tries = 0; tries < kMostTries && fitting + 1 < failing; ++tries) {
      const Selection selection{candidates.back().node, knapsack.shares(capacity)};
      if (selection == best) break;
      const int64_t spare = spare_bytes(selection);
      (spare >= 0 ? fitting : failing) = capacity;
      if (spare >= 0) best = selection;
      capacity += spare >= 0 ? ceil_div(spare, part_bytes) : -ceil_div(-spare, part_bytes);
      if (capacity <= fitting || capacity >= failing) capacity = (fitting + failing + 1) / 2;
    }
    return best;
  }

  const TrainingTask& task_;
  const TrainOptions& options_;
  CourseOptions course_;
  int64_t budget_;
};

}  // namespace

Selection find_selection(const TrainingTask& task, const TrainOptions& options,
                         CourseOptions course) {
  return PlanSearch(task, options, course).run();
}

}  // namespace dunnock
