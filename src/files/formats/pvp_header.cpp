#include "files/formats/pvp_header.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <limits>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// The offsets of the fields that a reader may rely on, or can check.
namespace pvp_field {
constexpr Index header_bytes = 0, header_words = 4, file_type = 8, nx = 12, ny = 16, nf = 20, item_bytes = 32,
                item_type = 36, extended_nx = 48, extended_ny = 52, bands = 68, time = 72, patch_x = 80, patch_y = 84,
                patch_f = 88, least = 92, most = 96, patches = 100;
}

// By PvpHeader::Kind.
constexpr std::array<Index, 5> pvp_file_types{4, 6, 2, 5, 3};
constexpr Index largest_pvp_field = std::numeric_limits<std::int32_t>::max();

Index pvp_item_type(const PvpHeader& header) {
  constexpr Index byte = 1, integer = 2, real = 3;
  if (header.kind == PvpHeader::Kind::sparse_binary) return integer;
  return header.has_weights() && header.compressed ? byte : real;
}

void refuse_other_formats(std::string_view start) {
  using namespace std::string_view_literals;
  constexpr std::array<std::array<std::string_view, 2>, 6> others{{{"\x93NUMPY", "is a .npy array"},
                                                                   {"\x1F\x8B", "is compressed with gzip"},
                                                                   {"PK\3\4", "is a zip archive"},
                                                                   {"version https://git-lfs", "is a Git LFS pointer"},
                                                                   {"\0\0\0\x50"sv, "is big-endian"},
                                                                   {"\0\0\0\x68"sv, "is big-endian"}}};
  if (start.empty()) throw InputError("is empty; expected a .pvp file");
  for (const auto& [signature, what] : others) {
    if (start.starts_with(signature)) throw InputError(fmt::format("{}; expected a little-endian .pvp file", what));
  }
}

// Takes the first pair of extents that accounts for the patches.
void find_patch_cells(PvpHeader& header, Index extended_ny, Index extended_nx) {
  const auto take = [&header](Index y, Index x) {
    if (y < header.ny || x < header.nx || header.patches % header.nf != 0 || y * x != header.patches / header.nf)
      return false;
    header.cells_y = y;
    header.cells_x = x;
    return true;
  };
  if (!take(header.ny, header.nx) && header.kind == PvpHeader::Kind::own_weights) take(extended_ny, extended_nx);
}

}  // namespace

Index PvpHeader::arbor_patches() const {
  if (patches > 0) return patches;
  return cells_y > 0 ? cells_y * cells_x * nf : ny * nx * nf;
}

Index PvpHeader::frame_values() const {
  return has_weights() ? arbors * arbor_patches() * patch_values() : ny * nx * nf;
}

Index PvpHeader::item_bytes() const {
  if (kind == Kind::sparse) return 8;
  return has_weights() && compressed ? 1 : 4;
}

Index PvpHeader::frame_bytes() const {
  const Index heads =
      has_weights() ? header_bytes() + arbors * arbor_patches() * patch_head_bytes : Index{sizeof(double)};
  return heads + frame_values() * item_bytes();
}

std::string_view PvpHeader::description() const {
  constexpr std::array<std::string_view, 5> names{"dense activity", "sparse activity", "sparse binary activity",
                                                  "shared weights", "non-shared weights"};
  return names[static_cast<std::size_t>(kind)];
}

bool is_pvp(const std::filesystem::path& path) {
  return std::ranges::equal(path.extension().string(), std::string_view(".pvp"),
                            [](unsigned char found, char wanted) { return std::tolower(found) == wanted; });
}

void check_pvp_extents(const PvpHeader& header) {
  const auto check = [](std::string_view what, const std::vector<Index>& extents, Index most_in_all) {
    double product = 1;
    for (const Index extent : extents) {
      if (extent < 1 || extent > largest_pvp_field) {
        throw InputError(
            fmt::format("has {} = {}; expected numbers from 1 to {}", what, format_list(extents), largest_pvp_field));
      }
      product *= static_cast<double>(extent);
    }
    if (product > static_cast<double>(most_in_all)) {
      throw InputError(
          fmt::format("has {} = {}; expected a product of at most {}", what, format_list(extents), most_in_all));
    }
  };
  check("[ny, nx, nf]", {header.ny, header.nx, header.nf}, largest_pvp_field);
  if (!header.has_weights()) return;
  if (header.cells_y != 0 || header.cells_x != 0)
    check("[cells in y, cells in x, nf]", {header.cells_y, header.cells_x, header.nf}, largest_pvp_field);
  check("[arbors, patches, nyp, nxp, nfp]",
        {header.arbors, header.arbor_patches(), header.patch_y, header.patch_x, header.patch_f}, Index{1} << 56);
}

