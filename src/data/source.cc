#include "data/source.h"

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"

namespace dunnock::data {
namespace {

Source source_of_image(const File& file, Feeder& feeder) {
  feeder.prepare_for_images();
  Source source = Source::of(file);
  source.has_pixels = true;
  source.width_axis = feeder.width_axis();
  source.read = [file, &feeder](int64_t) {
    std::vector<Tensor> inputs;
    const Blob blob = file.load();
    inputs.push_back(feeder.from_image(decode_image(blob.bytes)));
    blob.mark_read(blob.bytes);
    return inputs;
  };
  return source;
}

}  // namespace

Source Source::of(const File& file) {
  Source source{file.name, file.part};
  if (!file.label.empty()) source.labels = Labels(file.label);
  return source;
}

bool Windows::fit(const Feeder& feeder, int64_t width, const Preprocessing& settings) {
  const Shape axes = squeezed(feeder.input().shape);
  const int64_t size = element_count(axes);
  if (width == 0 || size == 0 || size % width != 0) return false;
  if (width == size) return true;
  // A flat input does not show how wide a row is, so it takes several only if --hop says so.
  if (axes.size() < 2) return settings.hop || (width == 1 && feeder.input().shape.size() > 2);
  return width * axes.front() == size || (axes.size() == 2 && width == axes.front());
}

Windows::Windows(const Feeder& feeder, int64_t width, const Preprocessing& settings)
    : shape(feeder.input().shape), width(width) {
  if (!fit(feeder, width, settings)) {
    refuse("rows of {} do not fit {}", counted(width, "number"), feeder.description());
  }
  const Shape axes = squeezed(shape);
  length = element_count(shape) / width;
  hop = settings.hop.value_or(length);
  is_channels_first = axes.size() == 2 && axes.front() == width;
  if (is_channels_first && axes.back() == width) {
    if (!settings.layout) {
      refuse("either axis of {} could be time: give --layout nhwc if the first is, else nchw",
             feeder.description());
    }
    is_channels_first = settings.layout == ChannelOrder::kFirst;
  }
}

Tensor Windows::read(const Array& rows, int64_t index, int64_t start) const {
  return arranged(rows.read(start + index * hop * width, {length, width}));
}

Tensor Windows::arranged(Tensor window) const {
  if (is_channels_first) window = transposed(window, {1, 0});
  window.reshape(shape);
  return window;
}

std::vector<Source> sources_of(const File& file, std::span<Feeder> feeders, Preprocessing& settings,
                               TableNumbers& numbers) {
  if (feeders.size() > 1 && file.kind != FileKind::kNpz) {
    std::vector<std::string> inputs;
    for (const Feeder& feeder : feeders) inputs.push_back(feeder.description());
    refuse("is for one input, but the model has {}: {}. Give an .npz that holds them by name",
           feeders.size(), listed(inputs));
  }
  if (file.kind == FileKind::kImage) return {source_of_image(file, feeders[0])};
  if (file.kind == FileKind::kCsv) return sources_of_table(file, feeders[0], settings, numbers);
  if (file.kind == FileKind::kWav) return {source_of_sound(file, feeders[0], settings)};
  return sources_of_arrays(file, feeders, settings);
}

}  // namespace dunnock::data
