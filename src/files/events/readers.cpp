#include "files/events/readers.hpp"

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/folder_search.hpp"

namespace gsyn {
namespace {

using EventReader = void (*)(const InputFile&, const EventVisitor&);

EventReader reader_of(const std::filesystem::path& path) {
  const std::string extension = extension_of(path);
  if (extension == ".npy") return read_npy_events;
  if (extension == ".bin") return read_nmnist_events;
  return extension == ".aedat" ? read_aedat_events : nullptr;
}

}  // namespace

bool is_named_as_recording(const std::filesystem::path& path) { return reader_of(path) != nullptr; }

void read_events(const std::filesystem::path& path, const EventVisitor& visit) {
  const EventReader read = reader_of(path);
  if (read == nullptr) throw InputError(quote(path.string()) + " does not end in " + recording_endings);
  read(InputFile(path), visit);
}

}  // namespace gsyn
