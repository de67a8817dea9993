// libpng's simplified interface would convert gamma, so this uses the classic one, which reports errors by longjmp.

#include <png.h>

#include <bit>
#include <csetjmp>
#include <cstring>

#include "core/error.hpp"
#include "files/images/image.hpp"

namespace gsyn {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::span<const std::uint8_t> bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, const char*) {})) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Image decode() {
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) throw InputError("is damaged: " + problem_);  // NOLINT(cert-err52-cpp)
    read_pixels();
    return std::move(image_);
  }

 private:
  // It is jumped out of, so it may own nothing.
  void read_pixels() {
    png_set_read_fn(png_, this, supply);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png_, info_);
    const Index height = png_get_image_height(png_, info_);
    const Index width = png_get_image_width(png_, info_);
    image_.set_size(height, width, 0);
    png_set_expand_16(png_);
    if (std::endian::native == std::endian::little) png_set_swap(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image_.set_size(height, width, png_get_channels(png_, info_));
    for (Index row = 0; row < passes * height; ++row)
      png_read_row(png_, reinterpret_cast<png_bytep>(&image_.values[row % height * width * image_.channels]), nullptr);
  }

  static void supply(png_structp png, png_bytep into, std::size_t count) {
    std::span<const std::uint8_t>& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "it is cut off");
    std::memcpy(into, rest.data(), count);
    rest = rest.subspan(count);
  }

  static void fail(png_structp png, const char* message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->problem_ = message;
    png_longjmp(png, 1);
  }

  std::span<const std::uint8_t> rest_;
  std::string problem_;
  Image image_;
  png_structp png_;
  png_infop info_ = nullptr;
};

}  // namespace

Image decode_png(std::span<const std::uint8_t> bytes) { return PngDecoder(bytes).decode(); }

}  // namespace gsyn
