#pragma once

#include <string>

#include "files/formats/file.hpp"

namespace gsyn {

/// Throws InputError with the file's name before the fault.
[[noreturn]] void refuse_file(const InputFile& file, const std::string& fault);

/// Throws InputError where a packed file unpacks to more events than any real recording of its size.
void limit_unpacked_events(const InputFile& file, Index file_bytes, Index events);

}  // namespace gsyn
