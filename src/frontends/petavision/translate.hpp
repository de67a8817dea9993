#pragma once

// From PetaVision's .params to gsyn's own. docs/reference/petavision.md says what becomes of each type and key.

#include "files/params/value.hpp"
#include "frontends/petavision/syntax.hpp"

namespace gsyn::pv {

struct Translation {
  Value params;  ///< with absolute paths, and with held arrays for weights and starts
  std::vector<std::string> warnings;
};

/// Whether it is named as one of PetaVision's models, in .params or .lua.
bool is_model_file(const std::filesystem::path& path);

/// Throws one InputError that lists all that is wrong or not supported. `file` is for the messages about all of it.
Translation translate(const ParamsFile& parsed, const SourceLocation& file);
Translation translate_file(const std::filesystem::path& path);

}  // namespace gsyn::pv
