#include "files/events/readers.hpp"

#include "files/events/refusals.hpp"
#include "files/formats/folder_search.hpp"

namespace gsyn {
namespace {

using CameraReader = void (*)(const InputFile&, const EventVisitor&);

CameraReader camera_reader_of(const std::string& ending) {
  if (ending == ".bin") return read_nmnist_events;
  if (ending == ".dat") return read_dat_events;
  if (ending == ".raw") return read_raw_events;
  const bool is_aedat = ending == ".aedat" || ending == ".aedat2" || ending == ".aedat3" || ending == ".aedat4";
  return is_aedat ? read_aedat_events : nullptr;
}

}  // namespace

bool is_named_as_recording(const std::filesystem::path& path) {
  const std::string ending = extension_of(path);
  return ending == ".npy" || ending == ".npz" || camera_reader_of(ending) != nullptr;
}

void read_events(const std::filesystem::path& path, const EventVisitor& visit, const ArrayLayout& layout) {
  const InputFile file(path);
  const std::string ending = extension_of(path);
  if (ending == ".npy") return read_npy_events(file, visit, layout);
  if (!layout.columns.empty()) refuse_file(file, "is no plain .npy array; remove the key columns");
  if (ending == ".npz") return read_npz_events(file, visit, layout);
  const CameraReader read = camera_reader_of(ending);
  if (read == nullptr) refuse_file(file, std::string("does not end in ") + recording_endings);
  if (layout.microseconds.value_or(1) != 1)
    refuse_file(file, "has its times in microseconds; remove the key time_unit");
  read(file, visit);
}

}  // namespace gsyn
