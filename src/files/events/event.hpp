#pragma once

#include <functional>
#include <span>

#include "core/index.hpp"

namespace gsyn {

/// As its file has it. Binning checks the values.
struct CameraEvent {
  Index x = 0;
  Index y = 0;
  Index t = 0;
  Index p = 0;
};

/// Gets a recording in stretches, in the order of its file.
using EventVisitor = std::function<void(std::span<const CameraEvent>)>;

/// The length of a stretch, at most. It stays in the first-level cache.
inline constexpr Index events_at_once = 512;

}  // namespace gsyn
