#pragma once

#include <optional>
#include <string>

#include "core/encoding.h"
#include "data/image.h"
#include "data/resize.h"
#include "dunnock/preprocessing.h"
#include "dunnock/tensor_info.h"

namespace dunnock::data {

/// Without its axes of size 1.
Shape squeezed(Shape shape);

/// Makes one input of a model out of images or numbers.
class Feeder {
 public:
  Feeder(TensorInfo input, const Preprocessing& preprocessing);

  const TensorInfo& input() const { return input_; }
  /// "input 'x' (float32[1,4])".
  std::string description() const;

  /// Whether images can be fed, and are to be normalized.
  bool is_set_for_images() const { return frame_ && normalizes(DType::kUint8); }
  bool takes_colour() const { return frame_ && frame_->channels == 3 && input_.shape.size() == 4; }
  /// Refuses unless it is clear how images become the input. It must precede from_image().
  void prepare_for_images();
  Tensor from_image(Image image) const;
  size_t width_axis() const { return input_.shape.size() - (frame_.value().is_planar ? 1 : 2); }

  /// Refuses unless it is clear how such numbers become the input.
  void check_values(DType dtype) const;
  /// `values` has the input's shape.
  Tensor from_values(Tensor values) const;

 private:
  /// Where an image lies in the input.
  struct Frame {
    Size size;
    int channels;
    bool is_planar;
  };

  std::optional<Frame> find_frame() const;
  Size scaled_size(const Image& image) const;
  void check_pixel_settings() const;
  std::string pixel_advice() const;

  bool normalizes(DType dtype) const;
  int64_t channel_count() const;
  /// How many consecutive values share a mean and a std.
  int64_t channel_stride() const;
  float normalized(float value, int64_t channel) const;
  Tensor stored(Tensor reals) const;

  TensorInfo input_;
  Encoding encoding_;
  Preprocessing settings_;
  std::optional<Frame> frame_;
  /// [channels, 256]: the input's element for each value of a pixel.
  Tensor pixel_table_;
};

}  // namespace dunnock::data
