// GPU tensors past 2^31 elements, checked against `reference` at sampled positions. Too slow for compute-sanitizer.

#include "compute/ops/linear.hpp"
#include "compute/ops/monitor.hpp"
#include "compute/ops/pool.hpp"
#include "compute/ops/update.hpp"
#include "harness.hpp"
#include "neurons/built_in.hpp"

namespace gsyn::test {
namespace {

constexpr Index past_int32 = Index{1} << 31;
constexpr Index bytes_needed = Index{38} << 30;

// A buffer that repeats a random block of prime length, so that the host knows each element without holding it.
class HugeBuffer {
 public:
  HugeBuffer(Backend& backend, Index elements, int seed)
      : backend_(backend),
        block_(Dice(seed).packed({1, 1, 1, 1, 4'000'037}).memory),
        memory_(backend.allocate(float_bytes(elements))) {
    for (Index at = 0; at < elements; at += std::ssize(block_)) {
      backend.upload(data() + at, block_.data(), float_bytes(std::min(std::ssize(block_), elements - at)));
    }
    backend.finish();
  }

  float* data() const { return reinterpret_cast<float*>(memory_.get()); }

  Tensor initial(const Layout& part) const {
    Tensor tensor{std::vector<float>(part.span()), {part.extent, part.stride}};
    for (Index i = 0; i < part.span(); ++i) tensor.memory[i] = block_[(part.offset + i) % std::ssize(block_)];
    return tensor;
  }

  Tensor current(const Layout& part) const {
    Tensor tensor = initial(part);
    backend_.download(tensor.memory.data(), data() + part.offset, float_bytes(part.span()));
    backend_.finish();
    return tensor;
  }

 private:
  Backend& backend_;
  std::vector<float> block_;
  Memory memory_;
};

class HugeTest : public RouteTest {
 protected:
  void SetUp() override {
    RouteTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    if (backend().available_bytes() < bytes_needed) GTEST_SKIP() << "this test needs 38 GiB of free GPU memory";
  }

