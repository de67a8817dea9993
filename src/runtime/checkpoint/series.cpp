#include "runtime/checkpoint/series.hpp"

#include <fmt/core.h>

#include <charconv>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/hdf5_file.hpp"
#include "runtime/checkpoint/checksum.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view seal_start = "gsyn checkpoint, format ";
constexpr std::string_view name_start = "step-";

// The block before the HDF5 data. Every format has it in this form, so that damage is never taken for a later one.
std::string seal_of(const InputFile& file, Index format) {
  std::string seal = fmt::format("{}{}, bytes {}, crc32 {:08x}\n", seal_start, format, file.size(),
                                 checksum(file, {Hdf5File::own_block_bytes, file.size()}, format));
  seal.resize(Hdf5File::own_block_bytes, '\0');
  return seal;
}

Index number_after(std::string_view start, std::string_view text) {
  Index number = 0;
  if (text.starts_with(start)) std::from_chars(text.data() + start.size(), text.data() + text.size(), number);
  return number;
}

std::string name_at(Index step) { return fmt::format("{}{:09}.h5", name_start, step); }

}  // namespace

bool is_intact_checkpoint(const fs::path& file) {
  const InputFile input(file);
  if (input.size() < Hdf5File::own_block_bytes) return false;
  std::string seal(Hdf5File::own_block_bytes, '\0');
  input.read_at(0, std::as_writable_bytes(std::span(seal)));
  const Index format = number_after(seal_start, seal);
  if (format < 1 || seal != seal_of(input, format)) return false;
  if (format > checkpoint_format) {
    throw InputError(fmt::format("{} has format {}, and this gsyn reads up to {}; use a later one",
                                 quote(file.string()), format, checkpoint_format));
  }
  return true;
}

fs::path CheckpointSeries::file_at(Index step) const { return folder_ / name_at(step); }

Index CheckpointSeries::step_of(const fs::path& file) { return number_after(name_start, file.filename().string()); }

std::vector<fs::path> CheckpointSeries::files() const {
  std::map<Index, fs::path, std::greater<>> by_step;
  for (const fs::directory_entry& entry :
       fs::is_directory(folder_) ? fs::directory_iterator(folder_) : fs::directory_iterator()) {
    if (const Index step = step_of(entry.path()); entry.path().filename() == name_at(step))
      by_step[step] = entry.path();
  }
  std::vector<fs::path> all;
  all.reserve(by_step.size());
  for (const auto& [step, path] : by_step) all.push_back(path);
  return all;
}

CheckpointSeries::Search CheckpointSeries::newest_good() const {
  Search search;
  for (const fs::path& file : files()) {
    if (is_intact_checkpoint(file)) return {file, search.damaged};
    search.damaged.push_back(file);
  }
  return search;
}

fs::path CheckpointSeries::set_aside(const fs::path& damaged) {
  fs::path aside = damaged.parent_path() / ("damaged-" + damaged.filename().string());
  fs::rename(damaged, aside);
  return aside;
}

void CheckpointSeries::keep_newest(Index count) const {
  for (const fs::path& file : files()) {
    if (count-- <= 0) fs::remove(file);
  }
}

fs::path CheckpointSeries::new_draft() const {
  std::error_code error;
  fs::create_directory(folder_, error);
  if (error) throw std::system_error(error, "cannot create " + quote(folder_.string()));
  discard_draft();
  return draft();
}

fs::path CheckpointSeries::commit_draft(Index step) const {
  const InputFile written(draft());
  OutputFile sealed(draft(), written.size());
  sealed.rewrite_start(seal_of(written, checkpoint_format));
  sealed.close();
  sync_to_disk(draft());
  sync_to_disk(folder_.parent_path());
  fs::rename(draft(), file_at(step));
  sync_to_disk(folder_);
  return file_at(step);
}

void CheckpointSeries::discard_draft() const {
  std::error_code absent;
  fs::remove(draft(), absent);
}

}  // namespace gsyn
