// Packs claims whose live bytes change with time, so that one may begin where another is dying.
#pragma once

#include <span>
#include <vector>

#include "schedule/arena.h"

namespace dunnock {

/// The indices [first, end) of rows or bytes are in use during the steps [first_step, end_step).
struct LiveSpan {
  int64_t first_step;
  int64_t end_step;
  int64_t first;
  int64_t end;
};

/// Memory that needs a place in the arena.
struct Claim {
  int64_t bytes;
  /// In bytes, and in order of time. There is at least one.
  std::vector<LiveSpan> spans;
  /// The end of the arena that is tried first.
  bool prefers_high = false;
};

struct Peak {
  int64_t bytes;
  int64_t step;
};

/// By step.
std::vector<int64_t> live_bytes(std::span<const Claim> claims);

/// The most bytes that are live at once.
Peak peak_of(std::span<const Claim> claims);

/// Places claims in their order, each as near to an end of the arena as it can go. It takes back
/// its latest choices when one does not fit, so neighbours in time should be neighbours in order.
/// Crowded claims get plan_arena()'s places, in which none begins where another is dying.
Arena pack_claims(std::span<const Claim> claims, int64_t alignment);

}  // namespace dunnock
