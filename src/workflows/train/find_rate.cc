#include <cmath>

#include "workflows/train/tuning.h"

namespace dunnock {

double find_rate(const TrainingTask& task, const training::TrainingGraph& graph,
                 CourseOptions course) {
  constexpr double kUsualRate = 1.6e-3;
  constexpr int kMostDoublings = 10;
  // Losses closer than this differ by chance.
  constexpr double kNoise = 1.03;

  const int64_t steps = course.steps;
  course.steps = trial_steps(graph, std::min<int64_t>(course.steps, 1500));
  const auto loss_at = [&](int doublings) {
    course.peak_rate = std::ldexp(kUsualRate, doublings);
    return run_trial(task, graph, course).loss;
  };
  int best = 0;
  double best_loss = loss_at(0);
  // Down first, and on over level ground: rates that are far too high all give the same loss.
  for (int doublings = -1; doublings >= -kMostDoublings; --doublings) {
    const double loss = loss_at(doublings);
    if (loss > best_loss * kNoise) break;
    if (loss * kNoise < best_loss) {
      best = doublings;
      best_loss = loss;
    }
  }
  while (best >= 0 && best < kMostDoublings) {
    const double loss = loss_at(best + 1);
    if (loss * kNoise >= best_loss) break;
    ++best;
    best_loss = loss;
  }
  // A trial gains from a high rate mostly in its last layer, which a long run has time to fit.
  if (best > 0 && steps >= 4 * course.steps) --best;
  return std::ldexp(kUsualRate, best);
}

}  // namespace dunnock
