#include "core/index.hpp"

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {

Index checked_count(std::span<const Index> extents) {
  constexpr double largest_count = 0x1p56;
  double estimate = 1;
  for (const Index extent : extents) estimate *= static_cast<double>(extent);
  if (estimate > largest_count) {
    throw InputError("needs " + format_bytes(estimate * sizeof(float)) + " of memory, more than any machine has");
  }
  if (estimate == 0) return 0;
  Index count = 1;
  for (const Index extent : extents) count *= extent;
  return count;
}

}  // namespace gsyn
