// What the lowerings of convolutions and dense layers share.
#pragma once

#include <optional>
#include <vector>

#include "cpu/lowering.h"
#include "cpu/packing.h"

namespace dunnock::cpu {

/// A layer, with the nodes after it that run on its results while those are still in the cache.
struct Stage {
  /// Empty unless the node is a Conv or a Dense that the kernels can compute.
  static std::optional<Stage> at(Planner& planner, int index);

  Layer layer;
  ValueId input;
  ValueId output;
  std::vector<int> nodes;
  /// Floats to add before the clamp.
  std::optional<ValueId> residual;
  /// Applied in place, after the clamp. May be empty.
  ElementMap activation;

  const ElementKernels& kernels(const Planner& planner) const {
    return layer.is_quantized ? planner.kernels.bytes : planner.kernels.floats;
  }
  int64_t vector_operations(const Planner& planner) const;
  /// The output, and the residual in the same arrangement; its buffer is -1 if there is
  /// none.
  std::pair<Stored, Stored> create_output(Planner& planner,
                                          Arrangement arrangement = Arrangement::kBlocked) const;
};

/// Applies an activation, if there is one, to the first `bytes` bytes from `data` in each block.
inline void activate(const ElementMap& activation, std::byte* data, int64_t bytes, int64_t blocks,
                     int64_t block_bytes) {
  if (!activation) return;
  if (bytes == block_bytes) return activation(data, data, bytes * blocks);
  for (int64_t block = 0; block < blocks; ++block, data += block_bytes)
    activation(data, data, bytes);
}

/// Whether an output may be half blocked, and if so whether its readers must copy it first.
enum class Halving : uint8_t { kNever, kAtACopy, kFreely };

/// A stage made ready for ElementKernels::conv.
struct PackedStage {
  /// The output is blocked or, if that is allowed and faster, half blocked.
  PackedStage(Planner& planner, const Stage& stage, int most_blocks,
              Halving halving = Halving::kNever);

  /// `output` and `residual` point at the panel's first block, at pixel `first`.
  void run(const Work& work, const Panel& panel, int64_t first, int64_t end, std::byte* output,
           int64_t block_bytes, const std::byte* residual = nullptr) const {
    const bool is_in_order = pixel_offsets == nullptr;
    kernel({&panel, reading, work[source.buffer] + (is_in_order ? first * source.pixel_bytes() : 0),
            is_in_order ? nullptr : pixel_offsets + first, end - first, output, block_bytes,
            residual, rows_are_even_runs && first % kEvenRun == 0});
    activate(activation, output, (end - first) * output_pixel_bytes, panel.blocks, block_bytes);
  }

  void (*kernel)(const ConvCall&);
  ElementMap activation;
  Arrangement output_arrangement = Arrangement::kBlocked;
  int64_t output_pixel_bytes;
  Stored source;
  Reading reading;
  const int32_t* pixel_offsets = nullptr;
  bool rows_are_even_runs = false;
  std::vector<Panel> panels;
};

/// A copy of the layer's input with its padding around it, in the same arrangement.
Stored padded_copy(Planner& planner, const Layer& layer, const Stored& input, int64_t height,
                   int64_t width);

void lower_depthwise(Planner& planner, const Stage& stage);
/// `next` is depthwise, and alone reads the output of `stage`.
void lower_with_depthwise(Planner& planner, const Stage& stage, const Stage& next);
bool lower_winograd(Planner& planner, const Stage& stage);

}  // namespace dunnock::cpu
