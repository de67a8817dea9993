// Correlate on the `events` route: each active neuron of the narrow side adds its window to its row.

#include <vector>

#include "compute/cpu/kernels.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"
#include "compute/ops/learning.hpp"

namespace gsyn::cpu {
namespace {

class RowSums {
 public:
  RowSums(const Correlate& op, const Binding& io)
      : op_(op),
        wide_(op.pairing.wide(io)),
        narrow_(op.pairing.narrow(io)),
        inputs_(io.outputs[0].extent().f),
        sums_(io.outputs[0].extent().per_sample()) {}

  void blend_into(float* out, Index row, Blend blend) {
    const Dims& extent = narrow_.extent();
    const Correlate::Terms terms = op_.terms(row, wide_.extent(), extent);
    bool any = false;
    for (Index element = terms.elements.begin; element < terms.elements.end; ++element) {
      const float* values = &narrow_[{element, 0, 0, 0, terms.feature}];
      for (Index cell = terms.cells.begin; cell < terms.cells.end; ++cell) {
        if (values[cell * extent.f] == 0) continue;
        any = true;
        add_window(unravel((element * extent.cells() + cell) * extent.f, extent), terms.first_input,
                   values[cell * extent.f]);
      }
    }
    if (!any && blend.beta == 1) return;
    for (double& sum : sums_) blend.store(*out++, std::exchange(sum, 0));
  }

 private:
  void add_window(const Dims& to, Index first_input, double factor) {
    const Window& window = op_.pairing.conv.window;
    const Range depth = window.z().taps_inside(to.z, wide_.extent().z);
    const Range height = window.y().taps_inside(to.y, wide_.extent().y);
    const Range width = window.x().taps_inside(to.x, wide_.extent().x);
    const Index together = window.x().dilation == 1 && inputs_ == wide_.extent().f ? width.size() : 1;
    for (Index z = depth.begin; z < depth.end; ++z) {
      for (Index y = height.begin; y < height.end; ++y) {
        for (Index x = width.begin; x < width.end; x += together) {
          const float* from =
              &wide_[{to.n, window.z().cell(to.z, z), window.y().cell(to.y, y), window.x().cell(to.x, x), first_input}];
          double* sums = &sums_[((z * window.y().kernel + y) * window.x().kernel + x) * inputs_];
          for (Index i = 0; i < together * inputs_; ++i) sums[i] += factor * from[i];
        }
      }
    }
  }

  const Correlate& op_;
  View<const float> wide_;
  View<const float> narrow_;
  Index inputs_;
  std::vector<double> sums_;
};

void correlate(const Correlate& op, const Binding& io, Blend blend) {
  constexpr Index most_shares = 256;
  const View<float> out = io.output(0);
  const Index rows = out.extent().n;
  const Index per_share = ceil_div(rows, most_shares);
  const Index cost = per_share * out.extent().per_sample() * ceil_div(op.pairing.narrow(io).extent().count(), rows);
  parallel_for(ceil_div(rows, per_share), cost, [&, lanes = vector_lanes()](Index share) {
    RowSums sums(op, io);
    with_vectors(lanes, [&](auto /*lanes*/) {
      for (Index row = share * per_share; row < std::min(rows, (share + 1) * per_share); ++row)
        sums.blend_into(&out[{row}], row, blend);
    });
  });
}

}  // namespace

void add_correlate_kernels(KernelTable& table) {
  table.add_direct<Correlate>(events_route, [](const Correlate& op, const Binding& io, Blend blend) {
    op.for_each_pair(io, blend, std::bind_front(correlate, op));
  });
}

}  // namespace gsyn::cpu
