#include "data/sample_shapes.h"

#include <algorithm>
#include <optional>

#include "core/error.h"
#include "data/image.h"
#include "data/wav.h"

namespace dunnock::data {
namespace {

/// Spread evenly over the data.
constexpr size_t kMostFilesSeen = 32;

using MaybeShape = std::optional<Shape>;

/// Sets the free sizes in order, if there are as many.
MaybeShape with_free_sizes(Shape shape, const Shape& sizes) {
  if (std::ranges::count(shape, -1) != std::ssize(sizes)) return std::nullopt;
  for (const int64_t size : sizes) *std::ranges::find(shape, -1) = size;
  return shape;
}

/// An array holds a batch, a sample without the batch axis, or a stack of whole inputs.
MaybeShape shape_for_array(Shape held, const Shape& input) {
  if (held.size() == input.size() + 1) held.erase(held.begin());
  if (held.size() + 1 == input.size()) held.insert(held.begin(), 1);
  if (!held.empty() && !input.empty() && input[0] == 1) held[0] = 1;
  const auto fits = [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; };
  return std::ranges::equal(held, input, fits) ? MaybeShape(held) : std::nullopt;
}

MaybeShape shape_for_archive(const File& file, const TensorInfo& input, bool is_only_input) {
  const auto arrays = file.arrays ? *file.arrays : arrays_of_npz(file.load());
  std::vector<std::string> stems = {input.name};
  if (is_only_input) stems.insert(stems.end(), {"x", "X"});
  for (const std::string& stem : stems) {
    for (const char* suffix : {"", "_train", "_test"}) {
      const auto found = arrays.find(stem + suffix);
      if (found != arrays.end()) return shape_for_array(found->second.shape, input.shape);
    }
  }
  if (!is_only_input || arrays.size() != 1) return std::nullopt;
  return shape_for_array(arrays.begin()->second.shape, input.shape);
}

MaybeShape shape_for_file(const File& file, const TensorInfo& input, bool is_only_input) {
  if (std::ranges::count(input.shape, -1) == 0) return input.shape;
  switch (file.kind) {
    case FileKind::kNpy:
      return shape_for_array(Array::from_npy(file.load()).shape, input.shape);
    case FileKind::kNpz:
      return shape_for_archive(file, input, is_only_input);
    case FileKind::kImage: {
      const Image image = decode_image(file.load().bytes);
      return with_free_sizes(input.shape, {image.height, image.width});
    }
    case FileKind::kWav:
      return with_free_sizes(input.shape, {Wav(file.load()).frames()});
    default:
      return std::nullopt;
  }
}

}  // namespace

std::vector<Shape> sample_shapes(const Dataset::Contents& data,
                                 const std::vector<TensorInfo>& inputs) {
  const std::vector<File>& files = data.listing.files;
  const bool has_file_for_each = data.is_list_of_files && files.size() == inputs.size();
  std::vector<Shape> shapes;
  for (size_t input = 0; input < inputs.size(); ++input) {
    MaybeShape agreed;
    const size_t seen = has_file_for_each ? 1 : std::min(files.size(), kMostFilesSeen);
    for (size_t i = 0; i < seen; ++i) {
      const File& file = files[has_file_for_each ? input : i * files.size() / seen];
      const MaybeShape shape = within(
          file.name, [&] { return shape_for_file(file, inputs[input], inputs.size() == 1); });
      if (!shape || (agreed && shape != agreed)) return {};
      agreed = shape;
    }
    if (!agreed) return {};
    shapes.push_back(*agreed);
  }
  return shapes;
}

}  // namespace dunnock::data
