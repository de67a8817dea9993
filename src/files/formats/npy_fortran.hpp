#pragma once

#include <mutex>

#include "core/box.hpp"
#include "files/formats/npy_header.hpp"

namespace gsyn {

/// Gives the items of a .npy array in Fortran order as if the file had C order, in bounded memory.
///
/// A row is spread over the whole file, so a band of rows is gathered at a time. Where bands do not pay, as for
/// shuffled reads of a large array, the array is copied once to a nameless temporary file in C order.
class FortranItems {
 public:
  FortranItems(InputFile file, const NpyHeader& header);

  /// Whether the items lie otherwise than in C order.
  static bool are_needed(const NpyHeader& header);

  /// Fills `into` from the item at `first` in C order on. Several threads may call it at once.
  void read(Index first, std::span<std::byte> into);

 private:
  bool bands_pay() const;
  void gather(const Box& box, std::vector<std::byte>& stored, std::vector<std::byte>& reordered) const;
  void load_band(Index band);
  void make_copy();

  InputFile file_;
  Index data_offset_;
  Index item_bytes_;
  Box whole_;  // without extents of 1
  Index row_bytes_;
  Index band_rows_;

  std::mutex mutex_;
  std::vector<std::byte> band_;
  Index band_offset_ = 0;  // in bytes of the array in C order
  Index gathered_bytes_ = 0;
  Index served_bytes_ = 0;
  std::unique_ptr<std::FILE, FileCloser> copy_;
};

}  // namespace gsyn
