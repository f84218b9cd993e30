// Places buffers in one block of memory, knowing only their sizes and lifetimes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace dunnock {

struct Lifetime {
  int64_t bytes;
  /// The first and last steps that use the buffer.
  int first;
  int last;
};

struct Arena {
  /// One for each buffer.
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

/// Whether so many buffers are live at once that comparing each with the others takes too long.
bool is_crowded(std::span<const Lifetime> buffers);

/// Largest first, each into the lowest gap that holds it; or, if they are crowded, in order of
/// time. Offsets are multiples of `alignment`.
Arena plan_arena(std::span<const Lifetime> buffers, int64_t alignment);

}  // namespace dunnock
