#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "files/formats/file.hpp"

namespace gsyn {

/// A list in an HDF5 file whose rows are arrays of varying length. The rows lie in the file's global heap, and are read
/// from there without the library, which trusts the heap's sizes and crashes or hangs where they are damaged. Several
/// threads may read at once.
struct Hdf5Rows {
  /// As the file has it: the row's length in 4 bytes, the address of its collection in 8, and its number there in 4.
  using Reference = std::array<std::uint8_t, 16>;

  InputFile file;
  Index base_address = 0;
  std::string type{};  ///< NumPy's, such as f2
  Index item_bytes = 1;
  bool swapped = false;
  std::vector<Reference> references{};

  Index length_of(Index row) const;
  /// Its numbers as they are stored. The InputError for a damaged row lacks the name of the file.
  std::vector<std::uint8_t> read(Index row) const;
};

}  // namespace gsyn
