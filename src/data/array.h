#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "core/blob.h"
#include "dunnock/tensor.h"

namespace dunnock::data {

/// An array as NumPy stores it, which may be larger than a Tensor and is read a part at a time.
struct Array {
  /// NumPy's letter: b, i, u, f, or S and U for text.
  char kind = 'f';
  int64_t item_size = 4;
  bool is_big_endian = false;
  bool is_column_major = false;
  Shape shape;
  Blob elements;

  static Array from_npy(const Blob& file);
  static Array from_tensor(Tensor tensor);
  /// A row of little-endian elements.
  static Array from_raw(Blob file, DType dtype);

  int64_t size() const { return std::ssize(elements.bytes) / item_size; }
  bool is_text() const { return kind == 'S' || kind == 'U'; }
  /// The nearest type that a Tensor has.
  DType dtype() const;

  /// The elements from `first` on, in row-major order, as a tensor of the shape `part`.
  Tensor read(int64_t first, const Shape& part) const;
  /// One element of an array of text, as UTF-8.
  std::string text(int64_t index) const;
};

std::map<std::string, Array> arrays_of_npz(const Blob& file);

}  // namespace dunnock::data
