#include "data/feeder.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <set>

#include "core/error.h"
#include "core/finite.h"
#include "core/shape.h"

namespace dunnock::data {
namespace {

constexpr int kPixelValues = 256;

bool is_float_type(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat16; }
bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

float for_channel(const std::vector<float>& numbers, int64_t channel, float otherwise) {
  return numbers.empty() ? otherwise : numbers[numbers.size() == 1 ? 0 : channel];
}

/// Looks up every `from_step`th pixel, and writes to every `to_step`th element.
template <size_t kBytes>
void look_up(const uint8_t* from, int64_t from_step, int64_t count, const std::byte* table,
             std::byte* to, int64_t to_step) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step * kBytes, table + from[i * from_step] * kBytes, kBytes);
  }
}

}  // namespace

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Feeder::Feeder(TensorInfo input, const Preprocessing& preprocessing)
    : input_(std::move(input)), encoding_{input_.dtype}, settings_(preprocessing) {
  if (input_.scale != 0) encoding_ = {input_.dtype, {input_.scale}, {input_.zero_point}};
  frame_ = find_frame();
  settings_.classes.clear();

  const size_t means = settings_.mean.size();
  const size_t stds = settings_.std.size();
  if (means > 1 && stds > 1 && means != stds) {
    refuse("--mean has {} numbers and --std has {}; give one, or one a channel", means, stds);
  }
  for (const float std : settings_.std) {
    if (!(std > 0)) refuse("--std is {}, but must be above 0", std);
  }
}

std::string Feeder::description() const {
  return fmt::format("input '{}' ({}{})", input_.name, name_of(input_.dtype),
                     to_string(input_.shape));
}

std::optional<Feeder::Frame> Feeder::find_frame() const {
  Shape shape = input_.shape;
  if (shape.size() == 4 && shape[0] == 1) shape.erase(shape.begin());
  if (shape.size() != 3 || element_count(shape) == 0) return std::nullopt;
  const bool may_be_first = is_channel_count(shape[0]) && settings_.layout != ChannelOrder::kLast;
  const bool may_be_last = is_channel_count(shape[2]) && settings_.layout != ChannelOrder::kFirst;
  if (may_be_first == may_be_last) return std::nullopt;
  return may_be_first ? Frame{{shape[2], shape[1]}, static_cast<int>(shape[0]), true}
                      : Frame{{shape[1], shape[0]}, static_cast<int>(shape[2]), false};
}

std::string Feeder::pixel_advice() const {
  if (!encoding_.is_quantized()) {
    return "Common choices: --std 255 for 0..1, --mean 127.5 --std 127.5 for -1..1, --std 1 for "
           "0..255, and --mean 123.675,116.28,103.53 --std 58.395,57.12,57.375 for torchvision's";
  }
  const CodeRange codes = encoding_.codes();
  const double span = static_cast<double>(codes.highest) - codes.lowest;
  const double steps_below_zero = static_cast<double>(input_.zero_point) - codes.lowest;
  return fmt::format("--mean {:.6g} --std {:.6g} spreads them over the input's codes",
                     steps_below_zero * 255 / span, 255 / span / input_.scale);
}

void Feeder::check_pixel_settings() const {
  const bool takes_pixels = input_.dtype == DType::kUint8 && !encoding_.is_quantized();
  if (!normalizes(DType::kUint8) && !takes_pixels) {
    refuse("the model does not say how pixels (0..255) become its {}: give --mean and --std.\n{}",
           description(), pixel_advice());
  }
  if (std::ranges::none_of(settings_.std, [](float std) { return std < 1; })) return;
  const auto times_255 = [](std::vector<float> numbers) {
    const bool are_fractions = std::ranges::all_of(numbers, [](float x) { return x <= 1; });
    for (float& number : numbers) number *= are_fractions ? 255 : 1;
    return numbers.empty() ? "0" : fmt::format("{:.6g}", fmt::join(numbers, ","));
  };
  refuse(
      "pixels are 0..255 here, so --std {} is too small. For pixels of 0..1 it means "
      "--mean {} --std {}",
      fmt::join(settings_.std, ","), times_255(settings_.mean), times_255(settings_.std));
}

void Feeder::prepare_for_images() {
  if (pixel_table_.size() > 0) return;
  if (!frame_) {
    refuse(
        "is an image, but {} is not one gray or colour image. If it is, and its shape leaves "
        "the channels' place open, give --layout",
        description());
  }
  check_pixel_settings();
  if (channel_count() > 1 && channel_count() != frame_->channels) {
    refuse("--mean and --std are for {} channels, but {} has {}", channel_count(), description(),
           frame_->channels);
  }
  if (settings_.resize_to && settings_.resize.value_or(Resize::kCrop) != Resize::kCrop) {
    refuse("--resize-to goes only with --resize crop");
  }
  const int64_t short_side = std::min(frame_->size.width, frame_->size.height);
  if (settings_.resize_to.value_or(short_side) < short_side) {
    refuse("--resize-to {} is less than the short side of {}", *settings_.resize_to, description());
  }

  Tensor reals(DType::kFloat32, {frame_->channels, kPixelValues});
  for (int64_t i = 0; i < reals.size(); ++i) {
    reals.set(i, normalized(static_cast<float>(i % kPixelValues), i / kPixelValues));
  }
  Tensor table = stored(std::move(reals));
  std::set<double> levels;
  for (int pixel = 0; pixel < kPixelValues; ++pixel) levels.insert(table.get(pixel));
  if (levels.size() < 8) {
    refuse("with this --mean and --std, the 256 values of a pixel become only {} codes of {}.\n{}",
           levels.size(), description(), pixel_advice());
  }
  pixel_table_ = std::move(table);
}

