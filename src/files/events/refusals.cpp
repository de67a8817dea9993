#include "files/events/refusals.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {

void refuse_file(const InputFile& file, const std::string& fault) {
  throw InputError(quote(file.path().string()) + " " + fault);
}

void limit_unpacked_events(const InputFile& file, Index file_bytes, Index events) {
  const Index most = std::max(Index{1} << 24, 16 * file_bytes);
  if (events <= most) return;
  refuse_file(file, fmt::format("unpacks to more than {} events, the limit for its {} bytes; save it without packing",
                                most, file_bytes));
}

}  // namespace gsyn
