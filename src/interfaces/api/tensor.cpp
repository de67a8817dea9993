#include "gsyn/tensor.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "interfaces/api/arguments.hpp"

namespace gsyn {

std::int64_t TensorShape::count() const { return api::Arguments("count").form("shape", *this).extent.count(); }

template <class Data>
BasicTensorView<Data> BasicTensorView<Data>::crop(const Extents& before, const Extents& after) const {
  const api::Arguments check("crop");
  const api::Form whole = check.form("view", shape);
  const Spatial origin = check.per_axis("before", before, whole, 0, std::numeric_limits<int>::max());
  const Spatial rest = check.per_axis("after", after, whole, 0, std::numeric_limits<int>::max());
  Spatial space = whole.extent.space();
  for (int axis = 0; axis < spatial_axes; ++axis) space[axis] -= origin[axis] + rest[axis];
  if (std::ranges::min(space) < 1) {
    check.fail("before and after", fmt::format("{} and {}", format_list(before), format_list(after)),
               "a halo that leaves a cell of " + shape_text(whole));
  }
  if (data == nullptr) check.fail("view", "a null pointer", "the address of its first element");
  const View<Data> inner{data, check.layout("view", whole, strides, type).crop_space(origin, space)};
  BasicTensorView result{inner.data(), whole.with(space, whole.extent.f).shape(), type, device};
  for (const auto axis : whole.axes()) result.strides.push_back(inner.stride().*axis);
  return result;
}

template struct BasicTensorView<void>;
template struct BasicTensorView<const void>;

}  // namespace gsyn
