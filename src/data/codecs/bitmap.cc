#include <stb/stb_image.h>

#include <algorithm>
#include <memory>

#include "core/error.h"
#include "data/codecs/codecs.h"

namespace dunnock::data {
namespace {

/// Feeds stb_image, which would take the missing part of a file for zeros, and notes if it does.
struct BitmapStream {
  std::string_view unread;
  bool is_cut_short = false;

  static int read(void* self, char* to, int count) {
    // stb_image reads ahead by this much, and asks for more only if it needs it all.
    constexpr int kReadAhead = 128;
    auto& stream = *static_cast<BitmapStream*>(self);
    const auto copied = static_cast<int>(stream.unread.copy(to, count));
    stream.is_cut_short |= copied < count && (copied == 0 || count != kReadAhead);
    skip(self, copied);
    return copied;
  }
  static void skip(void* self, int count) {
    std::string_view& unread = static_cast<BitmapStream*>(self)->unread;
    unread.remove_prefix(std::min<size_t>(count, unread.size()));
  }
  static int at_end(void* self) { return static_cast<BitmapStream*>(self)->unread.empty() ? 1 : 0; }
};

}  // namespace

Decoded decode_bitmap(std::string_view bytes) {
  const bool is_pnm = bytes.starts_with("P5") || bytes.starts_with("P6");
  if (!is_pnm && !bytes.starts_with("BM") && !bytes.starts_with("GIF8")) {
    refuse("is not a JPEG, PNG, BMP, GIF or binary PNM image; convert it to one of those");
  }
  const stbi_io_callbacks calls = {BitmapStream::read, BitmapStream::skip, BitmapStream::at_end};
  const auto refuse_damaged = [](const char* why) { refuse("cannot be decoded: {}", why); };
  int width = 0;
  int height = 0;
  int channels = 0;
  BitmapStream stream{bytes};
  if (stbi_info_from_callbacks(&calls, &stream, &width, &height, &channels) == 0) {
    refuse_damaged("it is damaged, or a run-length BMP");
  }
  stream = {bytes};
  if (stbi_is_16_bit_from_callbacks(&calls, &stream) != 0) refuse_damaged("16-bit PNM is not read");

  // Only a GIF is compressed, and a pixel of the others takes at least a bit.
  if (!bytes.starts_with("GIF8") && width * std::abs(int64_t{height}) > 8 * std::ssize(bytes))
    refuse_damaged("it is cut short");

  // A BMP stored from the top down states a negative height.
  Image image(width, std::abs(int64_t{height}), channels < 3 ? 1 : 3);
  stream = {bytes};
  const std::unique_ptr<uint8_t, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&calls, &stream, &width, &height, &channels, image.channels),
      stbi_image_free);
  if (pixels == nullptr)
    refuse_damaged(stbi_failure_reason() != nullptr ? stbi_failure_reason() : "it is damaged");
  if (stream.is_cut_short || width != image.width || height != image.height) {
    refuse_damaged("it is cut short");
  }
  std::copy_n(pixels.get(), image.pixels.size(), image.pixels.begin());
  return {std::move(image)};
}

}  // namespace dunnock::data
