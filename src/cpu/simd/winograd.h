// The transforms of Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity.
#pragma once

#include "cpu/simd/float_elementwise.h"

namespace dunnock::cpu::DUNNOCK_ISA {

HWY_INLINE Floats plus_times(Floats a, float factor, Floats b) {
  return hn::MulAdd(b, constant(factor), a);
}

HWY_INLINE void spread_line(const Floats (&in)[6], Floats (&out)[6]) {
  const Floats even_at_1 = plus_times(in[4], -4, in[2]);
  const Floats odd_at_1 = plus_times(in[3], -4, in[1]);
  const Floats even_at_2 = hn::Sub(in[4], in[2]);
  const Floats odd_at_2 = hn::Sub(in[3], in[1]);
  out[0] = plus_times(plus_times(in[4], -5, in[2]), 4, in[0]);
  out[1] = hn::Add(even_at_1, odd_at_1);
  out[2] = hn::Sub(even_at_1, odd_at_1);
  out[3] = plus_times(even_at_2, 2, odd_at_2);
  out[4] = plus_times(even_at_2, -2, odd_at_2);
  out[5] = plus_times(plus_times(in[5], -5, in[3]), 4, in[1]);
}

HWY_INLINE void gather_line(const Floats (&in)[6], Floats (&out)[4]) {
  const Floats sum_at_1 = hn::Add(in[1], in[2]);
  const Floats difference_at_1 = hn::Sub(in[1], in[2]);
  const Floats sum_at_2 = hn::Add(in[3], in[4]);
  const Floats difference_at_2 = hn::Sub(in[3], in[4]);
  out[0] = hn::Add(hn::Add(in[0], sum_at_1), sum_at_2);
  out[1] = plus_times(difference_at_1, 2, difference_at_2);
  out[2] = plus_times(sum_at_1, 4, sum_at_2);
  out[3] = hn::Add(plus_times(difference_at_1, 8, difference_at_2), in[5]);
}

/// Applies `transform` to the six rows that read(row, column) gives and then to the columns.
template <int kSize, typename Read, typename Transform, typename Write>
HWY_INLINE void transform_tile(Read read, Transform transform, Write write) {
  Floats rows[6][kSize];
  Floats line[6];
  DUNNOCK_UNROLL
  for (int row = 0; row < 6; ++row) {
    DUNNOCK_UNROLL
    for (int column = 0; column < 6; ++column) line[column] = read(row, column);
    transform(line, rows[row]);
  }
  DUNNOCK_UNROLL
  for (int column = 0; column < kSize; ++column) {
    DUNNOCK_UNROLL
    for (int row = 0; row < 6; ++row) line[row] = rows[row][column];
    Floats results[kSize];
    transform(line, results);
    DUNNOCK_UNROLL
    for (int row = 0; row < kSize; ++row) write(row, column, results[row]);
  }
}

/// Calls visit(the tile's points, its top, its left).
template <typename Visit>
HWY_INLINE void for_each_tile(const WinogradCall& call, Visit visit) {
  int down = call.first_tile / call.tiles_across;
  int across = call.first_tile % call.tiles_across;
  for (int tile = 0; tile < call.tiles; ++tile) {
    visit(call.points + tile * kVectorBytes, 4 * down, 4 * across);
    if (++across < call.tiles_across) continue;
    across = 0;
    ++down;
  }
}

inline void winograd_spread(const WinogradCall& shared_call) {
  const WinogradCall call = shared_call;
  for_each_tile(call, [&](std::byte* points, int top, int left) {
    transform_tile<6>(
        [&](int row, int column) {
          const auto y = static_cast<uint32_t>(top - call.pad_top + row);
          const auto x = static_cast<uint32_t>(left - call.pad_left + column);
          if (y >= static_cast<uint32_t>(call.height) || x >= static_cast<uint32_t>(call.width))
            return constant(0);
          return load(kFloats, call.image + (int64_t{y} * call.width + x) * kVectorBytes);
        },
        [](const auto& in, auto& out) { spread_line(in, out); },
        [&](int row, int column, Floats point) {
          store(point, points + (row * 6 + column) * call.point_bytes);
        });
  });
}

inline void winograd_gather(const WinogradCall& shared_call) {
  const WinogradCall call = shared_call;
  const FloatElements::Finisher finisher(*call.epilogue);
  const Floats bias = load(kFloats, call.epilogue->vectors);
  for_each_tile(call, [&](const std::byte* points, int top, int left) {
    transform_tile<4>(
        [&](int row, int column) {
          return load(kFloats, points + (row * 6 + column) * call.point_bytes);
        },
        [](const auto& in, auto& out) { gather_line(in, out); },
        [&](int row, int column, Floats sum) {
          if (top + row >= call.height || left + column >= call.width) return;
          const int64_t at = (int64_t{top + row} * call.width + left + column) * kVectorBytes;
          if (call.residual != nullptr) sum = hn::Add(sum, load(kFloats, call.residual + at));
          finisher.write_pixel(hn::Add(sum, bias), call.image + at);
        });
  });
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
