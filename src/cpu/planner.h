// What the lowering of each operator works with: it asks for inputs in the arrangement that its
// kernel wants, makes room for its output, and adds steps.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cpu/copies.h"
#include "cpu/live_layer.h"
#include "cpu/plan.h"
#include "cpu/sharing.h"
#include "cpu/view.h"
#include "schedule/arena.h"

namespace dunnock::cpu {

enum class Arrangement : uint8_t { kAny, kPlain, kBlocked, kHalfBlocked };

/// An exact kernel touches nothing outside a tensor, so it may use the caller's memory.
enum class Access : uint8_t { kWithMargins, kExact };

class Planner {
 public:
  /// `kept` values have a reader outside the graph, so no fusion takes them away.
  Planner(const Graph& graph, const EngineOptions& options, std::span<const ValueId> kept = {});

  const Graph& graph;
  const Uses uses;
  const Kernels& kernels;
  const int threads;
  const Sharing sharing;
  /// By node, the layers that training will change.
  std::map<int, LiveLayer> live_layers;

  ConstantPool& constants() { return plan_.constants; }

  /// Whether a step so far has computed the value, or it needs none.
  bool has(ValueId id) const {
    return !forms_[id].empty() || deferred_.contains(id) || graph[id].is_constant();
  }
  bool has_completed(int node) const { return is_complete_[node]; }
  /// Adds a step that rearranges the value if that is needed.
  Stored read(ValueId id, Arrangement arrangement, Access access = Access::kWithMargins);
  /// Adds no step.
  View view(ValueId id);
  /// Adds a step if the view alone cannot take the shape.
  View reshaped(const View& view, const Shape& shape);
  /// The view's own memory if that will do, and else a copy.
  Stored store(const View& view, Arrangement arrangement, Access access = Access::kWithMargins);
  /// For a tensor of this shape that is copied from `view`, when its readers may want any.
  Arrangement natural_arrangement(const View& view, const Shape& shape) const;
  bool is_blocked(const Stored& stored) const;
  bool is_half_blocked(ValueId id) const;
  bool has_margins(const Stored& stored) const;

  /// Room for a value. kAny is blocked.
  Stored create(ValueId id, Arrangement arrangement, Access access = Access::kWithMargins);
  Stored create(const Value& value, Arrangement arrangement);
  /// Room for a tensor with the arrangement of `model`.
  Stored create_like(const Stored& model, int64_t pixels, int64_t channels);
  BufferId scratch(int64_t bytes);
  /// A constant in the given arrangement.
  Stored constant(const Value& value, Arrangement arrangement);
  /// `bytes` bytes that repeat one element.
  BufferId filler(std::span<const std::byte> element, int64_t bytes);

  /// `buffers` are all that the step touches, and -1 for any that it lacks.
  void add(Step step, const std::vector<BufferId>& buffers);
  void add_copies(std::string kernel, Copies copies, BufferId from, BufferId to);
  void add_move(const View& from, const View& to, std::string kernel = "copy");
  /// Completes a node with no step. Its output is copied when a kernel reads it, if need be.
  void defer(int node, View view);
  /// Records that the last step completed these nodes, the last of which gives `result`.
  void complete(std::vector<int> nodes, const Stored& result);

  int threads_for(int64_t operations) const { return sharing.threads_for(operations); }
  bool divides_by_pixels(const Stored& stored) const {
    return sharing.divides_by_pixels(stored.pixels, stored.blocks());
  }

  Plan finish() &&;

 private:
  Stored arrange(const Value& value, Arrangement arrangement) const;
  Stored arrange(const Shape& shape, int64_t element_bytes, Arrangement arrangement) const;
  /// `stored` as the arrangement wants it, if it will do.
  std::optional<Stored> fitting(const Stored& stored, Arrangement arrangement, Access access) const;
  /// Gives the last step these nodes, and the deferred ones behind them that no step has yet.
  void list_nodes(std::vector<int> nodes, const Stored& result);
  /// If the value was deferred, records that the last step made it.
  void settle(ValueId id, const Stored& result);
  BufferId add_buffer(Buffer buffer);

  void add_sign_flip(BufferId from, BufferId to, int64_t count);
  void write_output(int index);

  Plan plan_;
  /// The copies that exist of each value.
  std::vector<std::vector<Stored>> forms_;
  /// The values that exist only as views.
  std::map<ValueId, View> deferred_;
  std::vector<bool> is_complete_;
  /// By node: whether it is deferred, and no step lists it yet.
  std::vector<bool> is_unlisted_;
  std::vector<Lifetime> lifetimes_;
};

}  // namespace dunnock::cpu
