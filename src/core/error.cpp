#include "core/error.hpp"

#include <fmt/core.h>

namespace gsyn {

SourceLocation SourceLocation::named(std::string source) {
  return {std::make_shared<const std::string>(std::move(source))};
}

std::string SourceLocation::prefix(const std::string& message) const {
  if (!source) return message;
  if (line == 0) return fmt::format("{}: {}", *source, message);
  return fmt::format("{}:{}:{}: {}", *source, line, column, message);
}

}  // namespace gsyn
