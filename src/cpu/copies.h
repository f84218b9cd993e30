// Every rearrangement of memory is a list of strided copies, worked out when the plan is compiled.
#pragma once

#include <vector>

#include "cpu/plan.h"

namespace dunnock::cpu {

/// `count` runs of `bytes` bytes. Offsets and strides are in bytes.
struct Copy {
  int64_t from;
  int64_t to;
  int64_t bytes;
  int64_t count = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

using Copies = std::vector<Copy>;

void run_copies(const Copies& copies, const std::byte* from, std::byte* to);

/// Adds the copies that move `count` channels of every pixel, between any two arrangements.
void copy_channels(const Stored& from, int64_t from_channel, const Stored& to, int64_t to_channel,
                   int64_t count, Copies& copies);

/// Adds the copies between two views of one shape, of plain tensors.
void copy_views(const StridedView& from, const StridedView& to, int64_t element_bytes,
                Copies& copies);

}  // namespace dunnock::cpu
