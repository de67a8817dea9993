#include <gmock/gmock.h>

#include "random_cases.hpp"

namespace gsyn::test {
namespace {

using enum ElementType;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

template <class... Parts>
auto refuses(const Parts&... parts) {
  return ThrowsMessage<std::invalid_argument>(AllOf(HasSubstr(parts)...));
}

class ErrorTest : public OpsTest {
 protected:
  // Spoils each argument of each pass in turn. The call must throw, and leave all outputs as they were.
  void expect_refusals(const std::function<void(TensorView&)>& spoil, const std::string& part) {
    Context context = make_context();
    for (const Family& of : families()) {
      Dice dice(1);
      Case problem = random_case(dice, of, float32);
      for (const Pass& pass : of.passes) {
        for (const std::string& name : pass.outputs)
          problem.arrays.try_emplace(name, random_array(dice, of.shape_of(name, problem), float32));
        for (const Names& names : {pass.inputs, pass.outputs}) {
          for (const std::string& name : names) {
            SCOPED_TRACE(pass.function + ": " + name);
            Pass spoiled = pass;
            spoiled.call = [&](Arguments arguments) {
              spoil(arguments.views.at(name));
              EXPECT_THAT([&] { pass.call(arguments); }, refuses(part, "found", "expected"));
            };
            for (const auto& [output, after] : run(backend(), context, of, spoiled, problem, {float32}))
              EXPECT_TRUE(agrees(after, problem.arrays.at(output), type_of(pass, output, float32))) << output;
          }
        }
      }
    }
  }

  TensorView tensor(const Extents& nchw, ElementType type = float32) {
    return kept_.emplace_back(backend(), Array{{nchw, Format::nchw}}, type).view();
  }

 private:
  std::vector<Placed> kept_;
};

TEST_P(ErrorTest, AWrongShapeWritesNothing) {
  expect_refusals([](TensorView& view) { view.shape.extents.back() += 1000; }, "");
}

TEST_P(ErrorTest, MixedDevicesWriteNothing) {
  expect_refusals(
      [](TensorView& view) { view.device = view.device == Device::cpu ? Device::cuda : Device::cpu; },
      GetParam().device == Device::cpu ? "found device cuda, expected cpu" : "found device cpu, expected cuda");
}

TEST_P(ErrorTest, AWrongTypeWritesNothing) {
  expect_refusals([](TensorView& view) { view.type = bfloat16; }, "bfloat16");
  expect_refusals([](TensorView& view) { view.type = static_cast<ElementType>(9); }, "found type unknown");
}

TEST_P(ErrorTest, ANullPointerWritesNothing) {
  expect_refusals([](TensorView& view) { view.data = nullptr; }, "a null pointer");
}

TEST_P(ErrorTest, MessagesNameTheArgumentAndBothValues) {
  Context context = make_context();
  const TensorView x = tensor({2, 4, 6, 5});
  const TensorView y = tensor({2, 4, 6, 5});
  const TensorView weights = tensor({4, 4, 3, 3});
  const TensorView bytes = tensor({2, 4, 6, 5}, int8);
  const auto conv = [&](const ops::ConvOptions& options) {
    return [&, options] { ops::conv(context, x, weights, {}, y, options); };
  };
  EXPECT_THAT(conv({}), refuses("conv: y: found shape [2, 6, 5, 4] (NHWC), expected [2, 4, 3, 4] (NHWC)"));
  EXPECT_THAT(conv({.groups = 3}), refuses("groups: found 3", "4 input and 4 output"));
  EXPECT_THAT(conv({.groups = 2}), refuses("weights: found shape [4, 3, 3, 4]", "[4, 3, 3, 2]"));
  EXPECT_THAT(conv({.stride = {1, 1, 1}}), refuses("stride: found [1, 1, 1]", "2 spatial axes"));
  EXPECT_THAT(conv({.stride = {0}}), refuses("stride: found 0, expected 1 to"));
  EXPECT_THAT(conv({.dilation = {3}}), refuses("x: found a padded height of 6, expected at least the window's 7"));
  EXPECT_THAT([&] { ops::lrn(context, bytes, y); }, refuses("lrn: x: found type int8", "float16 or bfloat16"));
  EXPECT_THAT([&] { ops::lrn(context, x, x); }, refuses("y: found memory that overlaps x"));
  EXPECT_THAT([&] { ops::lrn(context, x, y, {.k = 0}); }, refuses("k: found 0, expected at least"));
  EXPECT_THAT([&] { ops::lrn(context, x, y, {}, {std::nan(""), 0}); }, refuses("alpha: found nan"));
  EXPECT_THAT([&] { ops::lp_pool(context, x, y, {.power = 0.5}); }, refuses("power: found 0.5, expected at least 1"));
  EXPECT_THAT([&] { ops::lp_pool(context, x, y, {.width = 5}); }, refuses("width: found 5, expected 1 to 4"));
  EXPECT_THAT([&] { ops::pool(context, bytes, y, {}, {.mode = ops::PoolMode::average}); },
              refuses("x: found type int8"));
  EXPECT_THAT([&] { ops::pool_gradient(context, x, {}, y, {.kernel = {1}}); }, refuses("winners: found none"));
  EXPECT_THAT([&] { ops::pool_shape(x.shape, {.padding = {{2}}}); }, refuses("padding", "wholly beyond the edge"));
  EXPECT_THAT([&] { x.crop({3}, {3}); }, refuses("crop: before and after: found [3] and [3]"));
  EXPECT_THAT([&] { context.set_workspace_limit(-1); }, refuses("found -1, expected 0 or more"));
  EXPECT_THAT([&] { context.set_route("fast"); }, refuses("route: found 'fast'", "auto"));

  TensorView folded = y;
  folded.strides = {120, 20, 2, 1};
  EXPECT_THAT([&] { ops::change_layout(context, x, folded); }, refuses("y: found strides [120, 20, 2, 1]"));
}

GSYN_TEST_ROUTES(ErrorTest, cpu_auto, gpu_auto);

}  // namespace
}  // namespace gsyn::test
