// A graph compiled for one set of shapes: buffers, packed constants and a list of kernel calls.
#pragma once

#include <functional>
#include <memory>
#include <memory_resource>
#include <span>
#include <vector>

#include "core/pages.h"
#include "cpu/engine.h"
#include "cpu/kernels.h"

namespace dunnock::cpu {

using BufferId = int;

struct Buffer {
  /// Inputs and outputs are the caller's memory, and have no margins.
  enum Home : uint8_t { kArena, kInput, kOutput, kConstant };

  Home home;
  /// An offset in the arena, or the number of an input or output.
  int64_t place = 0;
  int64_t bytes = 0;
  std::byte* constant = nullptr;
};

/// Where the elements of a tensor lie. Its last axis is the channels and all others are pixels.
/// Four arrangements occur: plain (one block of all channels), blocked (a block is a vector), half
/// blocked, and planar (a block is one channel).
struct Stored {
  BufferId buffer = -1;
  int64_t pixels = 0;
  int64_t channels = 0;
  int64_t element_bytes = 0;
  int64_t block_channels = 1;
  int64_t block_bytes = 0;

  int64_t blocks() const { return ceil_div(channels, block_channels); }
  int64_t bytes() const { return blocks() * block_bytes; }
  int64_t pixel_bytes() const { return block_channels * element_bytes; }
  int64_t offset(int64_t pixel, int64_t channel) const {
    return channel / block_channels * block_bytes + pixel * pixel_bytes() +
           channel % block_channels * element_bytes;
  }
  bool is_plain() const { return block_channels == channels || pixels == 1; }
};

/// Some blocks, and the same pixels or rows of each.
struct Region {
  int64_t first_block;
  int64_t end_block;
  int64_t first;
  int64_t end;
};

/// One thread's share of a step.
struct Work {
  /// By BufferId.
  std::byte* const* addresses;
  int thread = 0;
  int threads = 1;

  /// The first and the end of this thread's parts.
  std::pair<int64_t, int64_t> share(int64_t parts) const {
    if (threads == 1) return {0, parts};
    return {parts * thread / threads, parts * (thread + 1) / threads};
  }

  /// This thread's region of a tensor whose blocks each have `units` pixels, vectors or rows.
  Region region(int64_t blocks, int64_t units, bool by_pixels) const {
    const auto [first, end] = share(by_pixels ? units : blocks);
    return by_pixels ? Region{0, blocks, first, end} : Region{first, end, 0, units};
  }

  /// Calls visit(outer, inner) for this thread's share of all such pairs, in order.
  template <typename Visit>
  void for_each_part(int64_t outers, int64_t inners, Visit&& visit) const {
    auto [part, end] = share(outers * inners);
    for (int64_t outer = part == 0 ? 0 : part / inners; part < end; ++outer) {
      for (int64_t inner = part - outer * inners; inner < inners && part < end; ++inner, ++part)
        visit(outer, inner);
    }
  }

  std::byte* operator[](BufferId buffer) const { return addresses[buffer]; }
  template <typename T>
  T* as(BufferId buffer) const {
    return reinterpret_cast<T*>(addresses[buffer]);
  }
};

struct Step {
  StepInfo info;
  /// Empty if the result is another view of the same memory.
  std::function<void(const Work&)> run;
  /// Whether threads should share it.
  bool is_shared = false;
  /// The output of the last of info.nodes.
  Stored result;
};

/// Memory that is aligned for vectors and lasts as long as the plan. What is packed in the order of
/// the steps lies in that order, which the processor's prefetcher likes.
class ConstantPool {
 public:
  /// Zeroed.
  template <typename T>
  std::span<T> allocate(size_t count) {
    auto* items = static_cast<T*>(memory_->allocate(count * sizeof(T), kVectorAlignment));
    prefault(items, count * sizeof(T));
    std::uninitialized_value_construct_n(items, count);
    return {items, count};
  }

  template <typename T>
  const T* keep(const std::vector<T>& items) {
    const std::span<T> kept = allocate<T>(items.size());
    std::copy(items.begin(), items.end(), kept.begin());
    return kept.data();
  }

 private:
  std::unique_ptr<std::pmr::monotonic_buffer_resource> memory_ =
      std::make_unique<std::pmr::monotonic_buffer_resource>(1 << 16);
};

struct Plan {
  ConstantPool constants;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  int64_t arena_bytes = 0;
};

Plan compile(const Graph& graph, const EngineOptions& options);

/// Copies a stored value out, with int8 codes in place of bytes.
Tensor read_stored(const Stored& stored, const std::byte* data, const Value& value);
void write_stored(const Tensor& tensor, const Value& value, const Stored& stored, std::byte* data);

/// Whether the value's elements are stored as bytes with the sign flipped.
inline bool is_flipped(const Value& value) {
  return value.is_quantized() && value.encoding.dtype == DType::kInt8;
}

/// The byte that stands for a code.
inline int32_t byte_of(int32_t code, const Encoding& encoding) {
  return encoding.dtype == DType::kInt8 ? code + 128 : code;
}

inline int32_t zero_byte(const Value& value) {
  return value.is_quantized() ? byte_of(value.encoding.zero_point(), value.encoding) : 0;
}

}  // namespace dunnock::cpu
