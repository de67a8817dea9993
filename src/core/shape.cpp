#include "core/shape.hpp"

#include <algorithm>

#include <algorithm>

#include "core/text.hpp"

namespace gsyn {

Shape Shape::of(std::span<const Index> extents) {
  checked_count(extents);
  Shape shape;
  shape.rank = static_cast<int>(extents.size()) - 1;
  std::copy(extents.begin(), extents.end() - 1, shape.space.begin() + shape.first_axis());
  shape.features = extents.back();
  return shape;
}

std::vector<Index> Shape::extents() const {
  if (rank == 0) return {neurons()};
  std::vector<Index> all(space.begin() + first_axis(), space.end());
  all.push_back(features);
  return all;
}

std::vector<Index> Shape::features_first() const {
  std::vector<Index> all = extents();
  std::rotate(all.begin(), all.end() - 1, all.end());
  return all;
}

std::string Shape::text() const { return format_list(extents()); }

}  // namespace gsyn
