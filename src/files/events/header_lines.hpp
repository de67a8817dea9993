#pragma once

#include <string>

#include "files/formats/byte_cursor.hpp"

namespace gsyn {

/// Takes the next line of a file's text header, and gives it without the white space at its end.
std::string take_header_line(ByteCursor& cursor);

/// Throws InputError unless the rest of the file is whole records of that size.
void require_whole_records(const ByteCursor& cursor, Index record_bytes);

}  // namespace gsyn
