#include "cpu/watcher.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "cpu/lower_node.h"

namespace dunnock::cpu {
namespace {

bool is_watched(const Value& value) { return value.encoding == Encoding{} && value.size() > 0; }

void copy_stored_rows(const Stored& stored, const std::byte* data, int64_t first, int64_t count,
                      float* to) {
  // Moves of a fixed size need no call.
  constexpr int64_t kMove = 8;
  for (int64_t row = first; row < first + count; ++row) {
    const std::byte* block = data + row * stored.pixel_bytes();
    for (int64_t left = stored.channels; left > 0; left -= stored.block_channels) {
      const auto* from = reinterpret_cast<const float*>(block);
      const float* end = from + std::min(left, stored.block_channels);
      for (; end - from >= kMove; from += kMove, to += kMove)
        std::memcpy(to, from, kMove * sizeof(float));
      while (from != end) *to++ = *from++;
      block += stored.block_bytes;
    }
  }
}

}  // namespace

Watcher::Watcher(Graph graph, const EngineOptions& options)
    : graph_(std::move(graph)),
      plan_(compile_unfused(options)),
      runner_(plan_),
      threads_(options.threads),
      pool_(threads_) {
  for (const ValueId id : graph_.outputs)
    outputs_.emplace_back(graph_[id].encoding.dtype, graph_[id].shape);
}

Plan Watcher::compile_unfused(const EngineOptions& options) {
  std::vector<ValueId> all(graph_.values.size());
  std::iota(all.begin(), all.end(), 0);
  Planner planner(graph_, options, all);
  for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
    if (!planner.has_completed(index)) lower_node(planner, index);
    const ValueId id = graph_.nodes[index].output;
    if (!is_watched(graph_[id])) continue;
    const Stored stored = planner.read(id, Arrangement::kAny, Access::kExact);
    const auto show = [=, this](const Work& work) {
      (*visit_)(id, [&](int64_t first, int64_t count, float* to) {
        copy_stored_rows(stored, work[stored.buffer], first, count, to);
      });
    };
    planner.add({{"watch"}, show}, {stored.buffer});
  }
  return std::move(planner).finish();
}

std::span<const Tensor> Watcher::run(std::span<const Tensor> inputs, const Visit& visit) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& value = graph_[graph_.inputs[i]];
    ensure(inputs[i].shape() == value.shape && inputs[i].dtype() == value.encoding.dtype,
           "a watched graph gets inputs of its own types and shapes");
    if (!is_watched(value)) continue;
    visit(graph_.inputs[i], [&](int64_t first, int64_t count, float* to) {
      const int64_t size = value.shape.empty() ? 1 : value.shape.back();
      std::copy_n(&inputs[i].values<float>()[first * size], count * size, to);
    });
  }
  visit_ = &visit;
  runner_.bind(inputs, outputs_);
  runner_.run(pool_, threads_);
  return outputs_;
}

}  // namespace dunnock::cpu
