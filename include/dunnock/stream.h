// State that lasts between calls, for models that see a signal one frame at a time.
//
// A Model never changes, so Model::run() starts every call from the first state. A Stream carries
// the state on from call to call.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "dunnock/data.h"
#include "dunnock/model.h"

namespace dunnock {

/// An input of a model that is state, and the output that is its next value.
struct StatePair {
  std::string input;
  std::string output;
};

/// The tensors that a Stream of the model carries. They are not among its inputs and outputs.
std::vector<TensorInfo> state_of(const Model& model);

/// Makes state of inputs and outputs, so that the caller no longer passes them round. It starts at
/// zero, and is saved with the model. With no pairs, each input but the first is paired with the
/// first output left, but the very first, that has its type and shape.
Model with_state(const Model& model, std::span<const StatePair> pairs = {});

/// A model that has no state, and gives what Model::run() gives.
Model without_state(const Model& model);

/// One signal on its way through a model. A copy goes on by itself from the same state. One thread
/// at a time may use a stream; any number of streams share a model.
class Stream {
 public:
  explicit Stream(Model model);

  /// Inputs have exactly the model's types and shapes. A refused call leaves the state as it was.
  std::vector<Tensor> run(std::span<const Tensor> inputs);
  /// For a model with one input and one output.
  Tensor run(const Tensor& input);
  /// Reuses `outputs`, so that after two calls it allocates nothing.
  void run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs);

  /// Makes the next call the first.
  void reset();

  const Model& model() const { return model_; }
  /// In the order of state_of().
  std::span<const Tensor> state() const {
    return std::span(inputs_).subspan(model_.inputs().size());
  }

 private:
  Model model_;
  /// The model's own, and then the state.
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

/// As predict() of a model, but the samples go through the stream in their order.
std::vector<Tensor> predict(Stream& stream, const Samples& frames, const Progress& progress = {});

}  // namespace dunnock
