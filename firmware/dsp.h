// The core for Cortex-M4 and M7. It widens each input to 16 bits once, into scratch, and then runs
// the loops of dsp_loops.h. It loads words from any address, and up to 3 bytes past a tensor, which
// meet weights of 0. The arena has room for that.
#pragma once

#include "dsp_loops.h"
#include "portable.h"

namespace dunnock {
namespace firmware {

struct Dsp : Portable {
  template <int32_t kCount>
  static DUNNOCK_INLINE void copy(const int8_t* from, int8_t* to) {
    DUNNOCK_UNROLL
    for (int32_t i = 0; i < kCount / 4 * 4; i += 4) store(load(from + i), to + i);
    Portable::copy<kCount % 4>(from + kCount / 4 * 4, to + kCount / 4 * 4);
  }

  template <int32_t kCount>
  static DUNNOCK_INLINE void fill(int8_t code, int8_t* to) {
    for (int32_t i = 0; i + 4 <= kCount; i += 4) store(four_of(code), to + i);
    Portable::fill<kCount % 4>(code, to + kCount / 4 * 4);
  }

  template <int32_t kCount>
  static DUNNOCK_INLINE void keep_greater(const int8_t* from, int8_t* to) {
    DUNNOCK_UNROLL
    for (int32_t i = 0; i < kCount / 4 * 4; i += 4) {
      uint32_t greater;
      __asm__("ssub8 %0, %1, %2\n sel %0, %1, %2"
              : "=&r"(greater)
              : "r"(load(from + i)), "r"(load(to + i))
              : "cc");
      store(greater, to + i);
    }
    Portable::keep_greater<kCount % 4>(from + kCount / 4 * 4, to + kCount / 4 * 4);
  }

  template <class L>
  static DUNNOCK_INLINE void clamp(int8_t* codes, int32_t count) {
    if (L::kLowest == INT8_MIN && L::kHighest == INT8_MAX) return;
    clamp_codes(codes, count, L::kLowest, L::kHighest);
  }

  /// Runs are padded to whole steps, unless L::kJoinsRuns: short ones, such as those of an RGB
  /// image, are first put end to end, after the widened patches. They have to come in order.
  template <class L>
  static DUNNOCK_INLINE void place(const int8_t* codes, int32_t pixel, int32_t run) {
    constexpr int32_t kSteps = (L::kRunLength + 3) / 4;
    if (L::kJoinsRuns) {
      copy<4 * kSteps>(codes, joined_runs<L>(pixel) + run * L::kRunLength);
    } else {
      widen_steps<L, kSteps>(codes, words<L>() + 2 * (run * kSteps * L::kTile + pixel));
    }
  }

  template <class L>
  static DUNNOCK_INLINE void multiply(int8_t* output) {
    DUNNOCK_KEEP_LOOP
    for (int32_t pixel = 0; L::kJoinsRuns && pixel < L::kTile; ++pixel) {
      widen_steps<L, L::kSteps>(joined_runs<L>(pixel), words<L>() + 2 * pixel);
    }
    multiply<L>(output, Tile<L::kTile>());
  }

  template <class L>
  static DUNNOCK_INLINE void pointwise(const int8_t* input, int8_t* output, int32_t pixels) {
    DUNNOCK_KEEP_LOOP
    for (int32_t first = 0; first < pixels; first = next_tile(first, L::kTile, pixels)) {
      DUNNOCK_KEEP_LOOP
      for (int32_t pixel = 0; pixel < L::kTile; ++pixel) {
        place<L>(input + (first + pixel) * L::kInputChannels, pixel, 0);
      }
      multiply<L>(output + first * L::kOutputChannels);
    }
  }

  /// Scratch holds a row of padding for L::kChannelsAtOnce channels, and then their widened
  /// inputs. The columns in the padding stay as they are filled here.
  template <class L>
  static DUNNOCK_INLINE void begin_depthwise() {
    using X = typename L::X;
    constexpr int32_t kWidened = dsp::twice(L::kPadding);
    constexpr int32_t kColumn = words_in_column<L>();
    constexpr int32_t kRight = X::kPad + L::kColumnsRead;
    if (L::Y::is_padded()) fill<L::kChannelsAtOnce>(L::kPadding, as<int8_t>(words<L>()));
    if (!X::is_padded()) return;
    fill_words(kWidened, columns<L>(), (X::kPad < L::kColumns ? X::kPad : L::kColumns) * kColumn);
    if (kRight < L::kColumns) {
      fill_words(kWidened, columns<L>() + kRight * kColumn, (L::kColumns - kRight) * kColumn);
    }
  }

