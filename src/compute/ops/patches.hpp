#pragma once

// Portable ops on patches, for the geometry that no convolution has.

#include <limits>

#include "compute/ops/kernel.hpp"
#include "compute/ops/patch_geometry.hpp"
#include "compute/ops/synapses.hpp"

namespace gsyn {

/// Inputs: the activity and, if it is weighted, [patches, entries]. The views of both layers may have a halo, which is
/// equally wide at both ends of an axis.
struct Patches {
  static constexpr std::string_view name = "patches";

  /// All but the first keep features apart. The last of equal maxima wins, and is numbered in NHWC order.
  enum class Mode { weighted, sum, max, winner };

  PatchGeometry geometry;
  Mode mode = Mode::weighted;
  bool backward = false;  ///< for weights and sums
  Spatial numbered_halo{};
  bool releases = false;  ///< whether its weights follow `release`
  Release release{RandomStream(0, "")};

  /// A position in a layer of these lengths as one in its view, or the reverse with a `sign` of -1.
  GSYN_HOST_DEVICE static Dims shifted(const Dims& at, const Dims& view, Index y, Index x, Index sign = 1) {
    return {at.n, 0, at.y + sign * (view.y - y) / 2, at.x + sign * (view.x - x) / 2, at.f};
  }

  void describe(OpTraits& traits) const;

  struct Body;
  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

struct Patches::Body {
  Patches op;
  View<const float> in;
  const float* weights;
  View<float> out;
  Blend blend;
  const Clock* clock;

  // `synapse` counts those into one output neuron, of which there are at most `fan_in`.
  GSYN_HOST_DEVICE double passed(float activity, const Dims& at, Index synapse, Index fan_in) const {
    if (!op.releases) return activity;
    const Index neuron = (at.y * out.extent().x + at.x) * out.extent().f + at.f;
    return op.release.passed(activity, *clock, at.n, neuron * fan_in + synapse);
  }

  GSYN_HOST_DEVICE double forward(const Dims& post) const {
    const PatchGeometry& g = op.geometry;
    const Range rows = g.y.covering(post.y);
    const Range columns = g.x.covering(post.x);
    double sum = 0;
    float most = -std::numeric_limits<float>::infinity();
    Index winner = -1;
    for (Dims pre{post.n, 0, rows.begin}; pre.y < rows.end; ++pre.y) {
      for (pre.x = columns.begin; pre.x < columns.end; ++pre.x) {
        const float* cell = &in[shifted(pre, in.extent(), g.y.pre, g.x.pre)];
        if (op.mode == Mode::weighted) {
          const float* weight = weights + g.patch_of(pre) * g.entries() + g.entry_of(pre, post);
          const Index first = ((pre.y - rows.begin) * columns.size() + pre.x - columns.begin) * g.inputs;
          for (Index f = 0; f < g.inputs; ++f)
            sum += passed(cell[f], post, first + f, rows.size() * columns.size() * g.inputs) * weight[f * g.entries()];
          continue;
        }
        sum += cell[post.f];
        if (cell[post.f] < most) continue;
        most = cell[post.f];
        const Spatial& halo = op.numbered_halo;
        winner = ((pre.y + halo[1]) * (g.x.pre + 2 * halo[2]) + pre.x + halo[2]) * g.inputs + post.f;
      }
    }
    return op.mode == Mode::max ? most : (op.mode == Mode::winner ? static_cast<double>(winner) : sum);
  }

  GSYN_HOST_DEVICE double backward(const Dims& at) const {
    const PatchGeometry& g = op.geometry;
    const Dims pre = shifted(at, out.extent(), g.y.pre, g.x.pre, -1);
    double sum = 0;
    for (Index entry = 0; entry < g.entries(); entry += g.outputs) {
      Dims from = shifted(g.post_of(pre, entry), in.extent(), g.y.post(), g.x.post());
      from.n = pre.n;
      if (!in.extent().holds_cell(from)) continue;
      const float* cell = &in[from];
      if (op.mode == Mode::sum) sum += cell[pre.f];
      for (Index f = 0; op.mode == Mode::weighted && f < g.outputs; ++f)
        sum += passed(cell[f], at, entry + f, g.entries()) * weights[g.patch_of(pre) * g.entries() + entry + f];
    }
    return sum;
  }

  GSYN_HOST_DEVICE void operator()(const Dims& at) const {
    blend.store(out[at], op.backward ? backward(at) : forward(at));
  }
};

template <class Device>
void Patches::run(const Device& device, const Binding& io, Blend blend) const {
  const float* weights = mode == Mode::weighted ? io.input(1).data() : nullptr;
  device.each(io.outputs[0].extent(), Body{*this, io.input(0), weights, io.output(0), blend, io.clock});
}

/// A Correlate for weighted Patches. The pre side has their margin.
struct CorrelatePatches {
  static constexpr std::string_view name = "correlate_patches";

  PatchGeometry geometry;

  struct Body {
    PatchGeometry g;
    View<const float> pres;
    View<const float> posts;
    float* out;
    Blend blend;

    GSYN_HOST_DEVICE void operator()(const Dims& weight) const {
      const Dims owner = g.pre_of(weight.n);
      const Dims first = g.post_of(owner, weight.f);
      // The synapses that share a weight lie a stride apart in one layer, and an upsampling in the other.
      const auto repeats = [this](const PatchAxis& axis, Index post) {
        const Range all{-floor_div(post, axis.upsampling), floor_div(axis.post() - 1 - post, axis.upsampling) + 1};
        return g.shared ? all : Range{0, all.begin <= 0 && all.end > 0 ? 1 : 0};
      };
      const Range rows = repeats(g.y, first.y);
      const Range columns = repeats(g.x, first.x);
      double sum = 0;
      for (Index n = 0; n < posts.extent().n; ++n) {
        for (Index j = rows.begin; j < rows.end; ++j) {
          for (Index i = columns.begin; i < columns.end; ++i) {
            const Dims pre{n, 0, owner.y + j * g.y.stride + g.y.margin(), owner.x + i * g.x.stride + g.x.margin(),
                           owner.f};
            sum += static_cast<double>(pres[pre]) *
                   posts[{n, 0, first.y + j * g.y.upsampling, first.x + i * g.x.upsampling, first.f}];
          }
        }
      }
      blend.store(out[weight.n * g.entries() + weight.f], sum);
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const {
    device.each({geometry.patches(), 1, 1, 1, geometry.entries()},
                Body{geometry, io.input(0), io.input(1), io.output(0).data(), blend});
  }
};

}  // namespace gsyn
