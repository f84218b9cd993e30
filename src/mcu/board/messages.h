// What an emulated board and the host send each other. Both are little-endian.
#pragma once

#include <stdint.h>

namespace board {

struct Time {
  /// Of the counter that follows executed instructions. It wraps after about a billion of them.
  uint32_t ticks;
  /// Of a second. They tell how often `ticks` has wrapped.
  uint32_t hundredths;
};

struct Call {
  /// How much further apart the two times are than the function is long.
  static constexpr int kInstructionsAround = 3;

  Time start;
  Time end;
  uint32_t stack_bytes;
};

// The host sends a Request, each input after its size, and the size of each output. The board
// answers with Bands, a Report and the outputs.

enum class Request : uint32_t {
  /// As users run it. There are no bands.
  kRun,
  /// Bands come without their bytes.
  kProfile,
  kTrace
};

/// Some rows that a layer has computed. Their bytes follow.
struct Band {
  static constexpr int32_t kNoMore = -1;

  Time start;
  Time end;
  int32_t layer;
  int32_t offset;
  int32_t bytes;
};

struct Report {
  /// Only for kRun.
  Call call;
  uint32_t flash_bytes;
  uint32_t static_bytes;
  uint32_t guards_are_whole;
  int32_t self_test;
};

// To train, the host sends the trained state and then, for each step, a Lesson, any targets and the
// inputs. The board answers each step with a Call and a uint64 loss, and ends with a Report and the
// state.

struct Lesson {
  int32_t label;
  float rate;
  uint32_t seed;
};

}  // namespace board
