#include "interfaces/api/arguments.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace gsyn::api {
namespace {

// This keeps every byte offset far from overflow.
constexpr Index most_elements = Index{1} << 56;

constexpr std::array space_axes{&Dims::z, &Dims::y, &Dims::x};

}  // namespace

std::vector<Index Dims::*> Form::axes() const {
  std::vector<Index Dims::*> all;
  all.reserve(rank + 2);
  if (batched) all.push_back(&Dims::n);
  if (format == Format::nchw) all.push_back(&Dims::f);
  all.insert(all.end(), space_axes.begin() + first_axis(), space_axes.end());
  if (format != Format::nchw) all.push_back(&Dims::f);
  return all;
}

TensorShape Form::shape() const {
  TensorShape result{{}, format, batched};
  for (const auto axis : axes()) result.extents.push_back(extent.*axis);
  return result;
}

std::string shape_text(const Form& form) {
  std::string extents = format_list(form.shape().extents);
  if (form.rank == 0) return extents;
  return fmt::format("{} ({}{})", extents, form.format == Format::nchw ? "NCHW" : "NHWC",
                     form.batched ? "" : ", unbatched");
}

void Arguments::fail(std::string_view argument, const std::string& found, const std::string& expected) const {
  throw std::invalid_argument(fmt::format("{}: {}: found {}, expected {}", function_, argument, found, expected));
}

Form Arguments::form(std::string_view argument, const TensorShape& shape) const {
  const auto refuse = [&](const std::string& expected) {
    fail(argument, "shape " + format_list(shape.extents), expected);
  };
  const Index most_axes = spatial_axes + (shape.batched ? 2 : 1);
  const Index axes = std::ssize(shape.extents);
  if (axes < 1 || axes > most_axes)
    refuse(fmt::format("1 to {} axes {} a batch", most_axes, shape.batched ? "with" : "without"));
  Form result{.batched = shape.batched && axes > 1, .format = shape.format};
  result.rank = static_cast<int>(axes) - (result.batched ? 2 : 1);
  Index count = 1;
  auto length = shape.extents.begin();
  for (const auto axis : result.axes()) {
    if (*length < 1 || *length > most_elements / count) refuse("extents of 1 or more, and at most 2^56 elements");
    count *= result.extent.*axis = *length++;
  }
  return result;
}

Layout Arguments::layout(std::string_view argument, const Form& form, const Extents& strides, ElementType type) const {
  const Dims& e = form.extent;
  Layout result = form.format == Format::nchw ? Layout::nchw(e, type) : Layout::nhwc(e, type);
  if (strides.empty()) return result;
  const auto refuse = [&](const std::string& expected) { fail(argument, "strides " + format_list(strides), expected); };
  const auto axes = form.axes();
  if (strides.size() != axes.size()) refuse("one for each axis of " + shape_text(form));
  std::vector<std::pair<Index, Index>> steps;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (e.*axes[i] > 1) steps.emplace_back(result.stride.*axes[i] = strides[i], e.*axes[i]);
  }
  std::ranges::sort(steps);
  Index span = 1;
  for (const auto& [stride, length] : steps) {
    if (stride < span || stride > most_elements / length)
      refuse("ones that give each element of " + shape_text(form) + " a place of its own, within 2^56");
    span += stride * (length - 1);
  }
  return result;
}

void Arguments::require_form(std::string_view argument, const Form& found, const Form& expected) const {
  if (found.extent != expected.extent || found.rank != expected.rank || found.batched != expected.batched)
    fail(argument, "shape " + shape_text(found), shape_text(expected.in(found.format)));
}

Index Arguments::integer(std::string_view argument, Index value, Index least, Index most) const {
  if (value < least || value > most) fail(argument, std::to_string(value), fmt::format("{} to {}", least, most));
  return value;
}

double Arguments::number(std::string_view argument, double value, ElementType data, double least, double most) const {
  const auto refuse = [&](const std::string& expected) { fail(argument, fmt::format("{}", value), expected); };
  if (!std::isfinite(value)) refuse("a finite number");
  if (value < least) refuse(fmt::format("at least {}", least));
  if (value > most) refuse(fmt::format("at most {}", most));
  if (data != ElementType::float64 && std::abs(value) > std::numeric_limits<float>::max())
    refuse("one within float32's range");
  return value;
}

Spatial Arguments::per_axis(std::string_view argument, const Extents& values, const Form& form, Index least,
                            Index most) const {
  if (values.size() != 1 && std::ssize(values) != form.rank)
    fail(argument, format_list(values), fmt::format("one number, or one for each of the {} spatial axes", form.rank));
  Spatial result{least, least, least};
  for (int i = 0; i < form.rank; ++i)
    result[form.first_axis() + i] = integer(argument, values[values.size() == 1 ? 0 : i], least, most);
  return result;
}

}  // namespace gsyn::api
