#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "data/source.h"

namespace dunnock::data {
namespace {

using Arrays = std::map<std::string, Array>;

/// How an array is cut into samples for one input.
struct Cut {
  int64_t count;
  bool is_recording = false;
  bool has_pixels = false;
  std::function<Tensor(const Array&, int64_t)> read;
};

/// The same axes apart from those of size 1, or as many elements if either side is flat.
bool fills(const Shape& sample, const Shape& input) {
  const Shape ours = squeezed(sample);
  const Shape theirs = squeezed(input);
  const auto size = [](const Shape& shape) { return extent(shape, 0, shape.size()); };
  return ours == theirs || (size(ours) == size(theirs) && std::min(ours.size(), theirs.size()) < 2);
}

/// `image_rank` is 3 for [height, width, channels], and 2 without the channels.
Cut cut_into_images(const Shape& shape, size_t image_rank, Feeder& feeder) {
  feeder.prepare_for_images();
  Shape image(shape.end() - static_cast<int>(image_rank), shape.end());
  image.resize(3, 1);
  return {.count = extent(shape, 0, shape.size() - image_rank),
          .has_pixels = true,
          .read = [image, &feeder](const Array& array, int64_t index) {
            Image decoded(image[1], image[0], static_cast<int>(image[2]));
            const Tensor pixels = array.read(index * element_count(image), image);
            std::ranges::copy(pixels.values<uint8_t>(), decoded.pixels.begin());
            return feeder.from_image(std::move(decoded));
          }};
}

Cut cut_into_windows(int64_t rows, const Windows& windows, const Feeder& feeder) {
  return {.count = windows.count(rows),
          .is_recording = true,
          .read = [windows, &feeder](const Array& array, int64_t index) {
            return feeder.from_values(windows.read(array, index));
          }};
}

Cut cut_array(const Array& array, Feeder& feeder, const Preprocessing& settings) {
  const Shape& shape = array.shape;
  const Shape& input = feeder.input().shape;
  const size_t rank = shape.size();
  const bool may_be_images = array.dtype() == DType::kUint8 && feeder.is_set_for_images();
  if (may_be_images && (rank == 3 || rank == 4) && (shape.back() == 1 || shape.back() == 3)) {
    return cut_into_images(shape, 3, feeder);
  }

  const bool is_one = fills(shape, input);
  if (is_one || (rank > 0 && fills({shape.begin() + 1, shape.end()}, input))) {
    feeder.check_values(array.dtype());
    return {.count = is_one ? 1 : shape[0],
            .has_pixels = may_be_images,
            .read = [&feeder, input](const Array& all, int64_t index) {
              return feeder.from_values(all.read(index * element_count(input), input));
            }};
  }
  if (may_be_images && (rank == 2 || (rank == 3 && shape[0] != 3))) {
    return cut_into_images(shape, 2, feeder);
  }

  const int64_t width = rank == 2 ? shape[1] : rank == 1 ? 1 : 0;
  const bool may_be_recording = Windows::fit(feeder, width, settings);
  if (may_be_recording && settings.hop) {
    feeder.check_values(array.dtype());
    return cut_into_windows(shape[0], Windows(feeder, width, settings), feeder);
  }
  if (array.dtype() == DType::kUint8) feeder.check_values(DType::kUint8);
  refuse("its shape {} is neither one sample for {} nor several along axis 0{}", to_string(shape),
         feeder.description(), may_be_recording ? ". If it is a recording, give --hop" : "");
}

RawFormat raw_format(const Feeder& feeder, const Preprocessing& settings) {
  const TensorInfo& input = feeder.input();
  if (!settings.raw) {
    refuse(
        "raw bytes do not say what they are. Give --raw {} if they are the {} of {}; or --raw "
        "TYPE, or --raw int8:SCALE:ZERO for codes of another scale",
        name_of(input.dtype), input.scale != 0 ? "own codes" : "own values", feeder.description());
  }
  const RawFormat& raw = *settings.raw;
  const bool has_scaling = raw.scale || !settings.mean.empty() || !settings.std.empty();
  if (raw.dtype == DType::kInt8 && input.dtype != DType::kInt8 && !has_scaling) {
    refuse(
        "{} does not take int8 codes. Say what they stand for with --raw int8:SCALE:ZERO "
        "(int8:1:0 takes the numbers as they are)",
        feeder.description());
  }
  return raw;
}

/// Whole samples one after another or, with a hop, rows along the input's first axis.
Source source_of_raw(const File& file, const Feeder& feeder, const Preprocessing& settings) {
  const RawFormat raw = raw_format(feeder, settings);
  feeder.check_values(raw.scale ? DType::kFloat32 : raw.dtype);
  const Shape axes = squeezed(feeder.input().shape);
  const int64_t width = extent(axes, settings.hop && !axes.empty() ? 1 : 0, axes.size());
  const Windows windows(feeder, width, settings);
  const int64_t size = Array::from_raw(file.load(), raw.dtype).size();
  if (size == 0 || size % width != 0) {
    refuse("has {} {} values, but {} takes {} at a time", size, name_of(raw.dtype),
           feeder.description(), width);
  }
  Source source = Source::of(file);
  source.count = windows.count(size / width);
  source.is_recording = true;
  source.read = [file, raw, windows, &feeder](int64_t index) {
    Tensor values = windows.read(Array::from_raw(file.load(), raw.dtype), index);
    if (raw.scale) values = dequantized(values, {raw.dtype, {*raw.scale}, {raw.zero_point}});
    return std::vector{feeder.from_values(std::move(values))};
  };
  return source;
}

/// Class names, indices or one-hot rows. Other targets are not classes, and give no labels.
Labels labels_in(const Array& y, int64_t count) {
  const bool is_one_hot = y.shape.size() == 2 && y.shape[0] == count && y.shape[1] > 1;
  if (y.size() != count && (y.shape.empty() || y.shape[0] != count)) {
    refuse("there are {}, but their labels have the shape {}", counted(count, "sample"),
           to_string(y.shape));
  }
  if (y.size() != count && (!is_one_hot || y.is_text())) return {};
  Labels labels;
  for (int64_t i = 0; i < count; ++i) {
    if (y.is_text()) {
      labels.add(y.text(i));
      continue;
    }
    const int64_t width = y.size() / count;
    const std::vector<double> row = reals_of(y.read(i * width, {width}), {y.dtype()});
    const auto hot = std::ranges::find(row, 1.0);
    if (is_one_hot && (hot == row.end() || std::ranges::count(row, 0.0) != width - 1)) return {};
    const double label = is_one_hot ? static_cast<double>(hot - row.begin()) : row[0];
    if (label != std::floor(label)) return {};
    labels.add(std::abs(label) < 1e15 ? std::to_string(std::llround(label))
                                      : fmt::format("{:.0f}", label));
  }
  return labels;
}

Arrays arrays_in(const File& file) {
  if (file.arrays) return *file.arrays;
  if (file.kind == FileKind::kNpy) return {{"x", Array::from_npy(file.load())}};
  return arrays_of_npz(file.load());
}

std::optional<std::string> first_present(const Arrays& arrays,
                                         const std::vector<std::string>& keys) {
  const auto found = std::ranges::find_if(keys, [&](auto& key) { return arrays.contains(key); });
  return found == keys.end() ? std::nullopt : std::optional(*found);
}

/// The array for each input. `suffix` picks a split, as in x_train.
std::vector<std::string> input_keys(const Arrays& arrays, std::span<const Feeder> feeders,
                                    const std::string& suffix) {
  std::vector<std::string> keys;
  std::vector<std::string> missing;
  for (const Feeder& feeder : feeders) {
    std::vector<std::string> names = {feeder.input().name + suffix};
    if (feeders.size() == 1) names.insert(names.end(), {"x" + suffix, "X" + suffix, "arr_0"});
    const std::optional<std::string> key = first_present(arrays, names);
    (key ? keys : missing).push_back(key.value_or(feeder.description()));
  }
  if (missing.empty()) return keys;
  std::vector<std::string> held;
  for (const auto& [name, array] : arrays) held.push_back("'" + name + "'");
  refuse("has no array{} for {}; it holds {}", feeders.size() == 1 ? " called x, and none" : "",
         listed(missing), held.empty() ? "none" : listed(held));
}

Source source_of_named(const File& file, const Arrays& arrays, const std::string& suffix,
                       std::span<Feeder> feeders, const Preprocessing& settings) {
  const std::vector<std::string> keys = input_keys(arrays, feeders, suffix);
  std::vector<Cut> cuts;
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto cut = [&] { return cut_array(arrays.at(keys[i]), feeders[i], settings); };
    cuts.push_back(file.kind == FileKind::kNpy ? cut() : within("array '" + keys[i] + "'", cut));
    if (cuts[i].count != cuts[0].count) {
      refuse("'{}' holds {}, but '{}' holds {}", keys[0], counted(cuts[0].count, "sample"), keys[i],
             cuts[i].count);
    }
  }
  Source source = Source::of(file);
  source.count = cuts[0].count;
  source.is_recording = cuts[0].is_recording;
  source.has_pixels = cuts[0].has_pixels;
  const std::optional<std::string> y = first_present(arrays, {"y" + suffix, "Y" + suffix});
  if (y && file.label.empty() && std::ranges::count(keys, *y) == 0) {
    source.labels = labels_in(arrays.at(*y), source.count);
  }

