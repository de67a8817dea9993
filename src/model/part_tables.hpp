#pragma once

// One entry that stands for many: a connection whose pre or post is a list of layers, or a probe whose layer is.

#include "files/params/value.hpp"

namespace gsyn {

/// The section with an entry NAME_PRE_to_POST for each pair. Anywhere in such an entry, {by_pre: […]}, {by_post: […]}
/// and {by_pair: [[…], …]} give each pair its own value. Throws InputError.
Value with_each_connection(const Value& section);
/// The section with an entry NAME_LAYER for each layer.
Value with_each_probe(const Value& section);

}  // namespace gsyn