  template <class L>
  static DUNNOCK_INLINE void depthwise(int32_t y) {
    using X = typename L::X;
    constexpr int32_t kChannels = L::kOutputChannels;
    constexpr int32_t kAtOnce = L::kChannelsAtOnce;
    constexpr int32_t kPairs = (L::Y::kSize + 1) / 2;
    constexpr int32_t kConstants = (kPairs * X::kSize + 1) / 2 + 2;
    const int8_t* rows[unsigned{L::Y::kSize}];
    for (int32_t tap = 0; tap < L::Y::kSize; ++tap) rows[tap] = input_row<L>(y, tap);
    int8_t* output = L::Output::row(y);
    DUNNOCK_KEEP_LOOP
    for (int32_t first = 0; first < kChannels; first += kAtOnce) {
      const bool is_short = kChannels % kAtOnce != 0 && first + kAtOnce > kChannels;
      const int32_t count = is_short ? kChannels % kAtOnce : kAtOnce;
      // The last channels are widened along with some before them, so as to stay in the row.
      const int32_t again = kChannels > kAtOnce ? kAtOnce - count : 0;
      if (L::kColumnsRead > 0) widen_rows<L>(rows, first - again);
      DUNNOCK_KEEP_LOOP
      for (int32_t x = 0; x < X::kOutput; x = next_tile(x, L::kTile, X::kOutput)) {
        dsp::depthwise_tile<L::kTile, kPairs, kAtOnce, X::kSize, X::kStride, X::kDilation,
                            L::kShiftsLeft, L::kWeightZeroPoint>(
            columns<L>() + x * X::kStride * words_in_column<L>() + again,
            L::constants() + first * kConstants, output + x * kChannels + first, kChannels,
            L::shifts() + first, 2 * L::kZeroPoint + 1, count);
      }
    }
  }

  template <class L>
  static DUNNOCK_INLINE void add(const int8_t* a, const int8_t* b, int8_t* output, int32_t count) {
    const int8_t* const end = output + count;
    constexpr int32_t kAtOnce = L::kRowLength % 4 == 0 ? 4 : 1;
    DUNNOCK_KEEP_LOOP
    do {
      DUNNOCK_UNROLL
      for (int32_t i = 0; i < kAtOnce; ++i) {
        int32_t sum;
        __asm__(
            "mla %[sum], %[a], %[left], %[offset]\n"
            "mla %[sum], %[b], %[right], %[sum]\n"
            "ssat %[sum], #8, %[sum], asr %[shift]"
            : [sum] "=&r"(sum)
            : [a] "r"(int32_t{*a++}), [b] "r"(int32_t{*b++}), [left] "r"(+L::kLeft),
              [right] "r"(+L::kRight), [offset] "r"(+L::kOffset), [shift] "n"(+L::kShift));
        *output++ = static_cast<int8_t>(sum);
      }
    } while (output != end);
  }

 private:
  template <int32_t kPixels>
  struct Tile {};

  static DUNNOCK_INLINE uint32_t load(const int8_t* from) {
    uint32_t word;
    __builtin_memcpy(&word, from, 4);
    return word;
  }
  static DUNNOCK_INLINE void store(uint32_t word, int8_t* to) { __builtin_memcpy(to, &word, 4); }
  static constexpr uint32_t four_of(int32_t code) {
    return static_cast<uint8_t>(code) * 0x01010101U;
  }

  template <class L>
  static DUNNOCK_INLINE uint32_t* words() {
    return as<uint32_t>(L::Scratch::row(0));
  }
  template <class L>
  static DUNNOCK_INLINE uint32_t* patches_end() {
    return words<L>() + 2 * L::kSteps * L::kTile;
  }
  /// A word apart, as the last run is copied in whole words.
  template <class L>
  static DUNNOCK_INLINE int8_t* joined_runs(int32_t pixel) {
    return as<int8_t>(patches_end<L>() + pixel * (L::kSteps + 1));
  }
  template <class L>
  static constexpr int32_t words_in_column() {
    return (L::Y::kSize + 1) / 2 * L::kChannelsAtOnce;
  }
  template <class L>
  static DUNNOCK_INLINE uint32_t* columns() {
    return words<L>() + L::kChannelsAtOnce / 4;
  }

  /// One step of a patch. It moves both pointers on.
  template <int32_t kPitch>
  static DUNNOCK_INLINE void widen(const int8_t*& from, uint32_t*& to) {
    uint32_t even;
    uint32_t odd;
    __asm__ volatile(
        "ldr %[odd], [%[from]], #4\n"
        "sxtb16 %[even], %[odd]\n"
        "sxtb16 %[odd], %[odd], ror #8\n"
        "strd %[even], %[odd], [%[to]], %[pitch]"
        : [even] "=&r"(even), [odd] "=&r"(odd), [from] "+r"(from), [to] "+r"(to)
        : [pitch] "n"(4 * kPitch)
        : "memory");
  }

