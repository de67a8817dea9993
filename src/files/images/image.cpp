#include "files/images/image.hpp"

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/file.hpp"

namespace gsyn {

void Image::set_size(Index new_height, Index new_width, Index new_channels) {
  if (new_height * new_width > most_pixels)
    throw InputError(
        fmt::format("has {} by {} pixels, expected at most {} in all", new_width, new_height, most_pixels));
  height = new_height;
  width = new_width;
  channels = new_channels;
  values.resize(height * width * channels);
}

Image read_image(const DataFiles& files, std::size_t i) {
  const std::filesystem::path& path = files.paths()[i];
  constexpr Index largest_file = Index{2} << 30;
  const InputFile file(path);
  if (file.size() > largest_file) throw InputError(quote(path.string()) + " is larger than 2 GiB");
  std::vector<std::uint8_t> bytes(file.size());
  file.read_at(0, std::as_writable_bytes(std::span(bytes)));
  files.require_unchanged(i);
  if (bytes.empty()) throw InputError(quote(path.string()) + " is empty, expected a PNG or JPEG image");
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  try {
    if (start.starts_with("\x89PNG")) return decode_png(bytes);
    if (start.starts_with("\xFF\xD8")) return decode_jpeg(bytes);
    throw InputError("is neither a PNG nor a JPEG image");
  } catch (const InputError& error) {
    throw InputError(quote(path.string()) + " " + error.what());
  }
}

}  // namespace gsyn