  // Delivers from a store with a halo into the second channel, and checks the ends, the middle and the crossings.
  void expect_sampled_delivery(const AnyOp& op, const Dims& from, const Dims& to, const std::vector<Tensor>& weights) {
    ASSERT_GT(std::min(from.count(), to.count()), past_int32);
    const DataStore store(from, {{0, 1, 2}, {0, 1, 1}});
    const Layout in = from.cells() > 1 ? store.interior() : Layout::nhwc(from);
    Layout out = Layout::nhwc(to);
    out.offset = Layout::alignment;
    const HugeBuffer activity(backend(), in.offset + in.span(), 1);
    const HugeBuffer gsyn(backend(), out.offset + out.span(), 2);
    Binding binding{{{activity.data(), in}}, {{gsyn.data(), out}}};
    Memory device_weights(nullptr, nullptr);
    for (const Tensor& tensor : weights) {
      device_weights = copy_to(backend(), tensor.memory.data(), float_bytes(std::ssize(tensor.memory)));
      binding.inputs.push_back({device_weights.get(), tensor.layout});
    }
    ASSERT_TRUE(launch(backend(), route(), op, binding, Blend::add()));

    const Index middle = from.n / 2;
    for (const Index n :
         {Index{0}, middle - 1, middle, middle + 1, past_int32 / in.stride.n, past_int32 / out.stride.n, from.n - 1}) {
      Call call{op, {activity.initial(in.crop_batch(n, 1))}, {gsyn.initial(out.crop_batch(n, 1))}, Blend::add()};
      call.inputs.insert(call.inputs.end(), weights.begin(), weights.end());
      EXPECT_TRUE(agrees(gsyn.current(out.crop_batch(n, 1)), run_reference(call)[0])) << "sample " << n;
    }
  }
};

class HugeWindowTest : public HugeTest {};
class HugeDenseTest : public HugeTest {};
class HugeNativeTest : public HugeTest {};

constexpr Dims wide{11501, 1, 131, 127, 12};
constexpr Dims narrow{11501, 1, 130, 125, 12};
const Window window{{WindowAxis{}, {2}, {3}}};

TEST_P(HugeWindowTest, Pool) { expect_sampled_delivery(Pool{window}, wide, narrow, {}); }

TEST_P(HugeWindowTest, Conv) {
  expect_sampled_delivery(Conv{window}, wide, narrow, {Dice(3).packed({12, 1, 2, 3, 12})});
}

TEST_P(HugeWindowTest, ConvTranspose) {
  expect_sampled_delivery(ConvTranspose{{window}}, narrow, wide, {Dice(3).packed({12, 1, 2, 3, 12})});
}

TEST_P(HugeDenseTest, Dense) {
  constexpr Index batch = 8'700'001;
  expect_sampled_delivery(Dense{}, {batch, 1, 1, 1, 250}, {batch, 1, 1, 1, 260}, {Dice(3).packed({260, 1, 1, 1, 250})});
}

TEST_P(HugeNativeTest, PoolsOneSampleThatCudnnDeclines) {
  const Layout in = Layout::nhwc({1, 1, 70000, 4000, 8});
  const Layout out = Layout::nhwc({1, 1, 35000, 2000, 8});
  const Pool pool{{{WindowAxis{}, {2, 2}, {2, 2}}}};
  const HugeBuffer activity(backend(), in.span(), 1);
  const HugeBuffer gsyn(backend(), out.span(), 2);
  const Binding binding{{{activity.data(), in}}, {{gsyn.data(), out}}};
  EXPECT_FALSE(launch(backend(), "cudnn", pool, binding, Blend::add()));
  ASSERT_TRUE(launch(backend(), route(), pool, binding, Blend::add()));
  for (const Index y : {0, 33554, 34999}) {
    const Layout rows = in.crop_space({0, 2 * y, 0}, {1, 2, 4000});
    const Layout row = out.crop_space({0, y, 0}, {1, 1, 2000});
    const Call call{pool, {activity.initial(rows)}, {gsyn.initial(row)}, Blend::add()};
    EXPECT_TRUE(agrees(gsyn.current(row), run_reference(call)[0])) << "row " << y;
  }
}

TEST_P(HugeNativeTest, UpdatesAndCountsEveryNeuron) {
  const Layout layout = Layout::nhwc(wide);
  const HugeBuffer channel(backend(), layout.span(), 1);
  const HugeBuffer activity(backend(), layout.span(), 2);
  const Clock now{0, wide.n};
  const Memory clock = copy_to(backend(), &now, sizeof(now));
  const Memory monitor = backend().allocate(sizeof(Monitor));
  const Binding binding{.inputs = {{channel.data(), layout}, {}},
                        .outputs = {{activity.data(), layout}, {monitor.get(), {}}},
                        .clock = reinterpret_cast<const Clock*>(clock.get())};
  ASSERT_TRUE(launch(backend(), route(), Update::of(equations::built_in_step("linear")), binding, {}));
  for (const Index n : {Index{0}, past_int32 / layout.stride.n, wide.n - 1}) {
    EXPECT_TRUE(identical(activity.current(layout.crop_batch(n, 1)), channel.initial(layout.crop_batch(n, 1))));
  }
  Monitor seen;
  backend().download(&seen, monitor.get(), sizeof(seen));
  backend().finish();
  // One random value in 2^24 is zero.
  EXPECT_NEAR(static_cast<double>(seen.active), static_cast<double>(wide.count()), 4000);
}

GSYN_TEST_ROUTES(HugeWindowTest, gpu_cudnn, gpu_cudnn_nchw, gpu_native);
GSYN_TEST_ROUTES(HugeDenseTest, gpu_cudnn, gpu_cudnn_nchw, gpu_cublas, gpu_events, gpu_native);
GSYN_TEST_ROUTES(HugeNativeTest, gpu_native);

}  // namespace
}  // namespace gsyn::test
