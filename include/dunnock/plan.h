#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace dunnock {

/// What trains, besides the last layer. A layer goes by its node's name, its output's name, or the
/// short name that inspect() gives it.
struct TrainingPlan {
  /// The biases of this layer and of all later ones. Empty for none.
  std::string biases_from;
  /// For some layers, the share of the input channels whose weights train: above 0, and up to 1.
  std::vector<std::pair<std::string, double>> weights;

  /// A JSON file with these two keys.
  static TrainingPlan load(const std::filesystem::path& path);
  void save(const std::filesystem::path& path) const;
  static TrainingPlan from_json(const std::string& text);
  std::string to_json() const;

  bool operator==(const TrainingPlan&) const = default;
};

}  // namespace dunnock
