#pragma once

#include <gmock/gmock.h>

#include "gsyn/simulation.hpp"
#include "tests/kernels/harness.hpp"

namespace gsyn::test {

inline std::vector<float> random_values(Dice& dice, Index count, bool binary = false) {
  std::vector<float> values(count);
  for (float& value : values) value = binary ? (dice.between(0, 3) == 0 ? 1.0F : 0.0F) : dice.value();
  return values;
}

inline auto near(const std::vector<float>& expected) {
  return ::testing::Pointwise(::testing::FloatNear(1e-5F), expected);
}

inline auto refuses(const std::string& part) {
  return ::testing::ThrowsMessage<std::invalid_argument>(::testing::HasSubstr(part));
}

/// A host's buffer on the device under test.
class HostBuffer {
 public:
  HostBuffer(Backend& backend, const std::vector<float>& values)
      : backend_(backend), count_(std::ssize(values)), memory_(copy_to(backend, values.data(), float_bytes(count_))) {
    backend.finish();
  }

  float* data() const { return reinterpret_cast<float*>(memory_.get()); }
  ConstTensorView view(const Extents& shape) const {
    return {data(), {shape}, ElementType::float32, backend_.device()};
  }
  std::vector<float> values() const {
    std::vector<float> copy(count_);
    backend_.download(copy.data(), data(), float_bytes(count_));
    backend_.finish();
    return copy;
  }

 private:
  Backend& backend_;
  Index count_;
  Memory memory_;
};

}  // namespace gsyn::test