Size Feeder::scaled_size(const Image& image) const {
  const Size kept = frame_->size;
  const auto ratio = [](int64_t a, int64_t b) { return static_cast<double>(a) / b; };
  double scale = std::max(ratio(kept.width, image.width), ratio(kept.height, image.height));
  if (settings_.resize == Resize::kSquash) return kept;
  if (settings_.resize == Resize::kNone) scale = std::max(scale, 1.0);
  if (settings_.resize_to) {
    scale = std::max(scale, ratio(*settings_.resize_to, std::min(image.width, image.height)));
  }
  return {std::llrint(scale * image.width), std::llrint(scale * image.height)};
}

Tensor Feeder::from_image(Image image) const {
  ensure(pixel_table_.size() > 0, "images are prepared for");
  if (image.channels > frame_->channels) image = to_gray(image);
  image = scaled_centre(image, scaled_size(image), frame_->size);

  const size_t bytes = size_of(input_.dtype);
  const auto copy = bytes == 1   ? look_up<1>
                    : bytes == 2 ? look_up<2>
                    : bytes == 4 ? look_up<4>
                                 : look_up<8>;
  const int64_t pixels = image.width * image.height;
  Tensor tensor(input_.dtype, input_.shape);
  for (int channel = 0; channel < frame_->channels; ++channel) {
    const int source = image.channels == 1             ? 0
                       : settings_.bgr.value_or(false) ? 2 - channel
                                                       : channel;
    const int64_t first = frame_->is_planar ? channel * pixels : channel;
    copy(&image.pixels[source], image.channels, pixels,
         &pixel_table_.bytes()[channel * kPixelValues * bytes], &tensor.bytes()[first * bytes],
         frame_->is_planar ? 1 : frame_->channels);
  }
  return tensor;
}

bool Feeder::normalizes(DType dtype) const {
  return channel_count() > 0 && (dtype == DType::kUint8 || !settings_.only_for_pixels);
}

int64_t Feeder::channel_count() const {
  return std::max(std::ssize(settings_.mean), std::ssize(settings_.std));
}

int64_t Feeder::channel_stride() const {
  const Shape& shape = input_.shape;
  const int64_t channels = channel_count();
  if (channels == 1) return 1;
  if (frame_ && frame_->channels == channels && frame_->is_planar) {
    return frame_->size.width * frame_->size.height;
  }
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == channels) return extent(shape, axis + 1, shape.size());
  }
  if (squeezed(shape).size() == 1 && element_count(shape) % channels == 0) return 1;
  refuse("--mean and --std are for {} channels, but no axis of {} has that size", channels,
         description());
}

float Feeder::normalized(float value, int64_t channel) const {
  return (value - for_channel(settings_.mean, channel, 0)) / for_channel(settings_.std, channel, 1);
}

Tensor Feeder::stored(Tensor reals) const {
  if (reals.dtype() == input_.dtype && !encoding_.is_quantized()) return reals;
  Tensor elements = quantized(reals, encoding_);
  if (encoding_.is_quantized() || is_float_type(input_.dtype)) return elements;
  for (int64_t i = 0; i < reals.size(); ++i) {
    if (elements.get(i) != reals.get(i)) refuse("{} cannot hold {}", description(), reals.get(i));
  }
  return elements;
}

void Feeder::check_values(DType dtype) const {
  if (normalizes(dtype)) {
    if (dtype == DType::kUint8 && frame_) check_pixel_settings();
    channel_stride();
    return;
  }
  if (dtype == input_.dtype || is_float_type(dtype) || dtype == DType::kBool) return;
  if (dtype == DType::kUint8 && frame_) check_pixel_settings();
  // Bytes may be pixels, and for a quantized input any integers may be codes.
  if (encoding_.is_quantized() || (size_of(dtype) == 1 && is_float_type(input_.dtype))) {
    refuse(
        "holds {}, and the model does not say how that becomes its {}: give --mean and --std "
        "(--std 1 takes the numbers as they are)",
        name_of(dtype), description());
  }
}

Tensor Feeder::from_values(Tensor values) const {
  expect_finite_sample(input_.name, values.dtype(), values.bytes());
  if (!normalizes(values.dtype())) {
    return values.dtype() == input_.dtype ? std::move(values) : stored(std::move(values));
  }
  Tensor reals = dequantized(values, {values.dtype()});
  const int64_t stride = channel_stride();
  const int64_t channels = channel_count();
  int64_t index = 0;
  for (float& value : reals.values<float>()) value = normalized(value, index++ / stride % channels);
  return stored(std::move(reals));
}

}  // namespace dunnock::data
