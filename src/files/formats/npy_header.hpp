#pragma once

#include <string>
#include <vector>

#include "files/formats/file.hpp"

namespace gsyn {

/// A named part of a record.
struct NpyField {
  std::string name;
  std::string type;  ///< NumPy's without the byte order, such as i2; or else "array" or "record"
  bool swapped = false;
  Index offset = 0;
  std::string title{};  ///< a second name
};

/// What the start of a .npy file says of its array.
struct NpyHeader {
  char kind = 'f';  ///< NumPy's letter: b, i, u, f or, for records, V
  Index item_bytes = 4;
  bool swapped = false;  ///< whether the byte order is not this machine's
  bool fortran_order = false;
  std::vector<Index> shape;
  Index data_offset = 0;
  std::vector<NpyField> fields;
};

enum class NpyItems { numbers, numbers_or_records };

/// Throws InputError unless the file holds a whole array of such items. For real numbers, an IDX file will do too.
NpyHeader read_npy_header(const InputFile& file, NpyItems items = NpyItems::numbers);

/// The longest header, with what precedes it.
inline constexpr Index npy_start_bytes = 65535 + 12;
/// The same from the start of a file of so many bytes. `subject` starts the message.
NpyHeader parse_npy_header(std::string_view start, Index file_bytes, NpyItems items, const std::string& subject);

/// The header of an array in C order, of a `type` such as f4. Its length does not depend on the first extent.
std::string format_npy_header(const std::vector<Index>& shape, std::string_view type);

}  // namespace gsyn
