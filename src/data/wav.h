#pragma once

#include <cstdint>

#include "core/blob.h"
#include "dunnock/tensor.h"

namespace dunnock::data {

/// The sound of an uncompressed WAV file, read in place.
class Wav {
 public:
  explicit Wav(const Blob& file);

  int rate() const { return rate_; }
  int channels() const { return channels_; }
  int64_t frames() const { return std::ssize(samples_.bytes) / (int64_t{channels_} * size_); }

  /// float32[count, channels], where full scale is -1..1.
  Tensor read(int64_t first_frame, int64_t count) const;

 private:
  void parse_format(std::string_view chunk);
  float value_of(std::string_view sample) const;

  int rate_ = 0;
  int channels_ = 0;
  /// The bytes of one channel's value.
  int size_ = 0;
  bool is_float_ = false;
  Blob samples_;
};

}  // namespace dunnock::data
