#include "interfaces/jobs/convert_arrays.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/host_memory.hpp"
#include "core/text.hpp"
#include "files/formats/npy_reader.hpp"
#include "files/formats/npy_writer.hpp"
#include "files/formats/pvp_reader.hpp"
#include "files/formats/pvp_writer.hpp"
#include "files/images/listing.hpp"
#include "interfaces/jobs/learned_patches.hpp"
#include "interfaces/jobs/pvp_notes.hpp"

namespace gsyn {
namespace {

constexpr std::string_view activity_axes = "[frames, ny, nx, nf]";
constexpr std::string_view weight_axes = "[frames, arbors, cells_y, cells_x, nf, patch_y, patch_x, patch_f]";

// Removes the files that it made, unless they were all finished.
class ConvertedFiles {
 public:
  ConvertedFiles() = default;
  ConvertedFiles(const ConvertedFiles&) = delete;
  ConvertedFiles& operator=(const ConvertedFiles&) = delete;
  ~ConvertedFiles() {
    std::error_code ignored;
    for (const std::filesystem::path& path : unfinished_) std::filesystem::remove(path, ignored);
  }

  OutputFile create(const std::filesystem::path& path) {
    try {
      OutputFile file(path);
      unfinished_.push_back(path);
      return file;
    } catch (const std::system_error& error) {
      if (error.code() == std::errc::file_exists)
        throw InputError(quote(path.string()) + " exists already; remove it, or choose another name");
      if (error.code() == std::errc::no_such_file_or_directory || error.code() == std::errc::not_a_directory)
        throw InputError(fmt::format("there is no folder {} to write into", quote(path.parent_path().string())));
      throw;
    }
  }

  void keep() { unfinished_.clear(); }

