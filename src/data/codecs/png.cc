#include <png.h>

#include "core/error.h"
#include "data/codecs/codecs.h"

namespace dunnock::data {
namespace {

/// libpng reports a failure by a long jump, so what needs destroying lives here.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : unread_(bytes),
        codec_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail,
                                      [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(codec_)) {}
  PngReader(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&codec_, &info_, nullptr); }

  Decoded read() {
    if (setjmp(png_jmpbuf(codec_)) != 0) refuse("is a damaged PNG image: {}", message_);
    png_set_read_fn(codec_, this, take);
    png_read_info(codec_, info_);
    read_pixels();
    png_read_end(codec_, info_);
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(codec_, info_, &size, &exif) != 0) decoded_.exif.assign(exif, exif + size);
    return std::move(decoded_);
  }

 private:
  static void fail(png_structp codec, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(codec))->message_ = message;
    png_longjmp(codec, 1);
  }

  static void take(png_structp codec, png_bytep to, size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(codec))->unread_;
    if (count > unread.size()) png_error(codec, "it is cut short");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(to), count));
  }

  void read_pixels() {
    png_set_expand(codec_);
    png_set_strip_16(codec_);
    png_set_strip_alpha(codec_);
    const int passes = png_set_interlace_handling(codec_);
    png_read_update_info(codec_, info_);
    Image& image = decoded_.image;
    image = Image(png_get_image_width(codec_, info_), png_get_image_height(codec_, info_),
                  png_get_channels(codec_, info_));
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < image.height; ++y) png_read_row(codec_, image.row(y), nullptr);
    }
  }

  std::string_view unread_;
  std::string message_;
  png_structp codec_;
  png_infop info_;
  Decoded decoded_;
};

}  // namespace

Decoded decode_png(std::string_view bytes) { return PngReader(bytes).read(); }

}  // namespace dunnock::data
