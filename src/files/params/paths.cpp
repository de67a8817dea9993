#include "files/params/paths.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "files/formats/home_path.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

// The longest start of `path` that exists below `folder`.
fs::path existing_part(const fs::path& folder, const fs::path& path) {
  fs::path part;
  for (const fs::path& name : path) {
    if (std::error_code unreadable; !fs::exists(folder / part / name, unreadable)) break;
    part /= name;
  }
  return part;
}

}  // namespace

fs::path path_of(const Value& value, const fs::path& folder, PathUse use) {
  const fs::path path = expand_home(value.text);
  if (!value.overrides || path.is_absolute()) return folder / path;
  const fs::path working = fs::current_path();
  const fs::path here = existing_part(working, path);
  const fs::path there = existing_part(folder, path);
  if (here.native().size() > there.native().size()) return working / path;
  const bool is_in_both = here == there && (use == PathUse::write ? !here.empty() : here == path);
  if (!is_in_both || fs::equivalent(working / here, folder / there)) return folder / path;
  throw InputError(value.location, fmt::format("{} could be {}, or {} by the params file; give the whole path",
                                               quote(value.text), quote((working / path).lexically_normal().string()),
                                               quote((working / folder / path).lexically_normal().string())));
}

}  // namespace gsyn
