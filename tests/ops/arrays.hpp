#pragma once

// Values on the host, and their copies in any type and layout on a device.

#include <gtest/gtest.h>

#include <vector>

#include "compute/ops/backend.hpp"
#include "gsyn/tensor.hpp"

namespace gsyn::test {

/// Always NCHW, as PyTorch has it.
struct Array {
  TensorShape shape{{1}};
  std::vector<double> values = std::vector<double>(shape.count());
};

double dot(const Array& a, const Array& b);
/// The nearest value of that type.
double rounded(double value, ElementType type);
/// To the rounding of `type`, relative to the largest value. Integers, infinities and NaN must be the same.
::testing::AssertionResult agrees(const Array& found, const Array& expected, ElementType type);

struct Placement {
  Format format = Format::nhwc;
  Index halo = 0;
  Index skew = 0;  ///< the elements by which it is off alignment
};

class Placed {
 public:
  Placed(Backend& backend, const Array& array, ElementType type = ElementType::float32, const Placement& where = {});

  const TensorView& view() const { return view_; }
  /// It fails the test if the memory around the view has changed.
  Array read() const;

 private:
  Backend* backend_;
  TensorShape shape_;
  std::vector<Index> offsets_;  ///< of each value
  Index elements_ = 0;
  Memory memory_{nullptr, nullptr};
  TensorView view_;
};

}  // namespace gsyn::test
