#include "connections/window_keys.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace gsyn {
namespace {

// These keep all window arithmetic far from overflow, and each number within cuDNN's int.
constexpr Index longest_axis = std::numeric_limits<int>::max();
constexpr Index longest_kernel = Index{1} << 20;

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

void check_shapes(const Params& params, const Ends& ends) {
  const Shape& pre = ends.pre.shape;
  const Shape& post = ends.post.shape;
  const std::string found = fmt::format("found {} to {}", name_and_shape(ends.pre), name_and_shape(ends.post));
  if (pre.rank == 0 || pre.rank != post.rank) {
    params.fail(pre.rank == 0 ? "pre" : "post",
                found + ", expected two layers with the same spatial axes; a dense connection joins any two");
  }
  for (int axis = pre.first_axis(); axis < spatial_axes; ++axis) {
    if (post.space[axis] > pre.space[axis]) {
      params.fail("post",
                  fmt::format("{}, expected a post {} of at most {}; to go to a larger layer, use the transpose "
                              "of a connection in the other direction",
                              found, axis_names[axis], pre.space[axis]));
    }
    if (pre.space[axis] > longest_axis) {
      params.fail("pre", fmt::format("{}, expected a {} of at most {}", found, axis_names[axis], longest_axis));
    }
  }
}

// The cells before and after the axis.
std::array<Index, 2> read_padding(const Params& params, const Ends& ends, int axis, const WindowAxis& window) {
  const Index pre = ends.pre.shape.space[axis];
  const Index post = ends.post.shape.space[axis];
  const std::string numbers = fmt::format("kernel {}, stride {}", window.kernel, window.stride) +
                              (window.dilation > 1 ? fmt::format(", dilation {}", window.dilation) : "");
  if (!params.has("padding")) {
    const Index total = std::max<Index>(window.span(post) - pre, 0);
    if (total > longest_axis) {
      params.fail("kernel", fmt::format("{} needs a padding of {}, expected at most {}", numbers, total, longest_axis));
    }
    if (window.outputs_within(pre) > post) {
      params.warn("stride", fmt::format("with {}, the windows cover only the first {} of the {} cells of the pre {}",
                                        numbers, window.span(post), pre, axis_names[axis]));
    }
    return {total / 2, total - total / 2};
  }
  const Value& given = along(params, "padding", ends.pre.shape, axis);
  const bool is_pair = given.items.size() == 2;
  const Index before = params.integer_in("padding", is_pair ? given.items[0] : given, 0, longest_axis);
  const Index after = params.integer_in("padding", is_pair ? given.items[1] : given, 0, longest_axis);
  const Index fitting = window.outputs_within(before + pre + after);
  if (fitting != post) {
    params.fail("padding",
                fmt::format("a pre {0} of {1} with {2} and padding [{3}, {4}] gives a post {0} of {5}, but "
                            "{6} has {7}",
                            axis_names[axis], pre, numbers, before, after, fitting, quote(ends.post.name), post));
  }
  return {before, after};
}

void resolve_per_axis(Params& params, const std::string& key, const Window& window, Index WindowAxis::*number,
                      int first) {
  std::vector<Index> numbers;
  for (int axis = first; axis < spatial_axes; ++axis) numbers.push_back(window.axes[axis].*number);
  params.resolve(key, Value::list(numbers));
}

}  // namespace

std::string name_and_shape(const Layer& layer) { return quote(layer.name) + " " + layer.shape.text(); }

Key per_axis_key(std::string name, std::string doc) {
  return Key::custom(std::move(name), std::move(doc), "a whole number, or one for each spatial axis");
}

Keys window_keys() {
  return {per_axis_key("stride", "Pre cells between neighbouring windows.").optional("pre / post, rounded down"),
          Key::custom("padding", "Cells beyond each edge. If given, it must lead to the post layer's shape.",
                      "a whole number, or for each spatial axis a number or [before, after]")
              .optional("what the windows need, centred, with an odd cell at the end")};
}

Window read_window(Params& params, const Ends& ends) {
  check_shapes(params, ends);
  const Shape& pre = ends.pre.shape;
  const Shape& post = ends.post.shape;
  Window window;
  Value padding{Value::Kind::list};
  bool padding_gives_post = true;
  for (int axis = pre.first_axis(); axis < spatial_axes; ++axis) {
    const auto read = [&](std::string_view key, Index fallback, Index most) {
      return params.has(key) ? params.integer_in(key, along(params, key, pre, axis), 1, most) : fallback;
    };
    WindowAxis& slide = window.axes[axis];
    slide.stride = read("stride", pre.space[axis] / post.space[axis], longest_axis);
    slide.kernel = read("kernel", slide.stride, longest_kernel);
    if (slide.kernel > longest_kernel) {
      params.fail("kernel",
                  fmt::format("it defaults to the stride of {}, expected at most {}", slide.kernel, longest_kernel));
    }
    slide.dilation = read("dilation", 1, longest_kernel);
    const std::array<Index, 2> cells = read_padding(params, ends, axis, slide);
    slide.padding = cells[0];
    padding.items.push_back(Value::list(cells));
    padding_gives_post = padding_gives_post && slide.outputs_within(pre.space[axis]) <= post.space[axis];
  }
  resolve_per_axis(params, "kernel", window, &WindowAxis::kernel, pre.first_axis());
  resolve_per_axis(params, "stride", window, &WindowAxis::stride, pre.first_axis());
  if (params.has("dilation")) resolve_per_axis(params, "dilation", window, &WindowAxis::dilation, pre.first_axis());
  if (padding_gives_post) params.resolve("padding", padding);
  return window;
}

}  // namespace gsyn
