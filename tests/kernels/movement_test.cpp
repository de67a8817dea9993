// Copies, permutes, halos and rings on each device, against loops written here.

#include "compute/ops/movement.hpp"

#include "harness.hpp"

namespace gsyn::test {
namespace {

class MovementTest : public RouteTest {
 protected:
  Tensor result_of(const Call& call) { return run(backend(), route(), call).value()[0]; }

  template <class Value>
  void expect_blended(const Call& call, const Value& value_at) {
    Tensor expected = call.outputs[0];
    for_each_position(expected.layout.extent, [&](const Dims& at) {
      const float old = call.blend.beta == 0 ? 0 : call.blend.beta * expected[at];
      expected[at] = call.blend.alpha * value_at(at) + old;
    });
    EXPECT_TRUE(agrees(result_of(call), expected));
  }

  void expect_copy(const Tensor& in, const Tensor& out, Blend blend) {
    expect_blended({Copy{}, {in}, {out}, blend}, [&in](const Dims& at) { return in[at]; });
  }
};

Dims random_extent(Dice& dice) { return dice.extent(dice.pick<Index>({1, 3, 4, 8, 9, 20, 64, 70, 132})); }

// Walks back and forth, or round and round, one cell at a time.
Index walked_to(Index position, Index length, Border::Rule rule) {
  while (position < 0 || position >= length) {
    if (rule == Border::Rule::wrap) {
      position += position < 0 ? length : -length;
    } else {
      position = position < 0 ? -1 - position : 2 * length - 1 - position;
    }
  }
  return position;
}

struct HaloCase {
  Dims interior;
  Halo halo;
  Border border;

  explicit HaloCase(Dice& dice)
      : interior(dice.extent(dice.pick<Index>({1, 3, 4}))),
        halo(dice.halo(interior, dice.pick<Index>({2, 2, 11}))),
        border{dice.pick({Border::Rule::mirror, Border::Rule::wrap})} {}

  Dims source(const Dims& at) const {
    Spatial cell = at.space();
    for (int axis = 0; axis < spatial_axes; ++axis) {
      cell[axis] = walked_to(cell[axis] - halo.before[axis], interior.space()[axis], border.rule);
    }
    return Dims::of(at.n, cell, at.f);
  }
};

TEST_P(MovementTest, CopiesAStoreIntoAChannel) {
  for (int seed = 0; seed < 30; ++seed) {
    Dice dice(seed);
    const Dims extent = random_extent(dice);
    const Blend blend = dice.blend();
    const Tensor store = dice.activity(extent);
    expect_copy(store, dice.channel(extent, blend), blend);
  }
}

TEST_P(MovementTest, PermutesToNchwAndBack) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Dims extent = random_extent(dice);
    const Blend blend = dice.blend();
    const Tensor store = dice.activity(extent);
    Tensor planar{dice.packed({1, 1, 1, 1, extent.count() + 8}).memory, Layout::nchw(extent)};
    planar.layout.offset = dice.pick<Index>({0, 0, 4, 3});
    expect_copy(store, planar, blend);
    expect_copy(planar, store, blend);
  }
}

TEST_P(MovementTest, BroadcastsABias) {
  for (int seed = 0; seed < 20; ++seed) {
    Dice dice(seed);
    const Dims extent = random_extent(dice);
    Tensor bias = dice.packed({1, 1, 1, 1, extent.f});
    bias.layout = bias.layout.broadcast(extent);
    expect_blended({Copy{}, {bias}, {dice.channel(extent, Blend::add())}, Blend::add()},
                   [&bias](const Dims& at) { return bias.memory[at.f]; });
  }
}

TEST_P(MovementTest, FillsOnlyItsView) {
  for (int seed = 0; seed < 20; ++seed) {
    Dice dice(seed);
    expect_blended({Fill{2.5F}, {}, {dice.activity(random_extent(dice))}, dice.blend()},
                   [](const Dims&) { return 2.5F; });
  }
}

TEST_P(MovementTest, FillsMirrorAndWrapHalos) {
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    const HaloCase c(dice);
    const Tensor store = dice.packed(c.halo.around(c.interior));
    const Tensor interior{store.memory, c.halo.strip_from(store.layout)};
    expect_blended({FillHalo{c.halo, c.border}, {}, {store}}, [&](const Dims& at) { return interior[c.source(at)]; });
  }
}

TEST_P(MovementTest, FoldsAHaloOntoItsSources) {
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    const HaloCase c(dice);
    const Tensor whole = dice.packed(c.halo.around(c.interior));
    Tensor sums{std::vector<float>(c.interior.count()), Layout::nhwc(c.interior)};
    for_each_position(whole.layout.extent, [&](const Dims& at) { sums[c.source(at)] += whole[at]; });
    const Blend blend = dice.blend();
    const Tensor channel = dice.channel(c.interior, blend);
    expect_blended({FoldHalo{c.halo, c.border}, {whole}, {channel}, blend}, [&](const Dims& at) { return sums[at]; });
    const Tensor interior{whole.memory, c.halo.strip_from(whole.layout)};
    expect_blended({FoldHalo{c.halo, {}}, {whole}, {channel}, blend}, [&](const Dims& at) { return interior[at]; });
  }
}

TEST_P(MovementTest, RingsReturnPastFramesSinceTheRestart) {
  constexpr Ring ring{3};
  constexpr Index restart_period = 5;
  for (const Index features : {3, 4}) {
    Dice dice(1);
    const Dims extent = dice.extent(features);
    Tensor history{std::vector<float>(ring.slots * extent.count()), Layout::nhwc(extent)};
    std::vector<Tensor> frames;
    for (Index step = 0; step < 2 * restart_period; ++step) {
      for (Index lag = 1; lag <= ring.slots; ++lag) {
        const Call read{RingRead{ring, lag, restart_period}, {history}, {dice.activity(extent)}, {}, {step}};
        expect_blended(read, [&](const Dims& at) { return lag > step % restart_period ? 0 : frames[step - lag][at]; });
      }
      frames.push_back(dice.activity(extent));
      history = result_of({RingWrite{ring}, {frames.back()}, {history}, {}, {step}});
    }
  }
}

GSYN_TEST_ROUTES(MovementTest, cpu_reference, gpu_native);

}  // namespace
}  // namespace gsyn::test
