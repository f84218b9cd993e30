#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/feeder.h"
#include "data/labels.h"
#include "data/listing.h"
#include "data/spool.h"

namespace dunnock::data {

/// The samples that one file, or one part of a file, holds for a model.
struct Source {
  std::string name;
  Part part = Part::kUnsplit;
  int64_t count = 1;
  /// None, one for all the samples, or one for each.
  Labels labels;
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
  /// One window of a recording that starts at the element `start`, in the input's shape.
  Tensor read(const Array& rows, int64_t index, int64_t start = 0) const;
  /// A window of [length, width] in the input's shape.
  Tensor arranged(Tensor window) const;

  Shape shape;
  int64_t width;
  int64_t length;
  int64_t hop;
  /// Whether the input has each column's values together, as [1, columns, length].
  bool is_channels_first;
};

/// The numbers of all of a data set's tables, which are parsed once.
struct TableNumbers {
  /// Must come after the last table is opened, and before the first sample is read.
  void finish() { all = Array::from_raw(spool.finish(), DType::kFloat32); }

  Spool spool;
  Array all;
};

/// Looks into a file only as far as it must to count the samples. If `settings` has no columns or
/// no sample rate, the file fills them in, so that later files are held to the same.
std::vector<Source> sources_of(const File& file, std::span<Feeder> feeders, Preprocessing& settings,
                               TableNumbers& numbers);

/// For sources_of(), by the file's kind.
std::vector<Source> sources_of_arrays(const File& file, std::span<Feeder> feeders,
                                      const Preprocessing& settings);
std::vector<Source> sources_of_table(const File& file, const Feeder& feeder,
                                     Preprocessing& settings, TableNumbers& numbers);
Source source_of_sound(const File& file, const Feeder& feeder, Preprocessing& settings);

}  // namespace dunnock::data
