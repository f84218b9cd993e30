#include "data/wav.h"

#include <bit>
#include <cstring>

#include "core/error.h"

namespace dunnock::data {
namespace {

constexpr uint64_t kWavIntegers = 1;
constexpr uint64_t kWavFloats = 3;
/// The real format follows the usual fields.
constexpr uint64_t kWavExtensible = 0xfffe;
/// What a program that writes to a pipe puts for a size that it does not know yet is at least this.
constexpr uint64_t kWavUnknownSize = 0x7fff0000;

uint64_t wav_field(std::string_view bytes, size_t at, size_t size) {
  if (at + size > bytes.size()) refuse("is cut short inside its WAV header");
  uint64_t field = 0;
  std::memcpy(&field, &bytes[at], size);
  return field;
}

}  // namespace

Wav::Wav(const Blob& file) {
  const std::string_view bytes = file.bytes;
  if (!bytes.starts_with("RIFF") || bytes.size() < 12 || bytes.substr(8, 4) != "WAVE") {
    refuse("is not a WAV file");
  }
  for (size_t at = 12;;) {
    const uint64_t size = wav_field(bytes, at + 4, 4);
    const std::string_view name = bytes.substr(at, 4);
    const Blob chunk = file.part(at + 8, size);
    if (name == "fmt ") parse_format(chunk.bytes);
    at += 8 + size + size % 2;
    if (name != "data") continue;
    if (channels_ == 0) refuse("is damaged: its sound comes before its format");
    if (chunk.bytes.size() < size && size < kWavUnknownSize) {
      refuse("is cut short: it has {} of {} bytes of sound", chunk.bytes.size(), size);
    }
    samples_ = chunk;
    return;
  }
}

void Wav::parse_format(std::string_view chunk) {
  uint64_t format = wav_field(chunk, 0, 2);
  if (format == kWavExtensible) format = wav_field(chunk, 24, 2);
  channels_ = static_cast<int>(wav_field(chunk, 2, 2));
  rate_ = static_cast<int>(wav_field(chunk, 4, 4));
  if (channels_ == 0 || rate_ <= 0) refuse("is damaged: it has no channels or no rate");
  size_ = static_cast<int>(wav_field(chunk, 12, 2)) / channels_;
  is_float_ = format == kWavFloats;
  const bool is_known =
      is_float_ ? size_ == 4 || size_ == 8 : format == kWavIntegers && size_ >= 1 && size_ <= 4;
  if (!is_known) refuse("holds compressed sound (WAV format {}); save it as PCM", format);
}

float Wav::value_of(std::string_view sample) const {
  const uint64_t word = wav_field(sample, 0, size_);
  if (is_float_ && size_ == 8) return static_cast<float>(std::bit_cast<double>(word));
  if (is_float_) return std::bit_cast<float>(static_cast<uint32_t>(word));
  // Only single bytes are unsigned.
  const uint64_t signed_word = size_ == 1 ? word ^ 0x80 : word;
  return static_cast<float>(static_cast<int32_t>(signed_word << (32 - 8 * size_))) * 0x1p-31F;
}

Tensor Wav::read(int64_t first_frame, int64_t count) const {
  if (first_frame + count > frames()) refuse("has changed since it was opened");
  Tensor values(DType::kFloat32, {count, channels_});
  const std::string_view part =
      samples_.bytes.substr(first_frame * channels_ * size_, values.size() * size_);
  size_t at = 0;
  for (float& value : values.values<float>()) value = value_of(part.substr(at++ * size_));
  samples_.mark_read(part);
  return values;
}

}  // namespace dunnock::data
