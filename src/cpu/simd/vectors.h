// Highway's vectors under short names.
//
// Everything in this folder is compiled once for each instruction set, in that set's namespace. It
// must call no inline function of other headers that could be emitted out of line: the linker might
// keep the copy that needs the wider instructions.
//
// An instruction set's header adds what Highway 1.0 lacks:
//   kTilePixels, kPanelBlocks, kDepthwiseRows   the tile sizes that fit its registers
//   kLeastWinogradDepth   see Kernels
//   ByteInputs, ByteWeights, dot(), kByteOffset   four byte products summed into each lane
//   fma_toward_zero(), truncate()   Formula::kMultiply, while a RoundingScope lives
//   dot_pairs()   two int16 products summed into each lane
//   pack()   four vectors of int32 to one of saturated bytes, in order
//   WordMask, word_mask(), load_words()   four pixels of a block, as one word for each channel
//   look_up_bytes(), look_up_words()   a table of 256 entries
#pragma once

#include <hwy/highway.h>

#include <cfenv>
#include <cstring>

#include "cpu/kernels.h"

#ifdef DUNNOCK_KEEP_LOOPS
#define DUNNOCK_UNROLL
#else
#define DUNNOCK_UNROLL _Pragma("GCC unroll 16")
#endif

#define DUNNOCK_INLINE_LAMBDA __attribute__((always_inline))

namespace dunnock::cpu::DUNNOCK_ISA {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kInts;
constexpr hn::ScalableTag<int16_t> kShorts;
constexpr hn::ScalableTag<uint16_t> kUnsignedShorts;
constexpr hn::ScalableTag<uint8_t> kBytes;
constexpr hn::Rebind<uint8_t, decltype(kInts)> kPixelBytes;

using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;
using Shorts = hn::Vec<decltype(kShorts)>;
using Bytes = hn::Vec<decltype(kBytes)>;

constexpr int kLanes = hn::MaxLanes(kFloats);
constexpr int kVectorBytes = 4 * kLanes;
static_assert(kLanes >= 4 && kLanes <= kMaxLanes);

template <typename Tag>
HWY_INLINE hn::Vec<Tag> load(Tag tag, const void* from) {
  return hn::LoadU(tag, static_cast<const hn::TFromD<Tag>*>(from));
}

template <typename Vector>
HWY_INLINE void store(Vector vector, void* to) {
  hn::StoreU(vector, hn::DFromV<Vector>(), static_cast<hn::TFromV<Vector>*>(to));
}

template <typename Tag>
HWY_INLINE hn::Vec<Tag> broadcast(Tag tag, const void* from) {
  hn::TFromD<Tag> value;
  std::memcpy(&value, from, sizeof value);
  return hn::Set(tag, value);
}

/// One pixel of a block of bytes.
HWY_INLINE Ints widen(const void* from) { return hn::PromoteTo(kInts, load(kPixelBytes, from)); }

/// Saturates. Highway 1.0's DemoteTo wraps what lies between 2^15 and 2^16.
HWY_INLINE auto narrow(Ints values) {
  return hn::DemoteTo(kPixelBytes, hn::Min(values, hn::Set(kInts, 255)));
}

/// Makes floats round toward zero while it lives.
class RoundTowardZero {
 public:
  RoundTowardZero() { std::fesetround(FE_TOWARDZERO); }
  ~RoundTowardZero() { std::fesetround(previous_); }
  RoundTowardZero(const RoundTowardZero&) = delete;

 private:
  int previous_ = std::fegetround();
};

struct KeepRounding {};

}  // namespace dunnock::cpu::DUNNOCK_ISA