 private:
  std::vector<std::filesystem::path> unfinished_;
};

std::filesystem::path notes_beside(const std::filesystem::path& npy) { return npy.string() + ".json"; }

std::vector<Index> converted_frame_shape(const PvpHeader& header) {
  if (!header.has_weights()) return {header.ny, header.nx, header.nf};
  // Where the file does not say how its patches lie, they form one row.
  if (header.cells_y == 0) return {header.arbors, 1, 1, header.patches, header.patch_y, header.patch_x, header.patch_f};
  return {header.arbors, header.cells_y, header.cells_x, header.nf, header.patch_y, header.patch_x, header.patch_f};
}

std::vector<float> frame_for_conversion(const PvpHeader& header, const std::filesystem::path& from) {
  if (header.frames == 0) return {};
  const double bytes = static_cast<double>(header.frame_values()) * sizeof(float);
  if (bytes > static_cast<double>(available_host_bytes())) {
    throw InputError(
        fmt::format("a frame of {} needs {}, more memory than is free", quote(from.string()), format_size(bytes)));
  }
  return std::vector<float>(header.frame_values());
}

// A small sparse file can stand for a huge array.
void require_disk_space(const PvpHeader& header, const std::filesystem::path& to) {
  const double bytes = static_cast<double>(header.frames) * static_cast<double>(header.frame_values()) * sizeof(float);
  std::error_code unknown;
  const auto free = static_cast<double>(std::filesystem::space(to, unknown).available);
  if (!unknown && bytes > free) {
    throw InputError(fmt::format("{} would take {}, and its disk has {} free", quote(to.string()), format_size(bytes),
                                 format_size(free)));
  }
}

std::string pvp_to_npy(const std::filesystem::path& from, const std::filesystem::path& to) {
  PvpReader reader(from);
  const PvpHeader& header = reader.header();
  ConvertedFiles files;
  NpyWriter writer(files.create(to), converted_frame_shape(header));
  OutputFile notes_file = files.create(notes_beside(to));
  require_disk_space(header, to);
  std::vector<float> frame = frame_for_conversion(header, from);
  PvpNotes notes{header};
  for (Index i = 0; i < header.frames; ++i) {
    notes.times.push_back(reader.read(i, frame.data()));
    writer.append(frame);
    if (!header.has_weights()) continue;
    const PvpStamp stated = reader.stamp(i);
    const PvpStamp found = stamp_of_weights(stated.time, frame);
    if (stated.least != found.least || stated.most != found.most) notes.ranges[i] = {stated.least, stated.most};
  }
  writer.close();
  notes_file.append(format_pvp_notes(notes));
  notes_file.close();
  files.keep();
  return fmt::format("wrote {} to {} as {} = {}, with its times and kind in {}", header.description(),
                     quote(to.string()), header.has_weights() ? weight_axes : activity_axes,
                     format_list(writer.shape()), quote(notes_beside(to).string()));
}

PvpHeader header_for_shape(const std::vector<Index>& shape) {
  if (shape.size() == 4) return {.ny = shape[1], .nx = shape[2], .nf = shape[3], .frames = shape[0]};
  if (shape.size() != 8) {
    throw InputError(fmt::format("has shape {}; expected {} for activity, or {} for weights", format_list(shape),
                                 activity_axes, weight_axes));
  }
  if (shape[0] == 0) throw InputError("has no frames; a .pvp file of weights needs at least one");
  return {PvpHeader::Kind::shared_weights,
          shape[2],
          shape[3],
          shape[4],
          shape[0],
          shape[1],
          shape[2],
          shape[3],
          shape[5],
          shape[6],
          shape[7]};
}

PvpNotes notes_for(const std::filesystem::path& npy, const std::vector<Index>& shape) {
  PvpNotes plain;
  try {
    plain.header = header_for_shape(shape);
    check_pvp_extents(plain.header);
  } catch (const InputError& error) {
    throw InputError(quote(npy.string()) + " " + error.what());
  }
  std::error_code unreadable;
  return std::filesystem::exists(notes_beside(npy), unreadable) ? read_pvp_notes(notes_beside(npy), plain.header)
                                                                : plain;
}

void apply_conversion(const ArrayConversion& conversion, PvpHeader& header, const std::filesystem::path& from) {
  if (conversion.sparse && header.has_weights())
    throw InputError(fmt::format("--sparse is for activity, and {} has the axes of weights", quote(from.string())));
  if (conversion.compressed && !header.has_weights())
    throw InputError(fmt::format("--compressed is for weights, and {} has the axes of activity", quote(from.string())));
  if (conversion.sparse) header.kind = PvpHeader::Kind::sparse;
  if (conversion.compressed) header.compressed = true;
}

// The array may have been edited since, so a noted range counts only while it holds the weights. Zeros may be dead.
PvpStamp stamp_for(const PvpNotes& notes, Index index, double time, std::span<const float> frame) {
  const auto noted = notes.ranges.find(index);
  if (noted == notes.ranges.end()) return stamp_of_weights(time, frame);
  const PvpStamp stamp{time, noted->second[0], noted->second[1]};
  const auto outside = [&](float weight) {
    return (weight < stamp.least || weight > stamp.most) && (weight != 0 || notes.header.compressed);
  };
  return std::ranges::any_of(frame, outside) ? stamp_of_weights(time, frame) : stamp;
}

void check_frame_fits(const PvpHeader& header, std::span<const float> frame, const std::filesystem::path& from) {
  for (const float value : frame) {
    if (header.kind == PvpHeader::Kind::sparse_binary && value != 0 && value != 1) {
      throw InputError(fmt::format("{} has the value {}, and {} says that it is binary; pass --sparse to keep values",
                                   quote(from.string()), value, quote(notes_beside(from).string())));
    }
    if (header.compressed && !std::isfinite(value))
      throw InputError(fmt::format("{} has the value {}, which cannot be compressed", quote(from.string()), value));
  }
}

std::string learned_to_pvp(const std::filesystem::path& from, const std::filesystem::path& to,
                           const ArrayConversion& conversion) {
  const LearnedPatches learned(from, conversion.compressed);
  PvpHeader header = learned.frames.header;
  apply_conversion(conversion, header, from);
  ConvertedFiles files;
  PvpWriter writer(files.create(to), header);
  learned.append_to(writer);
  writer.close();
  files.keep();
  return fmt::format("wrote {}{} to {}, with nxp = {}, nyp = {} and nfp = {}", header.compressed ? "compressed " : "",
                     header.description(), quote(to.string()), header.patch_x, header.patch_y, header.patch_f);
}

std::string npy_to_pvp(const std::filesystem::path& from, const std::filesystem::path& to,
                       const ArrayConversion& conversion) {
  NpyReader reader(from);
  // A .pvp file may have been converted to such a name.
  if (std::error_code unreadable; LearnedPatches::are_in(from) && reader.shape().size() != 8 &&
                                  !std::filesystem::exists(notes_beside(from), unreadable))
    return learned_to_pvp(from, to, conversion);
  PvpNotes notes = notes_for(from, reader.shape());
  PvpHeader& header = notes.header;
  apply_conversion(conversion, header, from);
  std::vector<float> frame = frame_for_conversion(header, from);
  ConvertedFiles files;
  PvpWriter writer(files.create(to), header);
  for (Index i = 0; i < header.frames; ++i) {
    reader.read_rows(i, 1, frame.data());
    if (reader.overflowed()) throw InputError(quote(from.string()) + " has a value that is too large for float32");
    check_frame_fits(header, frame, from);
    const double time = notes.times.empty() ? static_cast<double>(i) : notes.times[i];
    if (header.has_weights()) {
      writer.append_stamped(stamp_for(notes, i, time, frame), frame, {});
    } else {
      writer.append(time, frame);
    }
  }
  writer.close();
  files.keep();
  return fmt::format(
      "wrote {}{} to {} from {} = {}, with {}", header.compressed ? "compressed " : "", header.description(),
      quote(to.string()), header.has_weights() ? weight_axes : activity_axes, format_list(reader.shape()),
      notes.times.empty() ? "the times 0, 1, 2 and so on" : "the times in " + quote(notes_beside(from).string()));
}

}  // namespace

std::string convert_array(const std::filesystem::path& from, const std::filesystem::path& to,
                          const ArrayConversion& conversion) {
  if (extension_of(from) == ".npy" && is_pvp(to)) return npy_to_pvp(from, to, conversion);
  if (!is_pvp(from) || extension_of(to) != ".npy") {
    throw InputError(fmt::format("cannot convert {} to {}; expected a .pvp file and a .npy file, in either order",
                                 quote(from.string()), quote(to.string())));
  }
  if (conversion.sparse || conversion.compressed)
    throw InputError(fmt::format("{} is for writing a .pvp file", conversion.sparse ? "--sparse" : "--compressed"));
  return pvp_to_npy(from, to);
}

}  // namespace gsyn
