#pragma once

// Every public operation in one form, so that each test can take them all. A family is a forward pass and its
// gradients. Its arrays go by the names in gsyn/ops.hpp, and the gradient of `a` is `da`.

#include <functional>
#include <map>
#include <string>

#include "../kernels/harness.hpp"
#include "arrays.hpp"
#include "gsyn/ops.hpp"

namespace gsyn::test {

using Names = std::vector<std::string>;
using Arrays = std::map<std::string, Array>;

struct Options {
  std::map<std::string, std::vector<double>> lists;

  double number(const std::string& name) const { return lists.at(name).at(0); }
  Index integer(const std::string& name) const { return static_cast<Index>(number(name)); }
  Extents extents(const std::string& name) const { return {lists.at(name).begin(), lists.at(name).end()}; }
};

struct Case {
  Options options;
  Arrays arrays;
};

struct Arguments {
  Context& context;
  const Options& options;
  std::map<std::string, TensorView> views;
  ops::Scaling scaling;

  const TensorView& operator[](const std::string& name) const { return views.at(name); }
};

struct Pass {
  std::string function;
  Names inputs;
  Names outputs;
  std::function<void(const Arguments&)> call;
  std::vector<ElementType> integers{};  ///< that it takes beside the floating types
};

enum class Size { small, large };

struct Family {
  std::string name;
  /// Options and inputs, without their values and without `dy`.
  std::function<Case(Dice&, Size)> draw;
  std::function<TensorShape(const Case&)> y_shape;
  std::vector<Pass> passes;  ///< the first gives `y`
  Names linear_in{};

  /// The shape of any output.
  TensorShape shape_of(const std::string& array, const Case& problem) const;
};

const std::vector<Family>& families();
const Family& family(const std::string& name);

inline const std::vector floating_types{ElementType::float32, ElementType::float64, ElementType::float16,
                                        ElementType::bfloat16};

/// The type of the array of that name, where the data have `data`.
ElementType type_of(const Pass& pass, const std::string& name, ElementType data);

struct Setting {
  ElementType type = ElementType::float64;
  std::function<Placement()> place = [] { return Placement{}; };
  ops::Scaling scaling{};
};

/// The pass's outputs. Those that `problem` lacks start as NaN.
Arrays run(Backend& backend, Context& context, const Family& of, const Pass& pass, const Case& problem,
           const Setting& setting = {});

/// A RouteTest through the public functions.
class OpsTest : public RouteTest {
 protected:
  Context make_context() const;
};

}  // namespace gsyn::test

#define GSYN_TEST_ALL_ROUTES(suite)                                                                           \
  GSYN_TEST_ROUTES(suite, cpu_reference, cpu_onednn, cpu_events, cpu_auto, gpu_native, gpu_events, gpu_cudnn, \
                   gpu_cudnn_nchw, gpu_auto)
