#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
// It needs <cstdio> first.
#include <jpeglib.h>
// And this needs that.
#include <jerror.h>

#include "core/error.hpp"
#include "files/images/image.hpp"
#include "files/images/orientation.hpp"

namespace gsyn {
namespace {

constexpr int exif_marker = JPEG_APP0 + 1;

// libjpeg's error handler must not return, so it leaves by longjmp.
class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = warn;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  Image decode(std::span<const std::uint8_t> bytes) {
    if (setjmp(escape_) != 0)
      throw InputError(std::string("is damaged: ") + problem_.data());  // NOLINT(cert-err52-cpp)
    read_pixels(bytes);
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      if (const int orientation = exif_orientation({marker->data, marker->data_length}); orientation > 1)
        return upright(image_, orientation);
    }
    return std::move(image_);
  }

 private:
  // It is jumped out of, so it may own nothing.
  void read_pixels(std::span<const std::uint8_t> bytes) {
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, bytes.data(), bytes.size());
    jpeg_save_markers(&jpeg_, exif_marker, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
    const bool inks = jpeg_.out_color_space == JCS_CMYK;
    if (!inks && jpeg_.out_color_space != JCS_GRAYSCALE) jpeg_.out_color_space = JCS_RGB;
    image_.set_size(jpeg_.image_height, jpeg_.image_width, jpeg_.out_color_space == JCS_GRAYSCALE ? 1 : 3);
    jpeg_start_decompress(&jpeg_);
    row_.resize(image_.width * jpeg_.output_components);
    for (std::uint16_t* out = image_.values.data(); jpeg_.output_scanline < jpeg_.output_height;) {
      JSAMPROW row = row_.data();
      jpeg_read_scanlines(&jpeg_, &row, 1);
      for (Index x = 0; x < image_.width; ++x, row += jpeg_.output_components) {
        // Inks are stored inverted, so that 255 is none.
        const int light = inks ? row[3] : 255;
        for (Index c = 0; c < image_.channels; ++c) *out++ = static_cast<std::uint16_t>(row[c] * light * 257 / 255);
      }
    }
  }

  static void fail(j_common_ptr jpeg) {
    auto* decoder = static_cast<JpegDecoder*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, decoder->problem_.data());
    std::longjmp(decoder->escape_, 1);  // NOLINT(cert-err52-cpp)
  }

  // After most warnings, libjpeg makes up the missing pixels.
  static void warn(j_common_ptr jpeg, int level) {
    constexpr std::array<int, 4> harmless{JWRN_ADOBE_XFORM, JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_NOT_SEQUENTIAL};
    if (level < 0 && std::ranges::count(harmless, jpeg->err->msg_code) == 0) fail(jpeg);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> problem_{};
  std::vector<JSAMPLE> row_;
  Image image_;
};

}  // namespace

Image decode_jpeg(std::span<const std::uint8_t> bytes) { return JpegDecoder().decode(bytes); }

}  // namespace gsyn
