#include "interfaces/api/windows.hpp"

#include <fmt/core.h>

#include "core/shape.hpp"

namespace gsyn::api {

Form spatial_form(const Arguments& check, std::string_view argument, const TensorShape& shape) {
  const Form form = check.form(argument, shape);
  if (form.rank == 0 || std::ranges::max(form.extent.space()) > WindowAxis::longest_axis)
    check.fail(argument, "shape " + shape_text(form), "1 to 3 spatial axes, each shorter than 2^31");
  return form;
}

LaidWindow lay_window(const Arguments& check, std::string_view argument, const Form& wide,
                      const WindowOptions& options) {
  constexpr Index longest = WindowAxis::longest_axis;
  const Spatial stride = check.per_axis("stride", options.stride, wide, 1, longest);
  const Spatial dilation = check.per_axis("dilation", options.dilation, wide, 1, WindowAxis::longest_kernel);
  const Spatial before = check.per_axis("padding", options.padding.before, wide, 0, longest);
  const Extents& ends = options.padding.after;
  LaidWindow laid{{}, ends.empty() ? before : check.per_axis("padding", ends, wide, 0, longest), {}};
  if (options.padding.fills_out && (before != Spatial{} || laid.padding_after != Spatial{}))
    check.fail("padding", "both numbers and same", "one of the two");
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const Index cells = wide.extent.space()[axis];
    WindowAxis& along = laid.window.axes[axis];
    Index& after = laid.padding_after[axis];
    along = {check.integer("kernel", options.kernel[axis], 1, WindowAxis::longest_kernel), stride[axis], dilation[axis],
             before[axis]};
    if (options.padding.fills_out) {
      const Index total =
          check.integer("padding", std::max<Index>(along.span(ceil_div(cells, along.stride)) - cells, 0), 0, longest);
      along.padding = total / 2;
      after = total - along.padding;
    }
    const Index padded = along.padding + cells + after;
    Index outputs = along.outputs_within(padded + (options.ceil_mode ? along.stride - 1 : 0));
    if (options.ceil_mode && along.cell(outputs - 1, 0) >= cells) --outputs;
    if (outputs < 1) {
      check.fail(argument, fmt::format("a padded {} of {}", axis_names[axis], padded),
                 fmt::format("at least the window's {}", along.width()));
    }
    laid.outputs[axis] = check.integer("the output's extent", outputs, 1, longest);
  }
  return laid;
}

}  // namespace gsyn::api
