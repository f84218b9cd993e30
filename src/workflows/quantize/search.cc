#include "workflows/quantize/search.h"

#include <algorithm>
#include <span>

#include "workflows/model_state.h"
#include "workflows/quantize/score.h"

namespace dunnock {
namespace {

/// Into how many parts the worst run of layers is split.
constexpr int kPartsOfRun = 4;
/// Most choices that fail do so plainly, on this many samples.
constexpr int64_t kSamplesForFirstLook = 64;
/// Up to this many kept layers are each tried for whether the others are enough.
constexpr size_t kMostLayersReconsidered = 8;

struct LayerRun {
  std::span<const int> layers;
  double noise;
};

class Budget {
 public:
  Budget(const Model& model, const Shrinker& shrinker, const Samples& samples, double max_drop,
         const Progress& progress)
      : options_(model.options()),
        shrinker_(shrinker),
        max_drop_(max_drop),
        progress_(progress),
        first_look_(model, samples.choose(kSamplesForFirstLook)),
        baseline_(model, samples, progress) {}

  bool is_met_by(const std::set<int>& kept) const {
    const Model trial = model_of(shrinker_.graph(kept), options_);
    const Drop rough = first_look_.drop_of(trial);
    if (rough.score.agreement && points_lost(rough.score) - 3 * rough.standard_error > max_drop_)
      return false;
    // The margin is for other samples, on which the same layers will lose a little more or less.
    const Drop drop = baseline_.drop_of(trial, progress_);
    const double margin = std::min(drop.standard_error, std::max(0.0, max_drop_ / 2));
    return is_within(points_lost(drop.score) + margin, max_drop_);
  }

 private:
  RunOptions options_;
  const Shrinker& shrinker_;
  double max_drop_;
  const Progress& progress_;
  Baseline first_look_;
  Baseline baseline_;
};

std::set<int> top_layers(const std::vector<RankedLayer>& ranking, size_t count) {
  std::set<int> nodes;
  for (const RankedLayer& layer : std::span(ranking).first(count)) nodes.insert(layer.node);
  return nodes;
}

/// The least count from 1 to `most` that is enough, by growing steps and then by halving.
std::optional<size_t> least_count(size_t most, const std::function<bool(size_t)>& is_enough) {
  size_t too_few = 0;
  size_t enough = 1;
  for (; too_few < most && !is_enough(enough); enough = std::min(most, enough + 1 + enough / 3))
    too_few = enough;
  if (too_few == most) return std::nullopt;
  while (enough - too_few > 1) {
    const size_t middle = (too_few + enough) / 2;
    (is_enough(middle) ? enough : too_few) = middle;
  }
  return enough;
}

}  // namespace

std::vector<RankedLayer> rank_layers(const Model& model, const Shrinker& shrinker,
                                     const Samples& samples, int trials, const Progress& progress) {
  const Baseline baseline(model, samples);
  const auto& draft = shrinker.draft ? shrinker.draft : shrinker.graph;
  std::vector<LayerRun> runs;
  int done = 0;
  const auto split = [&](std::span<const int> layers, size_t most_parts) {
    const size_t parts = std::min(most_parts, layers.size());
    for (size_t part = 0; part < parts; ++part) {
      const size_t first = layers.size() * part / parts;
      const auto run = layers.subspan(first, layers.size() * (part + 1) / parts - first);
      std::set<int> kept(shrinker.layers.begin(), shrinker.layers.end());
      for (const int node : run) kept.erase(node);
      runs.push_back({run, baseline.drop_of(model_of(draft(kept), model.options())).noise});
      if (++done < trials && progress) progress("ranking layers", done, trials);
    }
    std::ranges::stable_sort(runs, std::greater(), &LayerRun::noise);
  };
  split(shrinker.layers, std::ssize(shrinker.layers) <= trials ? trials : trials / 3);
  while (true) {
    const auto worst = std::ranges::find_if(runs, [](auto& run) { return run.layers.size() > 1; });
    if (worst == runs.end() || (done >= trials && worst != runs.begin()) || done >= 2 * trials)
      break;
    const std::span<const int> layers = worst->layers;
    runs.erase(worst);
    split(layers, kPartsOfRun);
  }
  if (progress) progress("ranking layers", trials, trials);

  std::vector<RankedLayer> ranking;
  for (const auto& [layers, noise] : runs) {
    for (const int node : layers)
      ranking.push_back({node, noise / static_cast<double>(layers.size()), layers.size() == 1});
  }
  std::ranges::stable_sort(ranking, std::greater(), &RankedLayer::noise);
  return ranking;
}

std::optional<std::set<int>> layers_to_keep(const Model& model, const Shrinker& shrinker,
                                            const std::function<std::vector<RankedLayer>()>& rank,
                                            const Samples& samples, double max_drop,
                                            const Progress& progress) {
  const Budget budget(model, shrinker, samples, max_drop, progress);
  if (shrinker.layers.empty() || budget.is_met_by({})) return std::set<int>();
  const std::vector<RankedLayer> ranking = rank();
  const std::optional<size_t> count =
      least_count(ranking.size() - (shrinker.shrinks_kept_layers ? 0 : 1),
                  [&](size_t tried) { return budget.is_met_by(top_layers(ranking, tried)); });
  if (!count) return std::nullopt;

  std::set<int> kept = top_layers(ranking, *count);
  // The last of them was what made the difference.
  for (size_t i = *count - 1; i-- > 0 && *count <= kMostLayersReconsidered;) {
    kept.erase(ranking[i].node);
    if (!budget.is_met_by(kept)) kept.insert(ranking[i].node);
  }
  return kept;
}

}  // namespace dunnock
