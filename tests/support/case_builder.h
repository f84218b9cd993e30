#pragma once

#include <initializer_list>
#include <optional>

#include "core/random.h"
#include "tests/support/random_cases.h"

namespace dunnock::testing {

struct Interval {
  double min = -2;
  double max = 2;
};

inline Encoding as_uint8(const Encoding& int8) {
  return {DType::kUint8, int8.scales, {int8.zero_point() + 128}};
}

/// Grows a graph and runs each node as it is added, so that scales can be found from the data.
///
/// Compilers evaluate a call's arguments in different orders, so no call may have two arguments
/// that draw random numbers. Braced lists are evaluated in order.
class CaseBuilder {
 public:
  CaseBuilder(uint64_t seed, const CaseOptions& case_options);

  int64_t integer(int64_t lowest, int64_t highest) { return random.integer(lowest, highest); }
  bool chance(double probability) { return random.chance(probability); }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[integer(0, std::ssize(choices) - 1)];
  }
  /// Mostly at or near a multiple of a vector's width.
  int64_t some_channels();
  /// None, ReLU, ReLU6 or a Clip.
  Clamp some_clamp();
  /// Fits an input of `size` cells.
  Slide some_slide(int64_t size);
  Window some_window(ValueId input);
  /// A channels-last shape within the options' limits.
  Shape some_image(int64_t channels);
  /// One that spans the interval, if the case is quantized.
  Encoding encoding_for(Interval interval);

  ValueId input(Shape shape, Interval interval = {});
  ValueId input(Tensor tensor, Encoding encoding);
  ValueId constant(Shape shape, Interval interval = {});
  /// Uniform in the interval, or at times all at its ends.
  Tensor some_values(Shape shape, Interval interval);

  /// Without an encoding, the output gets one that spans its values.
  ValueId node(Op op, std::vector<ValueId> inputs, Clamp clamp = {},
               std::optional<Encoding> encoding = std::nullopt);
  /// A node that mostly keeps the encoding of its first input, as data movement does.
  ValueId moved(Op op, std::vector<ValueId> inputs);
  ValueId conv(ValueId input, int64_t channels, Window window = {}, int64_t groups = 1,
               Clamp clamp = {});
  ValueId dense(ValueId input, int64_t channels, Clamp clamp = {});
  ValueId pool(ValueId input);
  ValueId softmax(ValueId input, int axis);

  Shape shape(ValueId id) const { return graph[id].shape; }
  Case finish(std::vector<ValueId> outputs);

  Random random;
  const CaseOptions options;
  Graph graph;

 private:
  struct Layer;

  ValueId linear(Op op, ValueId input, const Shape& weight_shape, Clamp clamp);
  Layer float_layer(const Shape& weight_shape, double weight_size);
  void quantize_layer(Layer& layer, float input_scale);
  void disturb_channels(Layer& layer, float input_scale);
  Interval range_of(const Op& op, const std::vector<ValueId>& inputs, Clamp clamp) const;
  float usable_scale(double scale) const;

  /// Power-of-two scales make exact ties common.
  const bool has_binary_scales_;
  std::vector<Tensor> values_;
};

}  // namespace dunnock::testing
