#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "compute/ops/backend.hpp"
#include "compute/ops/window.hpp"
#include "core/stores.hpp"

namespace gsyn::test {

/// A buffer on the host, and the part of it that an op is given.
struct Tensor {
  std::vector<float> memory;
  Layout layout;

  float& operator[](const Dims& at) { return memory.at(layout.at(at)); }
  float operator[](const Dims& at) const { return memory.at(layout.at(at)); }
};

struct Call {
  AnyOp op;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  Blend blend = Blend::overwrite();
  Clock clock{};
  Storage storage = Storage::real;  ///< for bits and counts, the first input is packed on its way to the device
  Precision precision = Precision::float32;
  Index steps = 1;
  MethodTally* tally = nullptr;  ///< if set, it is filled in
};

template <class Visit>
void for_each_position(const Dims& extent, const Visit& visit) {
  for (Index i = 0; i < extent.count(); ++i) visit(unravel(i, extent));
}

/// Seeded geometry and values.
class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}

  Index between(Index least, Index most) { return least + static_cast<Index>(engine_() % (most - least + 1)); }
  bool coin() { return between(0, 1) == 1; }
  /// In [-1, 1).
  float value() { return static_cast<float>(between(0, 0xFFFFFF)) * 0x1p-23F - 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return *(choices.begin() + between(0, std::ssize(choices) - 1));
  }

  /// Batch, height, width and features all differ, and so does the depth where there is one.
  Dims extent(Index features);
  Halo halo(const Dims& extent, Index widest);
  Blend blend();
  Tensor packed(const Dims& extent);
  /// Values in a data store whose halo is often wider than the view. The rest of it holds a huge number.
  Tensor activity(const Dims& extent);
  /// The second of three GSyn channels. It holds values or, where `blend` must not read them, NaN.
  Tensor channel(const Dims& extent, Blend blend);

 private:
  std::mt19937 engine_;
};

/// A window from `wide` to `narrow`.
struct Slide {
  Window window;
  Dims wide;
  Dims narrow;
};

/// With `for_pooling`, the window is undilated and always holds a cell.
Slide random_slide(Dice& dice, Index wide_features, Index narrow_features, bool for_pooling);
std::ostream& operator<<(std::ostream& out, const Slide& slide);

/// Device memory that holds a copy of `bytes` from the host.
Memory copy_to(Backend& backend, const void* host, Index bytes);

/// Plans a kernel with its scratch memory, and runs it on operands that are already on the device.
[[nodiscard]] bool launch(Backend& backend, std::string_view route, const AnyOp& op, Binding binding, Blend blend,
                          Storage storage = Storage::real, Precision precision = Precision::float32);

/// The same layout over a bit for each value.
Tensor as_bits(const Tensor& spikes);
/// The outputs after the call, or nothing where the route declines it.
std::optional<std::vector<Tensor>> run(Backend& backend, std::string_view route, const Call& call);
std::vector<Tensor> run_reference(Call call);

/// Within the view, to float32 rounding relative to the largest value. Outside it, bit for bit.
::testing::AssertionResult agrees(const Tensor& found, const Tensor& expected);
::testing::AssertionResult identical(const Tensor& found, const Tensor& expected);

struct Target {
  Device device;
  std::string route;
};

void PrintTo(const Target& target, std::ostream* out);

/// Runs once for each route. It skips where the device is absent, unless GSYN_REQUIRE_GPU=1 makes that a failure.
class RouteTest : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  std::unique_ptr<Backend> make_backend() const;
  Backend& backend() { return *backend_; }
  const std::string& route() const { return GetParam().route; }
  void expect_like_reference(const Call& call);

 private:
  std::unique_ptr<Backend> backend_;
};

inline const Target cpu_auto{Device::cpu, "auto"};
inline const Target gpu_auto{Device::cuda, "auto"};
inline const Target cpu_reference{Device::cpu, "reference"};
inline const Target cpu_onednn{Device::cpu, "onednn"};
inline const Target cpu_events{Device::cpu, "events"};
inline const Target cpu_adaptive{Device::cpu, "onednn+events"};
inline const Target gpu_events{Device::cuda, "events"};
inline const Target gpu_adaptive{Device::cuda, "native+events"};
inline const Target gpu_native{Device::cuda, "native"};
inline const Target gpu_cudnn{Device::cuda, "cudnn"};
inline const Target gpu_cudnn_nchw{Device::cuda, "cudnn_nchw"};
inline const Target gpu_cublas{Device::cuda, "cublas"};

}  // namespace gsyn::test

/// Test names end in the device and the route, as in ConvTest.Forward/cuda_cudnn.
#define GSYN_TEST_ROUTES(suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values(__VA_ARGS__), ::testing::PrintToStringParamName())
