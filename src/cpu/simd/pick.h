// Moves channels between lanes: shuffles, and slices or joins that do not follow the blocks.
#pragma once

#include "cpu/simd/elements.h"

namespace dunnock::cpu::DUNNOCK_ISA {

/// Calls merge(from, to) on the pixels from `first` on.
template <typename Merge>
HWY_INLINE void merge_pixels(const Copy& copy, int64_t first, const std::byte* from, std::byte* to,
                             Merge merge) {
  for (int64_t i = first; i < copy.count; ++i) {
    merge(from + (copy.from_offsets != nullptr ? copy.from_offsets[i] : i * copy.from_stride),
          to + i * copy.to_stride);
  }
}

template <typename Tag>
HWY_INLINE auto byte_merger(Tag tag, const int8_t* order) {
  const auto indices = load(tag, order);
  const auto stays = hn::TestBit(indices, hn::Set(tag, 128));
  return [=, places = hn::And(indices, hn::Set(tag, 15))](const std::byte* from, std::byte* to) {
    store(hn::IfThenElse(stays, load(tag, to), hn::TableLookupBytes(load(tag, from), places)), to);
  };
}

template <typename Elements>
void pick(const Copy& shared_copy, const std::byte* from, std::byte* to) {
  const Copy copy = shared_copy;
  if constexpr (Elements::kAreBytes) {
    int64_t done = 0;
    if (copy.from_stride == kLanes && copy.to_stride == kLanes) {
      // A byte lookup stays within 16 bytes, which may be more than one pixel.
      int8_t order[kVectorBytes];
      DUNNOCK_UNROLL
      for (int pixel = 0; pixel < kPixelGroup; ++pixel) {
        store(hn::Or(load(kPixelBytes, copy.order), hn::Set(kPixelBytes, pixel * kLanes % 16)),
              order + pixel * kLanes);
      }
      const auto merge = byte_merger(kBytes, order);
      for (; done + kPixelGroup <= copy.count; done += kPixelGroup)
        merge(from + done * kLanes, to + done * kLanes);
    }
    merge_pixels(copy, done, from, to, byte_merger(kPixelBytes, copy.order));
  } else {
    const Ints order = widen(copy.order);
    const auto stays = hn::TestBit(order, hn::Set(kInts, 128));
    const auto places = hn::IndicesFromVec(kInts, hn::And(order, hn::Set(kInts, kLanes - 1)));
    merge_pixels(copy, 0, from, to, [&](const std::byte* source, std::byte* target) {
      store(hn::IfThenElse(stays, load(kInts, target),
                           hn::TableLookupLanes(load(kInts, source), places)),
            target);
    });
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
