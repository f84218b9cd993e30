#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/feeder.h"
#include "data/listing.h"

namespace dunnock::data {

/// The samples that one file, or one part of a file, holds for a model.
struct Source {
  std::string name;
  Part part = Part::kUnsplit;
  int64_t count = 1;
  /// None, one for all the samples, or one for each.
  std::vector<std::string> labels;
  /// Windows of one recording, which a hold-out must not part.
  bool is_recording = false;
  bool has_pixels = false;
  /// Set for an image file.
  std::optional<size_t> width_axis;
  /// The numbers that an array holds for a sample. May be empty.
  std::function<Tensor(int64_t)> read_targets;
  /// One tensor for each feeder. It refers to the feeders, and any thread may call it.
  std::function<std::vector<Tensor>(int64_t)> read;

  /// One sample, with the file's name, split and class.
  static Source of(const File& file);
};

/// How the rows of a recording fill an input.
struct Windows {
  /// Refuses rows of a width that the input cannot take.
  Windows(const Feeder& feeder, int64_t width, const Preprocessing& settings);

  /// Whether rows of this width could fill the input at all.
  static bool fit(const Feeder& feeder, int64_t width, const Preprocessing& settings);

  int64_t count(int64_t rows) const { return rows < length ? 0 : (rows - length) / hop + 1; }
  /// The values of one window of a recording that starts at `first_row`, in the input's shape.
  Tensor read(const Array& rows, int64_t index, int64_t first_row = 0) const;

  Shape shape;
  int64_t width;
  int64_t length;
  int64_t hop;
  /// Whether the input has each column's values together, as [1, columns, length].
  bool is_channels_first;
};

/// Looks into a file only as far as it must to count the samples. If `settings` names no columns, a
/// CSV header fills them in, so that later files are read by the same names.
std::vector<Source> sources_of(const File& file, std::span<Feeder> feeders,
                               Preprocessing& settings);

/// For sources_of(), by the file's kind.
std::vector<Source> sources_of_arrays(const File& file, std::span<Feeder> feeders,
                                      const Preprocessing& settings);
std::vector<Source> sources_of_table(const File& file, const Feeder& feeder,
                                     Preprocessing& settings);

}  // namespace dunnock::data
