#pragma once

#include "types/layers/neurons.hpp"

namespace gsyn {

inline constexpr const char* thresholds_doc =
    "The function from V to the activity A. `soft`, `hard` and `firm` give 0 up to `threshold`. Above the threshold, "
    "`soft` gives V − threshold, `hard` gives V, and `firm` rises linearly to meet V at threshold + width. `piecewise` "
    "joins the `points`.";

/// The part "transfer" of the built-in definitions, and its parameters.
struct Transfer {
  std::string form;
  ParameterValues values{};
};

/// A soft, hard or firm threshold, as `transfer` and `width` describe it. It has a `slope` for the line that rises
/// until it meets A = V.
Transfer read_threshold(const LayerKeys& keys);

Key points_key();
Key slopes_key();
Transfer read_piecewise(const Params& params);

Keys transfer_keys(const std::string& usual);
Transfer read_transfer(const LayerKeys& keys);

/// Of a built-in type that has the part "transfer".
Dynamics dynamics_with(const LayerKeys& keys, const std::string& name, const Transfer& transfer,
                       equations::Choices choices = {});

}  // namespace gsyn
