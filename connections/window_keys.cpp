#include "connections/window_keys.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "connections/shape_rules.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

constexpr Index longest_axis = WindowAxis::longest_axis;
constexpr Index longest_kernel = WindowAxis::longest_kernel;

// The value that a key gives for one axis.
const Value& along(const Params& params, std::string_view key, const Shape& shape, int axis) {
  const Value& value = params.value(key);
  if (!value.is(Value::Kind::list)) return value;
  if (std::ssize(value.items) != shape.rank) {
    params.fail(key, fmt::format("found {}, expected one number, or one for each of the {} spatial axes",
                                 value.description(), shape.rank));
  }
  return value.items[axis - shape.first_axis()];
}

// The layer that the window slides over, and the one with a cell for each window.
struct Sides {
  const Layer& wide;
  const Layer& narrow;
  const char* wide_key;
  const char* narrow_key;
};

void check_shapes(const Params& params, const BuildContext& context, const Sides& sides) {
  require_same_axes(params, context, "a dense connection joins any two");
  const Shape& wide = sides.wide.shape;
  const char* advice = &sides.wide == &context.pre ? "to go to a larger layer, give a padding, or use a conv_transpose "
                                                     "or the transpose of a connection in the other direction"
                                                   : "to go to a smaller layer, use a conv";
  for (int axis = wide.first_axis(); axis < spatial_axes; ++axis) {
    if (sides.narrow.shape.space[axis] > wide.space[axis] && !params.has("padding"))
      refuse_shapes(
          params, context,
          fmt::format("a {} {} of at most {}; {}", sides.narrow_key, axis_names[axis], wide.space[axis], advice),
          sides.narrow_key);
    if (wide.space[axis] > longest_axis)
      refuse_shapes(params, context, fmt::format("a {} of at most {}", axis_names[axis], longest_axis), sides.wide_key);
  }
}

// The cells before and after the axis.
std::array<Index, 2> read_padding(const Params& params, const Sides& sides, int axis, const WindowAxis& window) {
  const Index wide = sides.wide.shape.space[axis];
  const Index narrow = sides.narrow.shape.space[axis];
  const std::string numbers = fmt::format("kernel {}, stride {}", window.kernel, window.stride) +
                              (window.dilation > 1 ? fmt::format(", dilation {}", window.dilation) : "");
  if (!params.has("padding")) {
    const Index total = std::max<Index>(window.span(narrow) - wide, 0);
    if (total > longest_axis) {
      params.fail("kernel", fmt::format("{} needs a padding of {}, expected at most {}", numbers, total, longest_axis));
    }
    if (window.outputs_within(wide) > narrow) {
      params.warn("stride", fmt::format("with {}, the windows cover only the first {} of the {} cells of the {} {}",
                                        numbers, window.span(narrow), wide, sides.wide_key, axis_names[axis]));
    }
    return {total / 2, total - total / 2};
  }
  const Value& given = along(params, "padding", sides.wide.shape, axis);
  const bool is_pair = given.items.size() == 2;
  const Index before = params.integer_in("padding", is_pair ? given.items[0] : given, 0, longest_axis);
  const Index after = params.integer_in("padding", is_pair ? given.items[1] : given, 0, longest_axis);
  const Index fitting = window.outputs_within(before + wide + after);
  if (fitting != narrow) {
    params.fail("padding",
                fmt::format("a {8} {0} of {1} with {2} and padding [{3}, {4}] gives a {9} {0} of {5}, but {6} has {7}",
                            axis_names[axis], wide, numbers, before, after, fitting, quote(sides.narrow.name), narrow,
                            sides.wide_key, sides.narrow_key));
  }
  return {before, after};
}

void resolve_per_axis(Params& params, const std::string& key, const Window& window, Index WindowAxis::*number,
                      int first) {
  std::vector<Index> numbers;
  for (int axis = first; axis < spatial_axes; ++axis) numbers.push_back(window.axes[axis].*number);
  params.resolve(key, Value::list(numbers));
}

// The cells beyond the edges of the pre layer whose windows still reach the post layer.
Halo feeding_halo(const Window& window, const Shape& pre, const Shape& post) {
  Halo halo;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& along = window.axes[axis];
    halo.before[axis] = std::max<Index>(along.width() - 1 - along.padding, 0) / along.stride;
    halo.after[axis] = std::max<Index>((post.space[axis] - 1 + along.padding) / along.stride + 1 - pre.space[axis], 0);
  }
  return halo;
}

}  // namespace

