#include "data/array.h"

#include <array>
#include <bit>
#include <cstring>

#include "core/error.h"
#include "core/files.h"
#include "core/shape.h"
#include "core/text.h"
#include "data/archive.h"
#include "data/npz.h"

namespace dunnock {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

char numpy_kind(DType dtype) { return name_of(dtype).front(); }

/// What follows `key` in the header's dictionary, between the next `open` and `close`.
std::string_view header_entry(std::string_view header, std::string_view key, std::string_view open,
                              std::string_view close) {
  const size_t start = header.find_first_of(open, header.find(':', header.find(key)));
  const size_t end = start == header.npos ? start : header.find_first_of(close, start + 1);
  if (end == header.npos) refuse("the .npy header is damaged: it has no {}", key);
  return header.substr(start + 1, end - start - 1);
}

void parse_type(std::string_view header, data::Array& array) {
  if (trimmed(header_entry(header, "descr", ":", ",")).starts_with('[')) {
    refuse("holds records with named fields; save a plain array of numbers");
  }
  const std::string_view type = header_entry(header, "descr", "'\"", "'\"");
  const int64_t size = type.size() < 3 ? 0 : parse_integer(type.substr(2)).value_or(0);
  array.is_big_endian = type.starts_with('>');
  array.kind = type.size() < 2 ? '?' : type[1];
  if (array.kind == 'O') refuse("holds pickled Python objects; save a plain array of numbers");
  const bool is_word = size > 0 && size <= 8 && std::has_single_bit(static_cast<uint64_t>(size));
  const bool is_known = array.is_text()     ? size > 0 && size < (1 << 20)
                        : array.kind == 'b' ? size == 1
                        : array.kind == 'f' ? is_word && size > 1
                                            : is_word && (array.kind == 'i' || array.kind == 'u');
  if (!is_known) refuse("holds NumPy's type '{}'; save floats or integers", type);
  array.item_size = array.kind == 'U' ? 4 * size : size;
}

Shape parse_shape(std::string_view header) {
  Shape shape;
  for (std::string_view part : split_at(header_entry(header, "shape", "(", ")"), ',')) {
    part = trimmed(part.substr(0, part.find('L')));  // Python 2 wrote 3L.
    if (part.empty()) continue;
    shape.push_back(parse_integer(part).value_or(-1));
    if (shape.back() < 0) refuse("the .npy header is damaged: '{}' is not a size", part);
  }
  if (shape.size() > kMaxRank) refuse("has {} axes, and the limit is {}", shape.size(), kMaxRank);
  return shape;
}

uint64_t load_word(std::string_view bytes, bool is_big_endian) {
  uint64_t word = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    word = word << 8 | static_cast<uint8_t>(bytes[is_big_endian ? i : bytes.size() - 1 - i]);
  }
  return word;
}

/// The bytes of the element with a row-major index.
std::string_view stored_element(const data::Array& array, int64_t index) {
  int64_t position = index;
  if (array.is_column_major) {
    position = 0;
    for (size_t axis = array.shape.size(); axis-- > 0; index /= array.shape[axis]) {
      position = position * array.shape[axis] + index % array.shape[axis];
    }
  }
  return array.elements.bytes.substr(position * array.item_size, array.item_size);
}

void append_utf8(uint32_t point, std::string& text) {
  const int trailing = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  constexpr std::array<uint32_t, 4> kLeads = {0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLeads[trailing] | point >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (point >> 6 * i & 0x3f));
}

}  // namespace

