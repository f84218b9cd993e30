#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "formats/read_model.h"
#include "workflows/model_state.h"

namespace dunnock {

/// A model's file, and the models that were imported from it for the shapes of recent inputs.
class SizedModels {
 public:
  explicit SizedModels(ModelSource source) : source_(std::move(source)) {}

  const ModelSource& source() const { return source_; }

  /// The model that runs inputs of these shapes, with the options of `owner`.
  Model for_shapes(const std::vector<Shape>& shapes, const ModelState& owner) const;

 private:
  /// Each has packed weights of its own.
  static constexpr size_t kMostKept = 16;

  const ModelSource source_;
  mutable std::mutex mutex_;
  /// By the shapes that its source declares, the latest first.
  mutable std::deque<std::pair<std::vector<Shape>, Model>> models_;
};

/// Normalizes the graph, if there is one.
Model model_of_opened(OpenedModel opened, const RunOptions& options, int64_t file_bytes);

}  // namespace dunnock
