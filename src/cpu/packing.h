// Puts the weights of a Conv or a Dense in the order in which the kernels read them.
#pragma once

#include <optional>
#include <vector>

#include "cpu/formulas.h"
#include "cpu/live_layer.h"
#include "cpu/plan.h"

namespace dunnock::cpu {

struct PanelSizes {
  int most_blocks;
  /// The threads that divide the panels among them.
  int shares = 1;
};

/// They are as even as can be, since a narrow one reuses its inputs least.
std::vector<Panel> even_panels(int64_t blocks, PanelSizes sizes);

/// Panels, but for their weights, of a float or int16 product over `depth` channels of `source`,
/// with no bias and no clamp.
std::vector<Panel> bare_panels(const Kernels& kernels, const Stored& source, int64_t depth,
                               int64_t blocks, ConstantPool& pool, int shares = 1);

/// The pixel_offsets of a call that reads its pixels in order.
const int32_t* offsets_in_order(int64_t pixels, int64_t pixel_bytes, ConstantPool& pool);

/// A Conv, or a Dense seen as a 1x1 Conv over its rows.
class Layer {
 public:
  /// Empty if the kernels cannot compute the node.
  static std::optional<Layer> of(const Graph& graph, const Node& node, LiveLayer* live = nullptr);

  Window window;
  int64_t groups = 1;
  ImageShape input{};
  ImageShape output{};
  Clamp clamp;
  bool is_quantized = false;
  int32_t input_zero_byte = 0;

  int64_t depth() const { return input.channels / groups; }
  int64_t pixels() const { return output.batch * output.height * output.width; }
  int64_t macs() const { return pixels() * output.channels * window.taps() * depth(); }
  /// Whether training will change its packed constants, which it expects in whole blocks.
  bool is_live() const { return live_ != nullptr; }
  /// One input channel for each output channel.
  bool is_depthwise() const;
  /// Whether ElementKernels::depthwise takes it.
  bool has_depthwise_kernel() const;

  /// Panels over `source`, which holds the input with its padding and is `source_width` wide.
  std::vector<Panel> pack_panels(const Kernels& kernels, Reading reading, PanelSizes sizes,
                                 const Stored& source, int64_t source_width,
                                 ConstantPool& pool) const;
  /// The parts of the call that are the same for every run.
  DepthwiseCall pack_depthwise(const Kernels& kernels, ConstantPool& pool) const;

  /// Floats or int8 codes: [output channel][tap][input channel].
  const Tensor& weights() const { return *weights_; }
  /// Whether those are the weights' steps, now and for good.
  bool has_plain_weights() const { return !has_weight_zero_points_ && !is_live(); }
  /// Blocks are a vector wide unless `block_channels` says otherwise.
  const Epilogue* pack_epilogues(const Kernels& kernels, int64_t first_block, int64_t blocks,
                                 ConstantPool& pool, int64_t block_channels = 0) const;

 private:
  struct Word;

  std::vector<Word> words(const Stored& source, int64_t source_width, Reading reading,
                          int64_t first_channel, int64_t end_channel) const;
  /// The word's weights for one output channel. A weight outside int8 is spread over `round`s.
  uint32_t word_weights(const Word& word, int64_t channel, int64_t group, int round) const;
  int32_t weight(int64_t channel, int64_t tap, int64_t input_index) const;
  bool weights_change() const { return live_ != nullptr && live_->weights_change; }
  void note_places(const Panel& panel, const std::vector<Word>& words, int64_t lanes) const;

  /// Floats, or int8 codes.
  std::shared_ptr<const Tensor> weights_;
  Encoding weight_encoding_;
  bool has_weight_zero_points_ = false;
  int rounds_ = 1;
  Tensor float_biases_;
  std::vector<Requantization> requantizations_;
  LiveLayer* live_ = nullptr;
};

}  // namespace dunnock::cpu
