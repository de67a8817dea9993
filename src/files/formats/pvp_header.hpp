#pragma once

#include <bit>
#include <cstring>
#include <filesystem>
#include <string>
#include <string_view>

#include "files/formats/file.hpp"

namespace gsyn {

/// What a .pvp file, PetaVision's format for activity and weights, says of its frames.
struct PvpHeader {
  enum class Kind { dense, sparse, sparse_binary, shared_weights, own_weights };

  /// Before each patch there are its extents and an offset, which readers skip.
  static constexpr Index patch_head_bytes = 8;

  Kind kind = Kind::dense;
  /// The layer. For shared weights they are the unit cell and the pre features, and for own weights the pre layer.
  Index ny = 1;
  Index nx = 1;
  Index nf = 1;
  Index frames = 0;
  Index arbors = 1;
  /// The cells that own patches: the unit cell, or the pre layer with its margins. A file need not state them truly,
  /// and they are 0 where they do not agree with `patches`. For shared weights a writer may leave them 0.
  Index cells_y = 0;
  Index cells_x = 0;
  Index patch_y = 0;
  Index patch_x = 0;
  Index patch_f = 0;
  bool compressed = false;
  /// In one arbor. A writer may leave it 0, and then it follows from the cells.
  Index patches = 0;

  bool has_weights() const { return kind == Kind::shared_weights || kind == Kind::own_weights; }
  bool is_sparse() const { return kind == Kind::sparse || kind == Kind::sparse_binary; }
  Index arbor_patches() const;
  Index patch_values() const { return patch_y * patch_x * patch_f; }
  Index frame_values() const;
  /// Activity has one header, and weights have one in each frame.
  Index header_bytes() const { return has_weights() ? 104 : 80; }
  /// Of a value, or of an entry in a sparse frame.
  Index item_bytes() const;
  /// Of a frame that is not sparse, with its time or its header.
  Index frame_bytes() const;
  /// "dense activity"
  std::string_view description() const;
  bool operator==(const PvpHeader&) const = default;
};

/// What differs between the headers of a file's frames of weights.
struct PvpStamp {
  double time = 0;
  float least = 0;
  float most = 0;
};

static_assert(std::endian::native == std::endian::little, ".pvp files are read and written without swapping bytes");

template <class Number>
Number load_bytes(const std::byte* from) {
  Number number;
  std::memcpy(&number, from, sizeof(number));
  return number;
}

template <class Number>
void append_bytes(std::string& bytes, Number number) {
  bytes.append(std::bit_cast<std::array<char, sizeof(number)>>(number).data(), sizeof(number));
}

/// Whether its name ends in .pvp, in any letter case.
bool is_pvp(const std::filesystem::path& path);

/// Throws InputError unless the format can hold these extents, and index arithmetic on them cannot overflow.
void check_pvp_extents(const PvpHeader& header);

/// Reads the header at an offset, and throws InputError, without the file's name, if it contradicts itself. `frames` is
/// what an activity file claims, and 0 for weights.
PvpHeader read_pvp_header(const InputFile& file, Index offset, PvpStamp& stamp);

std::string format_pvp_header(const PvpHeader& header, const PvpStamp& stamp = {});

}  // namespace gsyn