PvpHeader read_pvp_header(const InputFile& file, Index offset, PvpStamp& stamp) {
  std::string start(std::clamp<Index>(file.size() - offset, 0, 104), '\0');
  const auto bytes = std::as_writable_bytes(std::span(start));
  file.read_at(offset, bytes);
  refuse_other_formats(start);
  const auto field = [bytes](Index at) -> Index {
    if (at + 4 > std::ssize(bytes))
      throw InputError(fmt::format("is cut off within its header, after {} bytes", bytes.size()));
    return load_bytes<std::int32_t>(&bytes[at]);
  };

  const Index length = field(pvp_field::header_bytes);
  if (length != 80 && length != 104)
    throw InputError(fmt::format("is not a .pvp file: found a header size of {}, expected 80 or 104", length));
  field(length - 4);
  const auto* type = std::ranges::find(pvp_file_types, field(pvp_field::file_type));
  if (type == pvp_file_types.end())
    throw InputError(fmt::format("has .pvp file type {}; expected 2, 3, 4, 5 or 6", field(pvp_field::file_type)));
  PvpHeader header{static_cast<PvpHeader::Kind>(type - pvp_file_types.begin()), field(pvp_field::ny),
                   field(pvp_field::nx), field(pvp_field::nf)};
  if (length != header.header_bytes() || field(pvp_field::header_words) * 4 != length) {
    throw InputError(fmt::format("has a header of {} bytes and {} words; expected {} and {} for {}", length,
                                 field(pvp_field::header_words), header.header_bytes(), header.header_bytes() / 4,
                                 header.description()));
  }

  const Index item_bytes = field(pvp_field::item_bytes);
  const Index item_type = field(pvp_field::item_type);
  header.compressed = header.has_weights() && item_bytes == 1;
  // The file type alone fixes the entries of a sparse frame.
  if (item_bytes != header.item_bytes() || (!header.is_sparse() && item_type != pvp_item_type(header))) {
    throw InputError(fmt::format("has items of {} bytes and type {}; expected {} and {} for {}", item_bytes, item_type,
                                 header.item_bytes(), pvp_item_type(header), header.description()));
  }

  stamp = {load_bytes<double>(&bytes[pvp_field::time])};
  if (!header.has_weights()) {
    header.frames = field(pvp_field::bands);
    if (header.frames < 0) throw InputError(fmt::format("has {} frames; expected 0 or more", header.frames));
    check_pvp_extents(header);
    return header;
  }
  stamp.least = load_bytes<float>(&bytes[pvp_field::least]);
  stamp.most = load_bytes<float>(&bytes[pvp_field::most]);
  header.arbors = field(pvp_field::bands);
  header.patch_y = field(pvp_field::patch_y);
  header.patch_x = field(pvp_field::patch_x);
  header.patch_f = field(pvp_field::patch_f);
  header.patches = field(pvp_field::patches);
  if (header.patches < 1) throw InputError(fmt::format("has {} patches; expected at least one", header.patches));
  check_pvp_extents(header);
  find_patch_cells(header, field(pvp_field::extended_ny), field(pvp_field::extended_nx));
  return header;
}

std::string format_pvp_header(const PvpHeader& header, const PvpStamp& stamp) {
  std::string bytes;
  const auto add = [&bytes](std::initializer_list<Index> fields) {
    for (const Index field : fields) append_bytes(bytes, static_cast<std::int32_t>(field));
  };
  const bool extended = header.kind == PvpHeader::Kind::own_weights && header.cells_y > 0;
  add({header.header_bytes(), header.header_bytes() / 4, pvp_file_types[static_cast<std::size_t>(header.kind)]});
  add({header.nx, header.ny, header.nf});
  add({header.has_weights() ? header.arbors : 1, header.kind == PvpHeader::Kind::dense ? header.frame_values() : 0});
  add({header.item_bytes(), pvp_item_type(header)});
  add({1, 1});  // processes
  add({extended ? header.cells_x : header.nx, extended ? header.cells_y : header.ny});
  add({0, 0, 1});  // origin and batch
  add({header.has_weights() ? header.arbors : header.frames});
  append_bytes(bytes, stamp.time);
  if (!header.has_weights()) return bytes;
  add({header.patch_x, header.patch_y, header.patch_f});
  append_bytes(bytes, stamp.least);
  append_bytes(bytes, stamp.most);
  add({header.arbor_patches()});
  return bytes;
}

}  // namespace gsyn
