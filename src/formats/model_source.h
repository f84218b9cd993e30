#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/model.h"
#include "formats/constants.h"

namespace dunnock {

/// An input or output as a file declares it.
struct Declaration {
  std::string name;
  Encoding encoding;
  /// With -1 for free sizes.
  Shape shape;
  /// For each axis. Empty where a size has no name.
  std::vector<std::string> size_names;
};

/// A file that has been read, and can be imported at any of the sizes that it leaves free.
///
/// The batch is a free axis 0, and any other axis that has the name of one.
struct ModelSource {
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::map<std::string, std::string> metadata;
  /// Takes a shape for each input, and what Builder has under the same names.
  std::function<Graph(const std::vector<Shape>&, bool has_free_batch,
                      TransposedConstants* transposes)>
      import_at;

  /// With the batch set. Other free sizes stay -1.
  Shape shape_at(const Declaration& tensor, int64_t batch) const;
  bool has_other_free_sizes() const;

  /// Refuses sizes that are unknown or fixed otherwise. A batch given as 1 stays free.
  ModelSource with_sizes(const InputSizes& sizes) const;
  /// With the sizes of these inputs, or with all but their batch. Refuses shapes that do not fit.
  ModelSource with_shapes(const std::vector<Shape>& shapes, bool keeps_batch_free) const;

  /// Says which sizes are free, and how to fix them.
  [[noreturn]] void refuse_free_sizes() const;
};

struct ImportedModel {
  /// At a batch of 1. None if there are sizes to fix first.
  std::optional<Graph> graph;
  /// Whether inputs of other shapes need an import of their own.
  bool depends_on_sizes = false;
};

ImportedModel import_source(const ModelSource& source);

}  // namespace dunnock
