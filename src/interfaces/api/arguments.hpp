#pragma once

// From the public shapes and views to the engine's, with the checks on the way.

#include <string>
#include <string_view>

#include "core/layout.hpp"
#include "gsyn/tensor.hpp"

namespace gsyn::api {

/// A TensorShape with its extents by name.
struct Form {
  Dims extent{1, 1, 1, 1, 1};
  int rank = 0;  ///< its spatial axes, which are the last of z, y and x
  bool batched = false;
  Format format = Format::nhwc;

  static Form per_feature(Index features) { return {{1, 1, 1, 1, features}}; }
  int first_axis() const { return spatial_axes - rank; }
  Form with(const Spatial& space, Index features) const {
    return {Dims::of(extent.n, space, features), rank, batched, format};
  }
  Form in(Format other) const { return {extent, rank, batched, other}; }
  /// Its axes in the order of the format.
  std::vector<Index Dims::*> axes() const;
  TensorShape shape() const;
};

/// "[8, 28, 28, 3] (NHWC)"
std::string shape_text(const Form& form);

/// Checks the arguments of one function. Each failure is a std::invalid_argument that names both.
class Arguments {
 public:
  explicit Arguments(std::string_view function) : function_(function) {}

  [[noreturn]] void fail(std::string_view argument, const std::string& found, const std::string& expected) const;

  Form form(std::string_view argument, const TensorShape& shape) const;
  /// Where the elements lie, with an offset of 0.
  Layout layout(std::string_view argument, const Form& form, const Extents& strides, ElementType type) const;
  /// The formats may differ.
  void require_form(std::string_view argument, const Form& found, const Form& expected) const;

  Index integer(std::string_view argument, Index value, Index least, Index most) const;
  /// Finite, and within float32's range unless the data are float64.
  double number(std::string_view argument, double value, ElementType data, double least = -HUGE_VAL,
                double most = HUGE_VAL) const;
  /// Axes that `form` lacks get `least`.
  Spatial per_axis(std::string_view argument, const Extents& values, const Form& form, Index least, Index most) const;

 private:
  std::string_view function_;
};

}  // namespace gsyn::api
