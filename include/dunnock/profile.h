// Each layer's time, size, RAM and error, and one page that charts them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/data.h"
#include "dunnock/inspect.h"
#include "dunnock/quantize.h"
#include "dunnock/target.h"

namespace dunnock {

struct ProfileOptions {
  /// Errors are measured only with data, on its test split.
  std::optional<Dataset> data;
  Preprocessing preprocessing;
  /// What the model was made from. Without it, an int8 model is compared with itself unrounded.
  std::optional<Model> original;
  /// The errors of a float model are those that quantizing it would bring. By default, to int8.
  std::optional<Precision> to;
  int64_t samples = 32;
  /// For the time and RAM of firmware, in place of the host's.
  std::optional<Target> target;
  Progress progress;
};

struct LayerProfile {
  LayerInfo info;
  /// Microseconds on the host, and instructions on a target that could be emulated. Layers that run
  /// as one kernel share its time by their MACs.
  std::optional<double> time;
  /// All activations and scratch that are in use while it runs. Empty if it needs no code.
  std::optional<int64_t> ram_bytes;
  /// The root mean square of its output's error, as a share of that of the true output. It includes
  /// the errors of the layers before it.
  std::optional<double> error;
};

struct Profile {
  std::vector<LayerProfile> layers;
  /// The host's instruction set, or the target.
  std::string machine;
  /// Only for a target, and then times are instructions.
  std::optional<int64_t> flash_bytes;
  /// Of one run, in the unit of the layers'.
  std::optional<double> time;
  int64_t ram_bytes = 0;
  /// Of the worst output.
  std::optional<double> error;
  /// Sentences on what the figures are, or on how to get those that are missing.
  std::string time_note;
  std::string error_note;
};

Profile profile(const Model& model, const ProfileOptions& options = {});

/// One HTML document that loads nothing else. `title` may be any text.
std::string to_html(const Profile& profile, std::string_view title);

}  // namespace dunnock
