#include "cases.hpp"

#include <cmath>
#include <sstream>

#include "compute/ops/linear.hpp"
#include "compute/ops/pool.hpp"

namespace gsyn::test {
namespace {

Case make_case(Dice& dice, int seed, const Slide& slide, const AnyOp& forward, const AnyOp& adjoint) {
  const Blend blend = dice.blend();
  std::ostringstream text;
  text << "seed " << seed << ": " << slide << " alpha " << blend.alpha << " beta " << blend.beta;
  return {{forward, {dice.activity(slide.wide)}, {dice.channel(slide.narrow, blend)}, blend},
          {adjoint, {dice.activity(slide.narrow)}, {dice.channel(slide.wide, blend)}, blend},
          text.str()};
}

Case with_weights(Case both, const Tensor& weights) {
  both.forward.inputs.push_back(weights);
  both.adjoint.inputs.push_back(weights);
  return both;
}

}  // namespace

Case conv_case(int seed) {
  Dice dice(~seed);
  const auto groups = dice.pick<Index>({1, 1, 1, 2, 3});
  const auto inputs = dice.pick<Index>({1, 2, 3, 4, 7, 8, 20});
  const auto outputs = dice.pick<Index>({1, 3, 5, 8, 12, 33});
  return conv_case_on(seed, random_slide(dice, groups * inputs, groups * outputs, false), groups);
}

Case conv_case_on(int seed, const Slide& slide, Index groups) {
  Dice dice(seed);
  const Conv conv{slide.window, groups};
  Case both = make_case(dice, seed, slide, conv, ConvTranspose{conv});
  both.text += " groups " + std::to_string(groups);
  return with_weights(both, dice.packed(Dims::of(slide.narrow.f, slide.window.kernel(), slide.wide.f / groups)));
}

Case dense_case(int seed) {
  Dice dice(seed);
  Slide ends{{}, dice.extent(dice.between(1, 6)), {}};
  ends.narrow = {ends.wide.n, 1, 1, 1, dice.between(1, 40)};
  if (dice.coin()) ends.narrow = {ends.wide.n, 1, dice.between(2, 3), dice.between(4, 5), dice.between(1, 3)};
  if (seed % 5 == 0) ends.wide = {ends.wide.n, 1, 1, 1, dice.between(1, 700)};
  const Case both = make_case(dice, seed, ends, Dense{}, DenseTranspose{});
  return with_weights(both, dice.packed({ends.narrow.per_sample(), 1, 1, 1, ends.wide.per_sample()}));
}

Case pool_case(int seed) {
  Dice dice(~seed);
  const auto features = dice.pick<Index>({1, 3, 4, 6, 8, 20, 67, 72});
  return pool_case_on(seed, random_slide(dice, features, features, true));
}

Case pool_case_on(int seed, const Slide& slide) {
  Dice dice(seed);
  const Pool pool{slide.window, std::array{Pool::Mode::max, Pool::Mode::average, Pool::Mode::sum}.at(seed % 3),
                  dice.coin()};
  Case both = make_case(dice, seed, slide, pool, PoolTranspose{pool});
  both.text += " mode " + std::to_string(seed % 3);
  if (pool.mode == Pool::Mode::max) {
    Tensor& activity = both.forward.inputs[0];
    for_each_position(slide.wide, [&](const Dims& at) { activity[at] = std::round(4 * activity[at]) / 4; });
    both.adjoint.inputs.push_back(run_reference({PoolWinners{pool}, {activity}, {dice.packed(slide.narrow)}})[0]);
  }
  return both;
}

}  // namespace gsyn::test
