#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "cpu/engine.h"
#include "dunnock/data.h"
#include "dunnock/train.h"

namespace dunnock {

/// Samples that have all been read once, with what a model should answer to each. As many as fit in
/// a fixed budget of memory are kept, as int8 where the model quantizes its input anyway.
class Examples {
 public:
  struct Example {
    int64_t sample;
    /// The model's output for its class.
    int label = 0;
    std::vector<float> targets;
    /// Empty if it is not kept.
    std::vector<Tensor> inputs;
    size_t hash = 0;
  };

  /// Refuses a sample that cannot be read, and names it.
  Examples(const Model& model, Samples samples, Loss loss, const Progress& progress);

  int64_t size() const { return std::ssize(items); }
  /// Reuses `inputs`. Only an image file is ever mirrored.
  void read(int64_t index, bool mirrors, std::vector<Tensor>& inputs) const;

  /// Gives each example the label outputs[its class in the data].
  void set_labels(const std::vector<int>& outputs);
  /// Removes those whose inputs `other` has too.
  void remove_those_in(const Examples& other);

  std::vector<Example> items;

 private:
  std::vector<Tensor> decode(int64_t sample) const;

  Samples samples_;
  /// To the input's codes and back; null if the model does not start by quantizing.
  std::shared_ptr<const cpu::Engine> pack_;
  std::shared_ptr<const cpu::Engine> unpack_;
};

HeldOutScore score(const Model& model, const Examples& examples, Loss loss);

}  // namespace dunnock
