#include "interfaces/embed/array_files.hpp"

#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "core/text.hpp"
#include "files/formats/npy_header.hpp"
#include "results/output/draft_file.hpp"
#include "runtime/checkpoint/checksum.hpp"

namespace gsyn::embed {
namespace {

namespace fs = std::filesystem;

Bytes as_npy(const HeldArray& array) {
  const auto text = std::make_shared<std::string>(format_npy_header(array.shape, "f4"));
  const std::vector<float> values = array.make();
  text->append(reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes());
  return {{text, text->data()}, text->size()};
}

bool holds(const fs::path& path, std::span<const std::byte> bytes) {
  const InputFile file(path);
  if (file.size() != std::ssize(bytes)) return false;
  std::vector<std::byte> piece(std::size_t{1} << 20);
  for (std::size_t first = 0; first < bytes.size(); first += piece.size()) {
    piece.resize(std::min(piece.size(), bytes.size() - first));
    file.read_at(static_cast<Index>(first), piece);
    if (std::memcmp(piece.data(), &bytes[first], piece.size()) != 0) return false;
  }
  return true;
}

// Named by its contents, it replaces nothing else.
fs::path save(const fs::path& folder, std::span<const std::byte> bytes) {
  fs::create_directories(folder);
  for (unsigned long number = checksum(bytes);; ++number) {
    fs::path path = folder / fmt::format("{:08x}.npy", number);
    if (fs::exists(path) && !holds(path, bytes)) continue;
    if (fs::exists(path)) return path;
    DraftFile file(path);
    file.append(bytes);
    file.commit();
    return path;
  }
}

}  // namespace

ArrayFiles::ArrayFiles(std::map<std::string, Bytes> arrays, std::optional<fs::path> output, bool takes_held)
    : arrays_(std::move(arrays)), output_(std::move(output)), takes_held_(takes_held) {
  for (const auto& [name, contents] : arrays_) {
    if (!name.ends_with(".npy"))
      throw InputError("arrays: found " + quote(name) + ", expected a name that ends in .npy");
    if (!contents.data) throw InputError("arrays: " + quote(name) + " has no data");
  }
}

void ArrayFiles::place_in(Value& params) {
  if (takes_held_ && params.array) {
    params.text = add(params.text, as_npy(*std::exchange(params.array, nullptr))).string();
  } else if (const auto found = arrays_.find(params.text); found != arrays_.end()) {
    params.text = add(found->first, found->second).string();
  }
  for (Value& item : params.items) place_in(item);
  for (Entry& entry : params.entries) place_in(entry.value);
}

fs::path ArrayFiles::add(const std::string& name, const Bytes& contents) {
  const std::span bytes(static_cast<const std::byte*>(contents.data.get()), contents.size);
  if (output_) return save(*output_ / "arrays", bytes);
  const auto read = [bytes, owner = contents.data](Index offset, std::span<std::byte> into) {
    std::ranges::copy(bytes.subspan(offset, into.size()), into.begin());
  };
  return files_.emplace_back(name, MemoryFile::Contents{std::ssize(bytes), read}).path();
}

}  // namespace gsyn::embed