  template <class L, int32_t kSteps>
  static DUNNOCK_INLINE void widen_steps(const int8_t* from, uint32_t* to) {
    constexpr int32_t kPitch = 2 * L::kTile;
    DUNNOCK_KEEP_LOOP
    for (int32_t i = 0; i < kSteps / 4; ++i) {
      widen<kPitch>(from, to);
      widen<kPitch>(from, to);
      widen<kPitch>(from, to);
      widen<kPitch>(from, to);
    }
    if (kSteps % 4 > 0) widen<kPitch>(from, to);
    if (kSteps % 4 > 1) widen<kPitch>(from, to);
    if (kSteps % 4 > 2) widen<kPitch>(from, to);
  }

  static DUNNOCK_NOINLINE void fill_words(int32_t word, uint32_t* to, int32_t count) {
    for (const uint32_t* end = to + count; to != end;) {
      __asm__ volatile("strd %1, %1, [%0], #8\n strd %1, %1, [%0], #8"
                       : "+r"(to)
                       : "r"(word)
                       : "memory");
    }
  }

  static DUNNOCK_NOINLINE void clamp_codes(int8_t* codes, int32_t count, int32_t lowest,
                                           int32_t highest) {
    for (; count >= 4; count -= 4, codes += 4) {
      uint32_t word = load(codes);
      uint32_t difference;
      __asm__(
          "ssub8 %[difference], %[word], %[lowest]\n"
          "sel %[word], %[word], %[lowest]\n"
          "ssub8 %[difference], %[word], %[highest]\n"
          "sel %[word], %[highest], %[word]"
          : [word] "+&r"(word), [difference] "=&r"(difference)
          : [lowest] "r"(four_of(lowest)), [highest] "r"(four_of(highest))
          : "cc");
      store(word, codes);
    }
    for (; count > 0; --count, ++codes) {
      *codes = static_cast<int8_t>(clamped<int32_t>(*codes, lowest, highest));
    }
  }

  template <class L, int32_t kPixels>
  static DUNNOCK_INLINE void multiply(int8_t* output, Tile<kPixels>) {
    dsp::multiply_tile<kPixels, L::kFirstSteps, L::kLoopSteps, L::kShiftsLeft, L::kWeightZeroPoint>(
        words<L>(), L::constants(), output, L::kOutputChannels, L::shifts(), 2 * L::kZeroPoint + 1,
        L::kOutputChannels, patches_end<L>());
  }

  /// With one pixel, it is the inputs that stay in registers, for four channels.
  template <class L>
  static DUNNOCK_INLINE void multiply(int8_t* output, Tile<1>) {
    constexpr int32_t kChannels = L::kOutputChannels;
    DUNNOCK_KEEP_LOOP
    for (int32_t first = 0; first < kChannels; first += 4) {
      int32_t sums[4];
      dsp::sum_four_channels<L::kFirstSteps, L::kLoopSteps, L::kWeightZeroPoint>(
          words<L>(), L::constants() + first * (L::kSteps + 1), sums, patches_end<L>());
      DUNNOCK_UNROLL
      for (int32_t i = 0; i < 4; ++i) {
        if (kChannels % 4 != 0 && first + i == kChannels) return;
        const int32_t own = L::kSharesMultiplier ? 0 : first + i;
        const Rescale rescale{0, L::multipliers()[own], L::shifts()[own] + 1};
        int32_t code = rescale.steps(sums[i]) + L::kZeroPoint;
        __asm__("ssat %0, #8, %0" : "+r"(code));
        output[first + i] = static_cast<int8_t>(code);
      }
    }
  }

  template <class L>
  static DUNNOCK_INLINE void widen_rows(const int8_t* const* rows, int32_t first) {
    constexpr int32_t kAtOnce = L::kChannelsAtOnce;
    constexpr int32_t kSkipped = 4 * (words_in_column<L>() - kAtOnce);
    uint32_t* to = columns<L>() + L::X::kPad * words_in_column<L>();
    DUNNOCK_KEEP_LOOP
    for (int32_t tap = 0; tap + 1 < L::Y::kSize; tap += 2, rows += 2, to += kAtOnce) {
      dsp::interleave<kAtOnce, true>(start<L>(rows[0], first), start<L>(rows[1], first), to,
                                     L::kColumnsRead, stride<L>(rows[0]), stride<L>(rows[1]),
                                     kSkipped);
    }
    if (L::Y::kSize % 2 != 0) {
      dsp::interleave<kAtOnce, false>(start<L>(rows[0], first), nullptr, to, L::kColumnsRead,
                                      stride<L>(rows[0]), 0, kSkipped);
    }
  }

  // A row in the padding is one column, over and over.
  template <class L>
  static DUNNOCK_INLINE const int8_t* start(const int8_t* row, int32_t channel) {
    return L::Y::is_padded() && row == nullptr ? as<int8_t>(words<L>()) : row + channel;
  }
  template <class L>
  static DUNNOCK_INLINE int32_t stride(const int8_t* row) {
    return L::Y::is_padded() && row == nullptr ? 0 : L::kInputChannels;
  }
};

}  // namespace firmware
}  // namespace dunnock
