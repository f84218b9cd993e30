// The transforms of Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity.
#pragma once

#include "cpu/simd/float_elementwise.h"

namespace dunnock::cpu::DUNNOCK_ISA {

template <int kFactor, typename Vector>
HWY_INLINE Vector plus_times(Vector a, Vector b) {
  const Vector factor = hn::Set(hn::DFromV<Vector>(), kFactor);
  if constexpr (std::is_same_v<Vector, Floats>) {
    return hn::MulAdd(b, factor, a);
  } else if constexpr (std::is_same_v<Vector, Ints>) {
    return hn::Add(a, hn::ShiftLeft<__builtin_ctz(kFactor)>(b));
  } else {
    return hn::Add(a, hn::Mul(b, factor));
  }
}

template <typename Vector>
HWY_INLINE void transform_line(const Vector (&in)[6], Vector (&out)[6]) {
  const Vector even_at_1 = plus_times<-4>(in[4], in[2]);
  const Vector odd_at_1 = plus_times<-4>(in[3], in[1]);
  const Vector even_at_2 = hn::Sub(in[4], in[2]);
  const Vector odd_at_2 = hn::Sub(in[3], in[1]);
  out[0] = plus_times<4>(even_at_2, hn::Sub(in[0], in[2]));
  out[1] = hn::Add(even_at_1, odd_at_1);
  out[2] = hn::Sub(even_at_1, odd_at_1);
  out[3] = plus_times<2>(even_at_2, odd_at_2);
  out[4] = plus_times<-2>(even_at_2, odd_at_2);
  out[5] = plus_times<-4>(hn::Sub(in[5], in[3]), odd_at_2);
}

template <typename Vector>
HWY_INLINE void transform_line(const Vector (&in)[6], Vector (&out)[4]) {
  const Vector sum_at_1 = hn::Add(in[1], in[2]);
  const Vector difference_at_1 = hn::Sub(in[1], in[2]);
  const Vector sum_at_2 = hn::Add(in[3], in[4]);
  const Vector difference_at_2 = hn::Sub(in[3], in[4]);
  out[0] = hn::Add(hn::Add(in[0], sum_at_1), sum_at_2);
  out[1] = plus_times<2>(difference_at_1, difference_at_2);
  out[2] = plus_times<4>(sum_at_1, sum_at_2);
  // The weights of the last point are a quarter of their size, which keeps them within int16.
  out[3] = plus_times<4>(difference_at_1, plus_times<2>(in[5], difference_at_2));
}

/// Transforms the six columns that read(row, column) gives, and then the rows: kSize 6 spreads and
/// 4 gathers. Calls write(row, its results).
template <int kSize, typename Read, typename Write>
HWY_INLINE void transform_tile(Read read, Write write) {
  using Vector = decltype(read(0, 0));
  Vector columns[6][kSize];
  Vector line[6];
  DUNNOCK_UNROLL
  for (int column = 0; column < 6; ++column) {
    DUNNOCK_UNROLL
    for (int row = 0; row < 6; ++row) line[row] = read(row, column);
    transform_line(line, columns[column]);
  }
  DUNNOCK_UNROLL
  for (int row = 0; row < kSize; ++row) {
    DUNNOCK_UNROLL
    for (int column = 0; column < 6; ++column) line[column] = columns[column][row];
    Vector results[kSize];
    transform_line(line, results);
    write(row, results);
  }
}

/// The top left pixels of a call's tiles, in order.
class Corners {
 public:
  HWY_INLINE explicit Corners(const WinogradCall& call)
      : top(call.first_tile / call.tiles_across * 4),
        left(call.first_tile % call.tiles_across * 4),
        end_(4 * call.tiles_across) {}

  HWY_INLINE void advance() {
    left += 4;
    if (left < end_) return;
    left = 0;
    top += 4;
  }

  int64_t top;
  int64_t left;

