#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/data.h"
#include "dunnock/target.h"
#include "dunnock/trainer.h"

namespace dunnock {

/// What happens to the model's last layer.
enum class Job : uint8_t {
  /// It is replaced.
  kNewTask,
  /// It stays.
  kAdapt,
  /// It stays, and gets an output for each class that it lacks.
  kAddClasses,
};

/// "new task", "adapt" or "add classes".
std::string_view name_of(Job job);

/// "cross-entropy", "mse" or "reconstruct", in any letter case. Throws Error for another name.
Loss loss_named(std::string_view name);

/// How a model does on samples that it was not fitted to.
struct HeldOutScore {
  int64_t samples = 0;
  /// Top-1 in percent, for a classifier.
  std::optional<double> accuracy;
  /// The mean squared error, for any other model.
  std::optional<double> error;
};

struct Epoch {
  /// From 1.
  int64_t number;
  int64_t of;
  /// The mean over its steps.
  double loss;
  HeldOutScore score;
};

/// The mean loss of the steps since the point before.
struct CurvePoint {
  int64_t step;
  double rate;
  double loss;
};

/// Measured on the emulated board: the most that any step took.
struct EmulatedStep {
  int64_t instructions;
  int64_t ram_bytes;
  int64_t flash_bytes;
};

struct TrainOptions {
  /// What it leaves unsaid is taken from the model. The trained model stores the result.
  Preprocessing preprocessing;
  Loss loss = Loss::kCrossEntropy;
  /// By default kAdapt if the data's classes are among the model's, and else kNewTask.
  std::optional<Job> job;
  /// Samples of what the model should not forget.
  std::optional<Dataset> replay;

  /// Without one, a budget in `target` starts a search; with neither, every layer trains.
  std::optional<TrainingPlan> plan;
  /// The device whose RAM is counted.
  Target target{"cortex-m7"};
  /// Takes the steps in the target's firmware, on an emulated board. The bytes are the same.
  bool emulates = false;

  /// By default 5, and more if the data is small.
  std::optional<int64_t> epochs;
  /// Stops after this many samples instead.
  std::optional<int64_t> steps;
  /// The peak of the schedule. By default it is found by short trials.
  std::optional<double> rate;
  int accumulation = 1;
  /// Mirrors image files at random. No other sample is ever changed.
  bool flips = true;
  /// Off only to measure what quantization-aware scaling is worth.
  bool uses_qas = true;
  uint64_t seed = 0;

  Progress progress;
  std::function<void(const Epoch&)> on_epoch;
  /// Asked before each step once an epoch has finished. If it says so, the result is that of the
  /// last finished epoch.
  std::function<bool()> should_stop;
};

struct TrainReport {
  Job job = Job::kNewTask;
  TrainingPlan plan;
  int64_t trained_weights = 0;
  int64_t trained_biases = 0;
  /// All that the target needs for a step.
  int64_t ram_bytes = 0;
  double rate = 0;

  /// In the train split, and whether the scored ones are a share of the only split.
  int64_t samples = 0;
  bool is_held_out = false;
  int64_t steps = 0;
  bool was_stopped = false;
  std::vector<Epoch> epochs;
  std::vector<CurvePoint> curve;
  /// Of the steps alone, without reading samples or scoring.
  double samples_per_second = 0;
  std::string weights_sha256;
  std::optional<EmulatedStep> emulated;

  /// On the data's held-out samples. A new last layer has no score from before.
  std::optional<HeldOutScore> before;
  HeldOutScore after;
  /// On the replay set's held-out samples, of the classes that the data lacks if there are any.
  std::optional<HeldOutScore> old_before;
  std::optional<HeldOutScore> old_after;

  /// Sentences for the user.
  std::vector<std::string> notes;
};

struct Trained {
  Model model;
  TrainReport report;
};

/// The loss grew instead of falling.
class DivergenceError : public Error {
 public:
  using Error::Error;
};

/// Quantizes the model if it is float, and trains it in the device's arithmetic. Throws BudgetError
/// if no plan fits the target's RAM.
Trained train(const Model& model, const Dataset& data, const TrainOptions& options = {});

struct TrainingRam {
  std::string saving;
  int64_t bytes;
};

/// The peak RAM of a step on the target: for a plain update of every layer, and then after each way
/// of saving memory in turn. The last is what the firmware needs. Unless `new_classes` is 0, the
/// model first gets a new classifier for that many.
std::vector<TrainingRam> inspect_training(const Model& model, const TrainerOptions& options,
                                          const Target& target, int64_t new_classes = 0);

}  // namespace dunnock
