#include "files/formats/npz_array.hpp"

#include <fmt/core.h>

#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {

std::vector<std::string> NpzArray::names_in(const InputFile& file) {
  constexpr std::string_view ending = ".npy";
  std::vector<std::string> names;
  for (const std::string& name : ZipMember::names_in(file)) {
    if (name.ends_with(ending)) names.push_back(name.substr(0, name.size() - ending.size()));
  }
  return names;
}

NpzArray::NpzArray(const InputFile& file, const std::string& name)
    : member_(file, name + ".npy"),
      buffer_(std::min(member_.size(), npy_start_bytes), '\0'),
      unread_(member_.size() - std::ssize(buffer_)) {
  member_.read(std::as_writable_bytes(std::span(buffer_)));
  const std::string subject = fmt::format("{}: its array {}", quote(file.path().string()), quote(name));
  header_ = parse_npy_header(buffer_, member_.size(), NpyItems::numbers, subject);
  auto bytes = static_cast<double>(header_.item_bytes);
  for (const Index extent : header_.shape) bytes *= static_cast<double>(extent);
  if (bytes != static_cast<double>(member_.size() - header_.data_offset))
    throw InputError(subject + " has more bytes than its shape needs");
  taken_ = header_.data_offset;
}

const std::uint8_t* NpzArray::take(Index items) {
  constexpr Index read_bytes = Index{1} << 16;
  const Index bytes = items * header_.item_bytes;
  if (taken_ + bytes > std::ssize(buffer_)) {
    buffer_.erase(0, std::exchange(taken_, 0));
    const Index kept = std::ssize(buffer_);
    const Index more = std::max(bytes - kept, std::min(read_bytes, unread_));
    buffer_.resize(kept + more);
    member_.read(std::as_writable_bytes(std::span(buffer_).subspan(kept)));
    unread_ -= more;
  }
  return reinterpret_cast<const std::uint8_t*>(buffer_.data()) + std::exchange(taken_, taken_ + bytes);
}

}  // namespace gsyn
