#include <array>
#include <csetjmp>
#include <cstdio>

// These need <cstdio> first, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "core/error.h"
#include "data/codecs/codecs.h"

namespace dunnock::data {
namespace {

/// libjpeg reports a failure by a long jump, so what needs destroying lives here and not in the
/// frames that the jump leaves.
class JpegReader {
 public:
  JpegReader() {
    codec_.err = jpeg_std_error(&errors_);
    codec_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = [](j_common_ptr codec, int level) {
      // libjpeg only warns of lost pixels, and paints them gray. The other warnings are harmless.
      const int code = codec->err->msg_code;
      const bool has_lost_pixels = code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                                   code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC;
      if (level < 0 && has_lost_pixels) fail(codec);
    };
  }
  JpegReader(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&codec_); }

  Decoded read(std::string_view bytes) {
    if (setjmp(failure_) != 0) refuse("is a damaged JPEG image: {}", message_.data());
    jpeg_create_decompress(&codec_);
    jpeg_mem_src(&codec_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    jpeg_save_markers(&codec_, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&codec_, TRUE);
    find_exif();
    read_pixels();
    return std::move(decoded_);
  }

 private:
  static void fail(j_common_ptr codec) {
    auto* reader = static_cast<JpegReader*>(codec->client_data);
    codec->err->format_message(codec, reader->message_.data());
    std::longjmp(reader->failure_, 1);
  }

  void find_exif() {
    for (jpeg_saved_marker_ptr it = codec_.marker_list; it != nullptr; it = it->next) {
      const std::string_view block(reinterpret_cast<const char*>(it->data), it->data_length);
      if (!block.starts_with(kExifSignature)) continue;
      decoded_.exif = block.substr(kExifSignature.size());
      return;
    }
  }

  void read_pixels() {
    Image& image = decoded_.image;
    image = Image(codec_.image_width, codec_.image_height, codec_.num_components == 1 ? 1 : 3);
    const bool is_cmyk = codec_.out_color_space == JCS_CMYK;
    if (is_cmyk) cmyk_row_.resize(4 * image.width);
    if (!is_cmyk && image.channels == 3) codec_.out_color_space = JCS_RGB;
    jpeg_start_decompress(&codec_);
    for (int64_t y = 0; y < image.height; ++y) {
      uint8_t* row = is_cmyk ? cmyk_row_.data() : image.row(y);
      jpeg_read_scanlines(&codec_, &row, 1);
      // JPEG stores inks inverted: 255 is none.
      for (int64_t i = 0; is_cmyk && i < image.row_bytes(); ++i) {
        image.row(y)[i] = (row[i / 3 * 4 + i % 3] * row[i / 3 * 4 + 3] + 127) / 255;
      }
    }
  }

  jpeg_decompress_struct codec_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf failure_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  std::vector<uint8_t> cmyk_row_;
  Decoded decoded_;
};

}  // namespace

Decoded decode_jpeg(std::string_view bytes) { return JpegReader().read(bytes); }

}  // namespace dunnock::data
