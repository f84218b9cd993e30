#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/data.h"
#include "dunnock/model.h"

namespace dunnock {

enum class Precision : uint8_t {
  kInt8,
  /// float16 weights. The model computes in float32, so data only serves to score it.
  kFloat16,
  /// Four-bit weights in blocks, and int8 ones in fragile layers. The model computes in float32,
  /// and data serves to round the weights better.
  kInt4,
};

/// "int8", "fp16" or "int4", in any letter case. Throws Error for another name.
Precision precision_named(std::string_view name);
std::string_view name_of(Precision precision);

struct QuantizeOptions {
  Precision to = Precision::kInt8;
  /// What it leaves unsaid is taken from the model. The quantized model stores the result.
  Preprocessing preprocessing;
  /// A larger set gives a seeded sample of this size.
  int64_t calibration_samples = 256;
  /// The most held-out samples to score on. 0 skips scoring.
  int64_t scored_samples = 1000;
  /// The most points to lose, as points_lost() counts them. The fewest layers that it takes are
  /// kept in higher precision, chosen on the samples that are not scored.
  std::optional<double> max_drop;
  uint64_t seed = 0;
  Progress progress;
};

/// The model before and after, on samples that calibration did not see.
struct QuantizeScore {
  int64_t samples = 0;
  /// Whether they are a share of the only split, and not a test split.
  bool is_held_out = false;
  /// Top-1 in percent, if the samples have labels.
  std::optional<double> accuracy_before;
  std::optional<double> accuracy_after;
  /// The percentage of samples whose top class is unchanged, if the output is a row of scores.
  std::optional<double> agreement;
  /// Of the worst output, with the original's as the signal. Infinite if nothing changed.
  double signal_to_noise_db = 0;
};

/// A layer whose weights stay float32, because float16 cannot hold them.
struct WeightsOutOfRange {
  /// As inspect() names it.
  std::string layer;
  /// How many are too large or, if none is, too small.
  int64_t count = 0;
  int64_t total = 0;
  /// The greatest magnitude among all of them.
  double largest = 0;
};

/// What the outputs lose if only this layer is in lower precision.
struct SensitiveLayer {
  /// As inspect() names it, and its name in the model.
  std::string layer;
  std::string name;
  double signal_to_noise_db = 0;
};

struct QuantizeReport {
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;
  /// Without data the activations stay float: the file shrinks, but runs no faster.
  bool is_weights_only = false;
  int64_t calibration_samples = 0;
  /// The layers that compute in float although there was data, by the names of inspect().
  std::vector<std::string> float_layers;
  std::vector<WeightsOutOfRange> out_of_range;
  std::optional<QuantizeScore> score;
  /// The most sensitive first. Empty unless the loss is notable, or max_drop needed a ranking.
  std::vector<SensitiveLayer> sensitive_layers;
  /// The layers that were kept in higher precision for max_drop.
  std::vector<std::string> kept_layers;
  /// Whether the score lost more than max_drop all the same.
  bool misses_budget = false;
  /// Sentences for the user: what was not done, and why.
  std::vector<std::string> notes;
};

struct Quantized {
  Model model;
  QuantizeReport report;
};

/// By default, int8 weights and activations. Inputs and outputs keep their types, and layers that
/// are quantized already keep their bytes. Without data, only the weights shrink.
Quantized quantize(const Model& model, const std::optional<Dataset>& data,
                   const QuantizeOptions& options = {});

/// The weights only.
Quantized quantize(const Model& model, Precision to = Precision::kInt8);

/// Points of accuracy; without labels, of agreement with the original; and if the output is not a
/// row of scores, the worst output's error in percent of its signal, both as root mean squares.
double points_lost(const QuantizeScore& score);
/// Throws Error if the report has no score.
double points_lost(const QuantizeReport& report);

}  // namespace dunnock
