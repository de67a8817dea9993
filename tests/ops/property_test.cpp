#include <numeric>

#include "compute/cpu/cpu_backend.hpp"
#include "random_cases.hpp"

namespace gsyn::test {
namespace {

using enum ElementType;

Arrays run_reference(const Family& of, const Pass& pass, const Case& problem, ops::Scaling scaling) {
  static const std::unique_ptr<Backend> cpu = make_cpu_backend();
  Context context;
  context.set_route("reference");
  return run(*cpu, context, of, pass, problem, {.scaling = scaling});
}

// Mostly one format without gaps, as most callers have it. Otherwise each tensor has a layout of its own.
std::function<Placement()> random_placements(Dice& dice) {
  const Index kind = dice.between(0, 5);
  if (kind < 4) return [kind] { return Placement{kind == 0 ? Format::nchw : Format::nhwc}; };
  return [&dice] {
    return Placement{dice.coin() ? Format::nchw : Format::nhwc, dice.between(0, 2), dice.pick<Index>({0, 0, 1})};
  };
}

bool takes(const Pass& pass, ElementType type) {
  return is_floating(type) || std::ranges::count(pass.integers, type) > 0;
}

// The routes that must take some of the cases themselves, instead of handing them on. docs/reference/operations.md has
// this as a table.
bool should_take(const std::string& route, const std::string& function, ElementType type) {
  if (route == "reference" || route == "native") return true;
  const auto among = [&function](const Names& names) { return std::ranges::count(names, function) > 0; };
  const bool conv = function.find("conv") != std::string::npos;
  if (route == "events") return type == float32 && conv && !function.ends_with("weight_gradient");
  const bool pool = among({"max_pool", "average_pool", "sum_pool"});
  if (route == "onednn") return type == float32 && (conv || pool);
  if (type == bfloat16 && among({"bias_gradient", "lrn", "lrn_gradient"})) return false;
  if (type == float64 && route == "cudnn" && conv && function.ends_with("gradient")) return false;
  return is_floating(type) &&
         (conv || pool ||
          among({"average_pool_gradient", "sum_pool_gradient", "add_bias", "bias_gradient", "lrn", "lrn_gradient",
                 "batch_norm", "batch_norm_training", "batch_norm_training_gradient", "change_layout"}));
}

class PropertyTest : public OpsTest {
 protected:
  // Calls check(family, dice) for each seed of each family.
  static void for_each_draw(int seeds, const std::function<void(const Family&, Dice&)>& check) {
    for (const Family& of : families()) {
      for (int seed = 0; seed < seeds; ++seed) {
        SCOPED_TRACE(of.name + ", seed " + std::to_string(seed));
        Dice dice(seed);
        EXPECT_NO_THROW(check(of, dice));
      }
    }
  }

  // The outputs of all passes.
  Arrays run_all(Context& context, const Family& of, Case problem, const Setting& setting) {
    Arrays all;
    for (const Pass& pass : of.passes) {
      for (auto& [name, array] : run(backend(), context, of, pass, problem, setting)) all[name] = std::move(array);
      if (all.contains("winners")) problem.arrays["winners"] = all["winners"];
    }
    return all;
  }

  void expect_like_reference(Context& context, const Family& of, Dice& dice, ElementType type,
                             Size size = Size::small) {
    Case problem = random_case(dice, of, type, size);
    if (of.name.ends_with("pool") && dice.coin()) {
      // Spikes tie all the time, and leave whole windows at zero.
      for (double& value : problem.arrays["x"].values) value = dice.between(0, 3) == 0 ? 1 : 0;
    }
    const ops::Scaling scaling = is_floating(type) ? dice.pick<ops::Scaling>({{}, {}, {0.5, 1}, {-0.75, 0.5}, {2, 0}})
                                                   : dice.pick<ops::Scaling>({{}, {1, 1}});
    const Setting setting{type, random_placements(dice), scaling};
    for (const Pass& pass : of.passes) {
      if (!takes(pass, type)) continue;
      for (const std::string& name : pass.outputs) {
        if (scaling.beta != 0) problem.arrays.try_emplace(name, random_array(dice, of.shape_of(name, problem), type));
      }
      const Arrays expected = run_reference(of, pass, problem, scaling);
      const Arrays found = run(backend(), context, of, pass, problem, setting);
      for (const std::string& name : pass.outputs) {
        EXPECT_TRUE(agrees(found.at(name), expected.at(name), type_of(pass, name, type)))
            << pass.function << ": " << name << " in " << element_name(type) << " on " << context.last_route();
      }
      if (expected.contains("winners")) problem.arrays["winners"] = expected.at("winners");
      taken_[{pass.function, type}] |= context.last_route() == route();
    }
  }

