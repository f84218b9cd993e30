#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/tensor.h"

namespace dunnock {

enum class Resize : uint8_t {
  /// Scales the short side and takes the centre.
  kCrop,
  /// Scales each side to the input's, whatever the aspect.
  kSquash,
  /// Takes the centre, and enlarges only an image that is too small.
  kNone,
};

enum class ChannelOrder : uint8_t { kFirst, kLast };

/// What the bytes of a .bin file are: little-endian elements, or codes for scale * (code - zero).
struct RawFormat {
  DType dtype = DType::kFloat32;
  std::optional<float> scale;
  int32_t zero_point = 0;

  bool operator==(const RawFormat&) const = default;
};

/// How a sample becomes a model's input, and what the model's outputs are called. An empty field
/// has not been said: it has a documented default, or samples that depend on it are refused.
struct Preprocessing {
  /// Values become (value - mean) / std. One number, or one a channel. Pixels are 0..255.
  std::vector<float> mean;
  std::vector<float> std;
  /// Set in a model whose mean and std were given for pixels. They then leave alone an array of
  /// floats, which is taken as an input that is ready.
  bool only_for_pixels = false;

  std::optional<Resize> resize;
  /// The short side before a crop.
  std::optional<int> resize_to;
  std::optional<bool> bgr;
  /// Needed only where the input's shape leaves it open, as [1,3,3,3] does.
  std::optional<ChannelOrder> layout;

  std::optional<RawFormat> raw;
  /// Rows from one window of a recording to the next. By default, the window's length.
  std::optional<int> hop;
  /// In hertz. WAV files of another rate are refused.
  std::optional<int> sample_rate;
  /// The CSV columns to read, by name or by position from 1.
  std::vector<std::string> columns;
  /// The CSV column that holds each row's class, by name or by position from 1.
  std::optional<std::string> label_column;

  /// The names of the model's outputs, in order.
  std::vector<std::string> classes;

  /// Sets one field from text, by the name and syntax of its command-line flag: ("mean", "1,2,3"),
  /// ("resize-to", "146"), ("raw", "int8:0.5:83"). Throws Error for text that does not parse.
  void set(std::string_view name, std::string_view text);

  /// These settings, with what they leave unsaid taken from `stored`.
  Preprocessing over(const Preprocessing& stored) const;

  /// A model's metadata holds each field that is said under "dunnock.NAME". Other keys are ignored
  /// by from_metadata and kept by store_in.
  static Preprocessing from_metadata(const std::map<std::string, std::string>& metadata);
  void store_in(std::map<std::string, std::string>& metadata) const;

  bool operator==(const Preprocessing&) const = default;
};

/// The flags that would say the same, without the classes: "--mean 128 --std 127.5".
std::string to_string(const Preprocessing& preprocessing);

}  // namespace dunnock
