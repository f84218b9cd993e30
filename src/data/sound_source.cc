#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/text.h"
#include "data/source.h"
#include "data/wav.h"

namespace dunnock::data {
namespace {

Tensor mixed_to_mono(const Tensor& frames) {
  const int64_t channels = frames.shape()[1];
  Tensor mono(DType::kFloat32, {frames.shape()[0], 1});
  const float* frame = frames.values<float>().data();
  for (float& value : mono.values<float>()) {
    value = std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels);
    frame += channels;
  }
  return mono;
}

Tensor as_int16(const Tensor& sound) {
  Tensor codes(DType::kInt16, sound.shape());
  for (int64_t i = 0; i < sound.size(); ++i) codes.set(i, std::nearbyint(sound.get(i) * 0x1p15));
  return codes;
}

/// A flat input may as well take features of the sound, unless its length or the user says not.
Windows windows_of_sound(const Wav& wav, const Feeder& feeder, Preprocessing settings) {
  const TensorInfo& input = feeder.input();
  const int64_t size = element_count(input.shape);
  const bool is_flat = squeezed(input.shape).size() < 2;
  if (is_flat && !settings.hop && (settings.sample_rate || wav.frames() == size)) {
    settings.hop = static_cast<int>(size);
  }
  const int64_t width = is_flat ? 1 : wav.channels();
  if (!Windows::fit(feeder, width, settings)) {
    refuse(
        "its {} of {} do not fit {}. {}If the model takes features, such as a spectrogram, give "
        "those as .npy",
        counted(wav.frames(), "frame"), counted(wav.channels(), "channel"), feeder.description(),
        is_flat ? "If that is a window of sound, give its --sample-rate. " : "");
  }
  return {feeder, width, settings};
}

}  // namespace

Source source_of_sound(const File& file, const Feeder& feeder, Preprocessing& settings) {
  const Wav wav(file.load());
  const Windows windows = windows_of_sound(wav, feeder, settings);
  if (settings.sample_rate.value_or(wav.rate()) != wav.rate()) {
    refuse("is sampled at {} Hz, but the model or the files before it at {}; resample it",
           wav.rate(), *settings.sample_rate);
  }
  settings.sample_rate = wav.rate();
  const bool takes_int16 = feeder.input().dtype == DType::kInt16 && feeder.input().scale == 0;
  feeder.check_values(takes_int16 ? DType::kInt16 : DType::kFloat32);

  Source source = Source::of(file);
  source.count = windows.count(wav.frames());
  source.is_recording = true;
  source.read = [file, windows, takes_int16, &feeder](int64_t index) {
    Tensor sound = Wav(file.load()).read(index * windows.hop, windows.length);
    if (sound.shape()[1] != windows.width) sound = mixed_to_mono(sound);
    if (takes_int16) sound = as_int16(sound);
    return std::vector{feeder.from_values(windows.arranged(std::move(sound)))};
  };
  return source;
}

}  // namespace dunnock::data