  std::map<std::pair<std::string, ElementType>, bool> taken_;
};

TEST_P(PropertyTest, EveryTypeMatchesTheReference) {
  Context context = make_context();
  for (const ElementType type : {float32, float64, float16, bfloat16, int8, int32}) {
    for_each_draw(type == float32 ? 60 : 16,
                  [&](const Family& of, Dice& dice) { expect_like_reference(context, of, dice, type); });
  }
  if (route() == "auto") return;
  for (const auto& [call, taken] : taken_)
    EXPECT_EQ(taken, should_take(route(), call.first, call.second)) << call.first << " " << element_name(call.second);
}

TEST_P(PropertyTest, TheWorkspaceLimitHolds) {
  Context context = make_context();
  for (const Index limit : {20'000, 0}) {
    context.set_workspace_limit(limit);
    for_each_draw(10, [&](const Family& of, Dice& dice) {
      expect_like_reference(context, of, dice, dice.pick({float32, float32, float64, float16}));
      EXPECT_LE(context.workspace_bytes(), limit);
    });
  }
}

TEST_P(PropertyTest, GradientsMatchFiniteDifferences) {
  constexpr double step = 1e-7;
  Context context = make_context();
  for_each_draw(8, [&](const Family& of, Dice& dice) {
    Case problem = random_case(dice, of);
    // Values that keep their distance from zero and from each other, so that a step crosses no kink.
    std::vector<double>& x = problem.arrays["x"].values;
    for (Index i = 0; i < std::ssize(x); ++i) {
      x[i] = (0.1 + static_cast<double>(i) / static_cast<double>(x.size())) * (dice.coin() ? 1 : -1);
      std::swap(x[i], x[dice.between(0, i)]);
    }
    const Setting setting{float64, random_placements(dice)};
    int checked = 0;
    for (const auto& output : run_all(context, of, problem, setting)) {
      if (!output.first.starts_with("d")) continue;
      const std::string input = output.first.substr(1);
      const Array direction = random_array(dice, output.second.shape);
      const auto loss_at = [&](double distance) {
        Case moved = problem;
        for (std::size_t i = 0; i < direction.values.size(); ++i)
          moved.arrays[input].values[i] += distance * direction.values[i];
        return dot(run(backend(), context, of, of.passes[0], moved, setting).at("y"), problem.arrays["dy"]);
      };
      EXPECT_NEAR((loss_at(step) - loss_at(-step)) / (2 * step), dot(output.second, direction),
                  1e-6 * (1 + std::sqrt(dot(output.second, output.second))))
          << output.first;
      ++checked;
    }
    EXPECT_GT(checked, 0);
  });
}

TEST_P(PropertyTest, LinearPairsAreAdjoint) {
  Context context = make_context();
  for_each_draw(8, [&](const Family& of, Dice& dice) {
    if (of.linear_in.empty()) return;
    const Case problem = random_case(dice, of, float32);
    const Arrays found = run_all(context, of, problem, {float32, random_placements(dice)});
    const Array& y = found.at("y");
    for (const std::string& input : of.linear_in) {
      EXPECT_NEAR(dot(y, problem.arrays.at("dy")), dot(problem.arrays.at(input), found.at("d" + input)),
                  4e-6 * std::sqrt(dot(y, y)))
          << input;
    }
  });
}

TEST_P(PropertyTest, CallsRepeatBitForBit) {
  for_each_draw(3, [&, context = std::make_shared<Context>(make_context())](const Family& of, Dice& dice) {
    const Case problem = random_case(dice, of, float32);
    const Arrays first = run_all(*context, of, problem, {float32});
    for (const auto& [name, array] : run_all(*context, of, problem, {float32}))
      EXPECT_EQ(array.values, first.at(name).values) << name;
  });
}

GSYN_TEST_ALL_ROUTES(PropertyTest);

class LargePropertyTest : public PropertyTest {};

// The GPU's kernels share out their work differently once it fills the card.
TEST_P(LargePropertyTest, MatchesTheReference) {
  Context context = make_context();
  for_each_draw(6, [&](const Family& of, Dice& dice) {
    expect_like_reference(context, of, dice, dice.pick({float32, float32, float32, float16}), Size::large);
  });
}

GSYN_TEST_ROUTES(LargePropertyTest, gpu_auto);

}  // namespace
}  // namespace gsyn::test
