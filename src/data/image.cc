#include "data/image.h"

#include <libexif/exif-data.h>

#include <memory>

#include "core/error.h"
#include "data/codecs/codecs.h"

namespace dunnock::data {
namespace {

/// 1 for upright, and up to 8.
int exif_orientation(const std::string& tiff) {
  if (tiff.empty()) return 1;
  const std::string block = std::string(kExifSignature) + tiff;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(block.data()), block.size()),
      exif_data_unref);
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

Image upright(Image stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool swaps_axes = orientation >= 5;
  const bool mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image = swaps_axes ? Image(stored.height, stored.width, stored.channels)
                           : Image(stored.width, stored.height, stored.channels);
  for (int64_t y = 0; y < stored.height; ++y) {
    const uint8_t* row = stored.row(mirrors_y ? stored.height - 1 - y : y);
    for (int64_t x = 0; x < stored.width; ++x) {
      const uint8_t* from = row + (mirrors_x ? stored.width - 1 - x : x) * image.channels;
      uint8_t* to = image.row(swaps_axes ? x : y) + (swaps_axes ? y : x) * image.channels;
      for (int channel = 0; channel < image.channels; ++channel) to[channel] = from[channel];
    }
  }
  return image;
}

}  // namespace

Image::Image(int64_t width, int64_t height, int channels)
    : width(width), height(height), channels(channels) {
  if (width < 1 || height < 1 || width > kMaxPixels / height) {
    refuse("an image of {}x{} pixels is outside the limits of 1 to {}", width, height, kMaxPixels);
  }
  pixels.resize(width * height * channels);
}

Image decode_image(std::string_view bytes) {
  Decoded decoded = bytes.starts_with("\xff\xd8")  ? decode_jpeg(bytes)
                    : bytes.starts_with("\x89PNG") ? decode_png(bytes)
                                                   : decode_bitmap(bytes);
  return upright(std::move(decoded.image), exif_orientation(decoded.exif));
}

Image to_gray(const Image& image) {
  if (image.channels == 1) return image;
  Image gray(image.width, image.height, 1);
  const uint8_t* rgb = image.pixels.data();
  for (uint8_t& pixel : gray.pixels) {
    pixel = (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16;
    rgb += 3;
  }
  return gray;
}

}  // namespace dunnock::data
