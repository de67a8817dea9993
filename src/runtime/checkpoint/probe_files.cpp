#include "runtime/checkpoint/probe_files.hpp"

#include <zlib.h>

#include "core/text.hpp"

namespace gsyn {
namespace {

// The disk is nearly full when there is a backlog, and spikes shrink to a fraction.
std::string compressed(std::string_view bytes) {
  uLongf length = compressBound(bytes.size());
  std::string packed(length, '\0');
  if (compress2(reinterpret_cast<Bytef*>(packed.data()), &length, reinterpret_cast<const Bytef*>(bytes.data()),
                bytes.size(), Z_BEST_SPEED) != Z_OK)
    throw std::bad_alloc();
  packed.resize(length);
  return packed;
}

std::string expanded(std::string_view packed, uLongf length, const std::string& name) {
  std::string bytes(length, '\0');
  if (uncompress(reinterpret_cast<Bytef*>(bytes.data()), &length, reinterpret_cast<const Bytef*>(packed.data()),
                 packed.size()) != Z_OK)
    throw InputError("--resume: cannot read what the checkpoint holds of " + quote(name));
  return bytes;
}

}  // namespace

bool sync_probe_files(const OutputFolder& folder) {
  bool are_whole = true;
  for (const auto& [name, backlog] : folder.backlogs()) {
    try {
      sync_to_disk(folder.path() / name);
    } catch (const std::system_error&) {
      // A network's file system may tell of a full disk only now.
      if (!backlog->failure) backlog->failure = std::current_exception();
      backlog->is_whole = false;
    }
    are_whole = are_whole && backlog->is_whole;
  }
  return are_whole;
}

void save_probe_files(Hdf5File& checkpoint, const OutputFolder& folder) {
  for (const auto& [name, backlog] : folder.backlogs()) {
    checkpoint.add_number("files/" + name, static_cast<Index>(std::filesystem::file_size(folder.path() / name)));
    if (backlog->writes.empty()) continue;
    checkpoint.add_number("backlogs/" + name + "/length", std::ssize(backlog->writes));
    checkpoint.add_bytes("backlogs/" + name + "/writes", compressed(backlog->writes));
  }
}

void leave_out_probe_files(Hdf5File& checkpoint) { checkpoint.add_number("lacks_files", 1); }

bool has_probe_files(const Hdf5File& checkpoint) { return !checkpoint.number("lacks_files"); }

bool restore_probe_file(const Hdf5File& checkpoint, const std::string& name, OutputFolder& folder) {
  const std::optional<Index> bytes = checkpoint.number("files/" + name);
  if (!bytes) return false;
  const std::optional<Index> length = checkpoint.number("backlogs/" + name + "/length");
  folder.go_on_with(name, *bytes,
                    length ? expanded(checkpoint.bytes("backlogs/" + name + "/writes"), *length, name) : "");
  return true;
}

}  // namespace gsyn
