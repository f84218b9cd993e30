#include "formats/compose/detection.h"

#include <cmath>

#include "core/error.h"
#include "formats/compose/math.h"
#include "formats/compose/selection.h"

namespace dunnock::compose {
namespace {

constexpr int64_t kMostDetections = 1000;

/// Corners are [2, boxes], and areas [1, boxes].
struct Boxes {
  ValueId starts;
  ValueId ends;
  ValueId areas;
};

ValueId areas_between(Builder& builder, ValueId starts, ValueId ends) {
  const ValueId sides = builder.add(Binary{Binary::kSub}, {ends, starts}, std::nullopt, {.min = 0});
  return product(builder, sides, {0}, true);
}

/// Intersection over union of each box with one of them. It is NaN if both are empty.
ValueId overlaps_with(Builder& builder, const Boxes& boxes, ValueId index) {
  const auto with_chosen = [&](Binary::Function function, ValueId x) {
    return apply(builder, function, x, take(builder, x, 1, index));
  };
  const ValueId starts = with_chosen(Binary::kMax, boxes.starts);
  const ValueId shared = areas_between(builder, starts, with_chosen(Binary::kMin, boxes.ends));
  const ValueId joined =
      apply(builder, Binary::kSub, with_chosen(Binary::kAdd, boxes.areas), shared);
  return apply(builder, Binary::kDiv, shared, joined);
}

}  // namespace

Detections suppress_overlaps(Builder& builder, ValueId corners, ValueId scores,
                             const Suppression& suppression) {
  if (suppression.count < 1 || suppression.count > kMostDetections)
    refuse("it asks for {} detections, and the limit is {}", suppression.count, kMostDetections);
  const std::vector<ValueId> halves = split(builder, corners, 0, {2, 2});
  const Boxes boxes{halves[0], halves[1], areas_between(builder, halves[0], halves[1])};
  const ValueId places = multiples(builder, builder[scores].shape[1], 1);
  const ValueId box_count =
      number_like(builder, places, static_cast<double>(builder[places].size()));
  const ValueId most_overlap = builder.scalar(suppression.most_overlap);
  const ValueId dropped = builder.scalar(-INFINITY);

  std::vector<ValueId> picks;
  std::vector<ValueId> picked_scores;
  while (true) {
    const ValueId all = reshape(builder, scores, {-1});
    const ValueId best = picks.emplace_back(builder.add(TopIndices{0}, {all}));
    picked_scores.push_back(take(builder, all, 0, best));
    if (std::ssize(picks) == suppression.count) break;

    const ValueId box = apply(builder, Binary::kMod, best, box_count);
    const ValueId overlaps =
        apply(builder, Binary::kGreater, overlaps_with(builder, boxes, box), most_overlap);
    const ValueId is_dropped =
        apply(builder, Binary::kOr, overlaps, apply(builder, Binary::kEqual, places, box));
    const ValueId row = apply(builder, Binary::kDiv, best, box_count);
    const ValueId kept = where(builder, is_dropped, dropped, take(builder, scores, 0, row));
    scores = builder.add(Scatter{}, {scores, row, kept});
  }
  const ValueId cells = concat(builder, picks, 0);
  const ValueId best_scores = concat(builder, picked_scores, 0);
  return {
      apply(builder, Binary::kGreaterOrEqual, best_scores, builder.scalar(suppression.least_score)),
      best_scores, apply(builder, Binary::kMod, cells, box_count),
      apply(builder, Binary::kDiv, cells, box_count)};
}

}  // namespace dunnock::compose
