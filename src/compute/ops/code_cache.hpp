#pragma once

// Machine code that was compiled at run time, kept on disk for later runs.

#include <functional>
#include <string>

namespace gsyn {

/// The code that `key` describes in full, from the cache or else from `compile`. Empty code is not kept. Any number of
/// threads and processes may ask at once, and a cache that cannot be written only costs time.
std::string cached_code(const std::string& key, const std::function<std::string()>& compile);

}  // namespace gsyn