Lowered lower_transposed(const Conv& conv, const Params& params, const BuildContext& context) {
  const Halo halo = feeding_halo(conv.window, context.pre.shape, context.post.shape);
  Conv from_halo = conv;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    WindowAxis& along = from_halo.window.axes[axis];
    along.padding += halo.before[axis] * along.stride;
    if (along.padding > WindowAxis::longest_axis)
      params.fail("kernel", "with its dilation, it spans 2^31 cells or more");
  }
  Lowered lowered;
  lowered.fit_border = [=](const Border& border, Lowered& fitted) {
    const bool feeds = border.copies_cells() || border.value != 0;
    fitted.op = ConvTranspose{feeds ? from_halo : conv};
    fitted.reach = feeds ? halo : Halo{};
    fitted.adjoint = border.copies_cells() ? Adjoint{from_halo, halo} : Adjoint{conv};
  };
  return lowered;
}

Key per_axis_key(std::string name, std::string doc) {
  return Key::custom(std::move(name), std::move(doc), "a whole number, or one for each spatial axis");
}

Key dilation_key() {
  return per_axis_key("dilation", "The distance in cells between neighbouring elements of the kernel, as in PyTorch.")
      .fallback("1");
}

Keys window_keys(Slides over) {
  const bool usual = over == Slides::over_pre;
  return {per_axis_key("stride",
                       fmt::format("The number of {} cells by which the window moves from one position to the next.",
                                   usual ? "pre" : "post"))
              .optional(usual ? "pre size / post size, rounded down" : "post size / pre size, rounded down"),
          Key::custom("padding",
                      usual ? "The number of cells added beyond each edge of the pre layer. A given padding must lead "
                              "to the post layer's shape by PyTorch's formula."
                            : "The number of cells cut from each edge of the result. A given padding must lead to the "
                              "post layer's shape.",
                      "a whole number, or for each spatial axis a number or [before, after]")
              .optional("as much as the shapes need, split evenly, with an odd cell at the end")};
}

Keys conv_keys(Slides over) {
  return Keys{per_axis_key("kernel", "The size of the kernel, in cells.")} + window_keys(over) +
         Keys{dilation_key(),
              Key::integer("groups",
                           "Splits the pre and post features into this many groups, and connects only groups of the "
                           "same number. One group for each pre feature gives a depthwise convolution.",
                           1)
                  .fallback("1")};
}

Window read_window(Params& params, const BuildContext& context, Slides over) {
  const Sides sides = over == Slides::over_pre ? Sides{context.pre, context.post, "pre", "post"}
                                               : Sides{context.post, context.pre, "post", "pre"};
  check_shapes(params, context, sides);
  const Shape& wide = sides.wide.shape;
  const Shape& narrow = sides.narrow.shape;
  Window window;
  Value padding{Value::Kind::list};
  bool padding_fits = true;
  for (int axis = wide.first_axis(); axis < spatial_axes; ++axis) {
    const auto read = [&](std::string_view key, Index fallback, Index most) {
      return params.has(key) ? params.integer_in(key, along(params, key, wide, axis), 1, most) : fallback;
    };
    WindowAxis& slide = window.axes[axis];
    slide.stride = read("stride", std::max<Index>(wide.space[axis] / narrow.space[axis], 1), longest_axis);
    slide.kernel = read("kernel", slide.stride, longest_kernel);
    if (slide.kernel > longest_kernel) {
      params.fail("kernel",
                  fmt::format("it defaults to the stride of {}, expected at most {}", slide.kernel, longest_kernel));
    }
    slide.dilation = read("dilation", 1, longest_kernel);
    const std::array<Index, 2> cells = read_padding(params, sides, axis, slide);
    slide.padding = cells[0];
    padding.items.push_back(Value::list(cells));
    padding_fits = padding_fits && slide.outputs_within(wide.space[axis]) <= narrow.space[axis];
  }
  resolve_per_axis(params, "kernel", window, &WindowAxis::kernel, wide.first_axis());
  resolve_per_axis(params, "stride", window, &WindowAxis::stride, wide.first_axis());
  if (params.has("dilation")) resolve_per_axis(params, "dilation", window, &WindowAxis::dilation, wide.first_axis());
  if (padding_fits) params.resolve("padding", padding);
  return window;
}

Conv read_conv(Params& params, const BuildContext& context, Slides over) {
  const Conv conv{read_window(params, context, over), params.integer("groups")};
  const Index pre = context.pre.shape.features;
  const Index post = context.post.shape.features;
  if (pre % conv.groups != 0 || post % conv.groups != 0) {
    params.fail("groups", fmt::format("found {}, expected a divisor of both {} pre and {} post features", conv.groups,
                                      pre, post));
  }
  return conv;
}

}  // namespace gsyn
