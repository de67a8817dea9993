// The GPU's products for real activity with few rows or few columns, against `reference`.

#include "cases.hpp"
#include "compute/ops/linear.hpp"

namespace gsyn::test {
namespace {

class ThinTest : public RouteTest {};

// Gives the input and the output a frame of new values for each step.
Call in_block(Call call, Dice& dice, Index steps) {
  call.steps = steps;
  for (Tensor* tensor : {&call.inputs[0], &call.outputs[0]}) {
    tensor->layout.frame = round_up(std::ssize(tensor->memory), 64);
    tensor->memory = dice.packed({1, 1, 1, steps, tensor->layout.frame}).memory;
  }
  return call;
}

TEST_P(ThinTest, DenseOfAnyRows) {
  for (int seed = 0; seed < 48; ++seed) {
    Dice dice(seed);
    const Dims in{dice.pick<Index>({1, 5, 16, 17, 33, 70}), 1, 1, 1, dice.pick<Index>({3, 96, 1001, 2500})};
    const Dims out{in.n, 1, 1, 1, dice.pick<Index>({96, 131, 520})};
    const bool transposed = dice.coin();
    const Call call{
        transposed ? AnyOp(DenseTranspose{}) : AnyOp(Dense{}),
        {dice.packed(in), dice.packed(transposed ? Dims{in.f, 1, 1, 1, out.f} : Dims{out.f, 1, 1, 1, in.f})},
        {dice.packed(out)},
        dice.blend()};
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    expect_like_reference(in_block(call, dice, dice.pick<Index>({1, 1, 3})));
  }
}

TEST_P(ThinTest, ConvToFewFeatures) {
  for (int seed = 0; seed < 60; ++seed) {
    Dice dice(~seed);
    const auto many = dice.pick<Index>({16, 20, 64});
    const auto few = dice.pick<Index>({1, 2, 3, 8, 13, 16});
    const bool transposed = seed % 3 > 0;
    const Case both =
        conv_case_on(seed, random_slide(dice, transposed ? few : many, transposed ? many : few, false), 1);
    const Call& call = transposed ? both.adjoint : both.forward;
    SCOPED_TRACE(both.text);
    expect_like_reference(seed % 4 == 0 ? in_block(call, dice, 3) : call);
  }
}

class LibraryChoiceTest : public RouteTest {
 protected:
  std::string route_for(Index rows, Index width, Storage storage, Index steps) {
    const Layout side = Layout::nhwc({rows, 1, 1, 1, width});
    const Signature signature{
        {side, Layout::nhwc({width, 1, 1, 1, width})}, {side}, Blend::add(), storage, Precision::float32, steps};
    return backend().kernels().best(Dense{}, signature).route;
  }
};

TEST_P(LibraryChoiceTest, OnlySmallSingleStepsGoToCublas) {
  EXPECT_EQ(route_for(4, 512, Storage::real, 1), "cublas");
  EXPECT_EQ(route_for(4, 512, Storage::spikes, 1), "cublas");
  EXPECT_EQ(route_for(4, 512, Storage::bits, 1), "native+events");
  EXPECT_EQ(route_for(4, 512, Storage::real, 32), "native+events");
  EXPECT_EQ(route_for(16, 8192, Storage::real, 1), "native+events");
}

GSYN_TEST_ROUTES(ThinTest, gpu_adaptive, gpu_native);
GSYN_TEST_ROUTES(LibraryChoiceTest, gpu_auto);

}  // namespace
}  // namespace gsyn::test
