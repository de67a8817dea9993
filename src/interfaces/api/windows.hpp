#pragma once

#include "compute/ops/window.hpp"
#include "gsyn/ops.hpp"
#include "interfaces/api/arguments.hpp"

namespace gsyn::api {

/// The options that convolution and pooling share.
struct WindowOptions {
  Spatial kernel;
  const Extents& stride;
  const Extents& dilation;
  const ops::Padding& padding;
  bool ceil_mode = false;
};

struct LaidWindow {
  Window window;
  Spatial padding_after;
  Spatial outputs;
};

/// Requires a spatial axis.
Form spatial_form(const Arguments& check, std::string_view argument, const TensorShape& shape);

/// Lays a window over `wide`, the form of that argument.
LaidWindow lay_window(const Arguments& check, std::string_view argument, const Form& wide,
                      const WindowOptions& options);

}  // namespace gsyn::api