namespace data {

Array Array::from_npy(const Blob& file) {
  const std::string_view bytes = file.bytes;
  if (!bytes.starts_with(kNpyMagic) || bytes.size() < 12) refuse("is not a NumPy .npy file");
  const size_t header_start = bytes[6] == 1 ? 10 : 12;
  const size_t header_size = load_word(bytes.substr(8, header_start - 8), false);
  if (header_size > bytes.size() - header_start) refuse("ends inside its .npy header");
  const std::string_view header = bytes.substr(header_start, header_size);

  Array array;
  parse_type(header, array);
  array.is_column_major = trimmed(header_entry(header, "fortran_order", ":", ",}")) == "True";
  array.shape = parse_shape(header);
  array.elements = file.part(header_start + header_size);

  // Empty axes count as 1 in the bound, so that no product of sizes can overflow later.
  double bound = array.item_size;
  for (const int64_t size : array.shape) bound *= std::max<double>(size, 1);
  const bool is_empty = std::ranges::count(array.shape, 0) > 0;
  if (bound > 0x1p52 || (is_empty ? 0 : bound) != array.elements.bytes.size()) {
    refuse("is damaged or cut short: its {} bytes of elements do not fit the shape {}",
           array.elements.bytes.size(), to_string(array.shape));
  }
  return array;
}

Array Array::from_tensor(Tensor tensor) {
  const auto owner = std::make_shared<const Tensor>(std::move(tensor));
  Array array = from_raw({as_chars(owner->bytes()), owner}, owner->dtype());
  array.shape = owner->shape();
  return array;
}

Array Array::from_raw(Blob file, DType dtype) {
  const auto item_size = static_cast<int64_t>(size_of(dtype));
  const int64_t bytes = std::ssize(file.bytes);
  if (bytes % item_size != 0) refuse("its {} bytes are not whole {} values", bytes, name_of(dtype));
  return {.kind = numpy_kind(dtype),
          .item_size = item_size,
          .shape = {bytes / item_size},
          .elements = std::move(file)};
}

DType Array::dtype() const {
  if (is_text()) refuse("holds text, where numbers are needed");
  if (kind == 'b') return DType::kBool;
  if (kind == 'f') return item_size == 2 ? DType::kFloat16 : DType::kFloat32;
  if (item_size == 1) return kind == 'i' ? DType::kInt8 : DType::kUint8;
  const int64_t signed_size = kind == 'u' ? 2 * item_size : item_size;
  return signed_size == 2 ? DType::kInt16 : signed_size == 4 ? DType::kInt32 : DType::kInt64;
}

Tensor Array::read(int64_t first, const Shape& part) const {
  const int64_t count = element_count(part);
  if (first + count > size()) refuse("has changed since it was opened");
  const size_t wanted_size = size_of(dtype());
  const std::string_view stored = elements.bytes.substr(first * item_size, count * item_size);
  elements.mark_read(stored);
  if (wanted_size == item_size && !is_big_endian && !is_column_major) {
    return {dtype(), part, as_bytes(stored)};
  }
  Tensor tensor(dtype(), part);
  for (int64_t i = 0; i < count; ++i) {
    uint64_t word = load_word(stored_element(*this, first + i), is_big_endian);
    if (kind == 'f' && item_size == 8) {
      word = std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(word)));
    }
    std::memcpy(&tensor.bytes()[i * wanted_size], &word, wanted_size);
  }
  return tensor;
}

std::string Array::text(int64_t index) const {
  const std::string_view bytes = stored_element(*this, index);
  elements.mark_read(bytes);
  if (kind == 'S') return std::string(bytes.substr(0, bytes.find('\0')));
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 4) {
    const uint64_t point = load_word(bytes.substr(at, 4), is_big_endian);
    if (point != 0) append_utf8(point, text);
  }
  return text;
}

std::map<std::string, Array> arrays_of_npz(const Blob& file) {
  std::map<std::string, Array> arrays;
  const auto is_npy = [](std::string_view path) { return path.ends_with(".npy"); };
  for (const auto& member : read_archive(file, is_npy)) {
    const std::string name = member.first.substr(0, member.first.size() - 4);
    arrays[name] = within(name, [&] { return Array::from_npy(member.second); });
  }
  return arrays;
}

}  // namespace data

Tensor read_npy(std::string_view bytes) {
  const data::Array array = data::Array::from_npy({bytes});
  return array.read(0, array.shape);
}

std::string write_npy(const Tensor& tensor) {
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{},", size);
  std::string header = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({})}}",
                                   numpy_kind(tensor.dtype()), size_of(tensor.dtype()), sizes);
  // The elements start at a multiple of 64 bytes, after 10 bytes of preamble.
  header.resize(round_up(header.size() + 11, 64) - 11, ' ');
  header += '\n';
  std::string file(kNpyMagic);
  file += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  file += header;
  file += as_chars(tensor.bytes());
  return file;
}

std::map<std::string, Tensor> read_npz(std::string_view bytes) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, array] : data::arrays_of_npz({bytes})) {
    tensors[name] = array.read(0, array.shape);
  }
  return tensors;
}

std::string write_npz(const std::map<std::string, Tensor>& tensors) {
  std::map<std::string, std::string> files;
  for (const auto& [name, tensor] : tensors) files[escaped(name, "%") + ".npy"] = write_npy(tensor);
  return data::write_zip(files);
}

}  // namespace dunnock
