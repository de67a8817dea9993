#pragma once

#include <map>
#include <string>

#include "files/formats/byte_cursor.hpp"

namespace gsyn {

/// Takes the lines "% key value" that start a .dat or .raw file. The keys are given in lower case.
std::map<std::string, std::string> read_prophesee_header(ByteCursor& cursor);

}  // namespace gsyn