  // A folder may have more files than can stay mapped, so only what is slow to open stays open.
  File opened = file;
  if ((file.kind == FileKind::kNpz || file.contents) && source.count > 1) {
    opened.arrays = std::make_shared<const Arrays>(arrays);
  }
  if (y && !arrays.at(*y).is_text() && source.count > 0) {
    source.read_targets = [opened, key = *y,
                           width = arrays.at(*y).size() / source.count](int64_t index) {
      return arrays_in(opened).at(key).read(index * width, {width});
    };
  }
  source.read = [opened, keys, cuts](int64_t index) {
    const Arrays reopened = opened.arrays ? Arrays() : arrays_in(opened);
    const Arrays& held = opened.arrays ? *opened.arrays : reopened;
    std::vector<Tensor> inputs(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      if (!held.contains(keys[i])) refuse("has changed since it was opened");
      inputs[i] = cuts[i].read(held.at(keys[i]), index);
    }
    return inputs;
  };
  return source;
}

}  // namespace

std::vector<Source> sources_of_arrays(const File& file, std::span<Feeder> feeders,
                                      const Preprocessing& settings) {
  if (file.kind == FileKind::kRaw) return {source_of_raw(file, feeders[0], settings)};
  const Arrays arrays = arrays_in(file);
  std::vector<Source> sources;
  for (const Part part : {Part::kTrain, Part::kTest}) {
    const std::string suffix = part == Part::kTrain ? "_train" : "_test";
    if (!first_present(arrays, {"x" + suffix, "X" + suffix})) continue;
    sources.push_back(source_of_named(file, arrays, suffix, feeders, settings));
    sources.back().part = part;
  }
  if (sources.empty()) sources.push_back(source_of_named(file, arrays, "", feeders, settings));
  return sources;
}

}  // namespace dunnock::data
