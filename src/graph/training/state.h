#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

#include "graph/training/training_graph.h"

namespace dunnock::training {

/// All that training changes, in the bytes that a device holds. See StateLayout.
class State {
 public:
  /// Before the first step.
  explicit State(const StateLayout& layout) : layout_(layout), bytes_(layout.state_bytes) {}

  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  /// What `weights_sha256` is the hash of.
  std::span<const std::byte> deltas() const { return bytes().first(layout_.delta_bytes); }

  template <typename T>
  T* at(int64_t offset) {
    return reinterpret_cast<T*>(bytes_.data() + offset);
  }
  template <typename T>
  const T* at(int64_t offset) const {
    return reinterpret_cast<const T*>(bytes_.data() + offset);
  }

  uint32_t& steps() { return *at<uint32_t>(layout_.step_offset()); }
  uint32_t steps() const { return *at<uint32_t>(layout_.step_offset()); }
  int8_t& drift(int gradient) { return *at<int8_t>(layout_.drift_offset(gradient)); }

 private:
  StateLayout layout_;
  std::vector<std::byte> bytes_;
};

/// Calls visit(int8_t{}) or visit(int16_t{}), by the type of the deltas.
template <typename Visit>
void with_delta_type(const Deltas& deltas, Visit&& visit) {
  deltas.element_bytes == 1 ? visit(int8_t{}) : visit(int16_t{});
}

/// The forward graph with the weights and biases that a state stands for: an ordinary int8 model,
/// which gives the bytes that the next step's forward pass would.
Graph trained_graph(const TrainingGraph& graph, const State& state);

}  // namespace dunnock::training