 private:
  int64_t end_;
};

template <typename Read>
HWY_INLINE void spread_tile(Read read, std::byte* points, int64_t point_bytes) {
  transform_tile<6>(read, [&](int, const auto& results) DUNNOCK_INLINE_LAMBDA {
    DUNNOCK_UNROLL
    for (int column = 0; column < 6; ++column, points += point_bytes)
      store(results[column], points);
  });
}

inline void spread_floats(const WinogradCall call) {
  Corners corner(call);
  for (int tile = 0; tile < call.tiles; ++tile, corner.advance()) {
    spread_tile(
        [&](int row, int column) DUNNOCK_INLINE_LAMBDA {
          const auto y = static_cast<uint32_t>(corner.top - call.pad_top + row);
          const auto x = static_cast<uint32_t>(corner.left - call.pad_left + column);
          if (y >= static_cast<uint32_t>(call.height) || x >= static_cast<uint32_t>(call.width))
            return constant(0);
          return load(kFloats, call.image + (int64_t{y} * call.width + x) * kVectorBytes);
        },
        call.points + tile * kVectorBytes, call.point_bytes);
  }
}

/// A vector of int16 holds two tiles. No point exceeds 100 times the largest byte.
inline void spread_bytes(const WinogradCall call) {
  constexpr hn::Rebind<uint8_t, decltype(kShorts)> kTwoPixels;
  const int64_t row_bytes = int64_t{call.width} * kLanes;
  Corners corner(call);
  const auto take_tile = [&] {
    const std::byte* start = call.image + corner.top * row_bytes + corner.left * kLanes;
    corner.advance();
    return start;
  };
  for (int tile = 0; tile < call.tiles; tile += 2) {
    const std::byte* first = take_tile();
    const std::byte* second = tile + 1 < call.tiles ? take_tile() : first;
    spread_tile(
        [&](int row, int column) DUNNOCK_INLINE_LAMBDA {
          const int64_t at = row * row_bytes + column * kLanes;
          return hn::PromoteTo(kShorts, hn::Combine(kTwoPixels, load(kPixelBytes, second + at),
                                                    load(kPixelBytes, first + at)));
        },
        call.points + tile * kVectorBytes / 2, call.point_bytes);
  }
}

template <typename Elements>
void winograd_spread(const WinogradCall& call) {
  Elements::kAreBytes ? spread_bytes(call) : spread_floats(call);
}

/// The gathered integer is 576 times the sum, modulo 2^32. 576 is 9 * 2^6, and 9 has an inverse, so
/// this gives every sum of up to 26 bits exactly.
HWY_INLINE Ints unscaled(Ints gathered) {
  constexpr int32_t kNinth = 954437177;
  return hn::ShiftRight<6>(hn::Mul(gathered, hn::Set(kInts, kNinth)));
}
HWY_INLINE Floats unscaled(Floats gathered) { return gathered; }

template <typename Elements>
void winograd_gather(const WinogradCall& shared_call) {
  [[maybe_unused]] const typename Elements::Rounding rounding;
  const WinogradCall call = shared_call;
  const typename Elements::Finisher finisher(*call.epilogue);
  const bool is_usual = call.epilogue->is_usual;
  const auto bias = load(Elements::kSums, call.epilogue->vectors);
  Corners corner(call);
  for (int tile = 0; tile < call.tiles; ++tile, corner.advance()) {
    const std::byte* points = call.points + tile * kVectorBytes;
    const auto width = static_cast<int>(HWY_MIN(4, call.width - corner.left));
    transform_tile<4>(
        [&](int row, int column) DUNNOCK_INLINE_LAMBDA {
          return load(Elements::kSums, points + (row * 6 + column) * call.point_bytes);
        },
        [&](int row, const auto& results) DUNNOCK_INLINE_LAMBDA {
          if (corner.top + row >= call.height) return;
          const int64_t at = ((corner.top + row) * call.width + corner.left) * Elements::kPixelSize;
          typename Elements::Sum sums[1][4];
          DUNNOCK_UNROLL
          for (int i = 0; i < 4; ++i) {
            sums[0][i] = hn::Add(unscaled(results[i]), bias);
            if (!Elements::kAreBytes && call.residual != nullptr)
              sums[0][i] = hn::Add(
                  sums[0][i], Elements::load_pixel(call.residual + at + i * Elements::kPixelSize));
          }
          if (HWY_LIKELY(is_usual && width == 4))
            return finisher.write_group(sums[0], call.image + at);
          Elements::finish_stored(*call.epilogue, StoredSums<Elements, 1, 4>(sums).rows[0],
                                  call.image + at, width);
        });
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
