// Halos, rings and the clock.

#include "compute/ops/movement.hpp"
#include "compute/ops/packed.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

template <int Width>
struct FillHaloBody {
  FillHalo op;
  View<float> store;
  Dims origin;

  __device__ void operator()(const Dims& in_slab) const {
    const Dims at{in_slab.n, origin.z + in_slab.z, origin.y + in_slab.y, origin.x + in_slab.x, in_slab.f};
    const View<float> frame = at_own_step(store);
    Lanes<Width>::load(&frame[op.source(at, store.extent())]).store(&frame[at]);
  }
};

struct FoldHaloBody {
  FoldHalo op;
  View<const float> whole;
  View<float> out;
  BlendIn<float> blend;

  __device__ void operator()(const Dims& at) const { blend.store(out[at], op.at<float>(at, out.extent(), whole)); }
};

template <int Width>
struct RingReadBody {
  RingRead op;
  const Clock* clock;
  View<const float> ring;
  View<float> out;

  __device__ void operator()(const Dims& at) const {
    const Index slot = op.slot(clock[own_step()].step);
    const auto frame = slot < 0 ? Lanes<Width>::all(0) : Lanes<Width>::load(&ring[at] + slot * ring.extent().count());
    frame.store(&at_own_step(out)[at]);
  }
};

template <int Width>
struct RingWriteBody {
  Ring op;
  const Clock* clock;
  View<const float> in;
  View<float> ring;

  __device__ void operator()(const Dims& at) const {
    Lanes<Width>::load(&at_own_step(in)[at]).store(&ring[at] + op.slot(clock[own_step()].step) * ring.extent().count());
  }
};

// A whole line counts as one cell where it can, so that few features do not keep accesses narrow.
struct Move {
  View<const float> in;
  View<float> out;
  bool vectorise;

  explicit Move(const Binding& io) : in(io.input(0)), out(io.output(0)) {
    if (has_lines(in.layout) && has_lines(out.layout)) {
      in.layout = as_lines(in.layout);
      out.layout = as_lines(out.layout);
    }
    vectorise = have_vectors(vector_width, in.layout, out.layout);
  }
};

// A thread for each step.
__global__ void tick_kernel(Tick op, const SampleSchedule* schedules, Index* started, Clock* clocks) {
  const Index first = *started;
  op.set(first + threadIdx.x, schedules, clocks + threadIdx.x);
  __syncthreads();
  if (threadIdx.x == 0) *started = first + blockDim.x;
}

// Peels a slab off each end of each axis, so that no thread is spent on the interior.
void fill_halo(cudaStream_t stream, const FillHalo& op, const Binding& io, Blend /*blend*/) {
  const View<float> store = io.output(0);
  Spatial origin{};
  Spatial space = store.extent().space();
  const auto fill_slab = [&](int axis, Index start, Index thickness) {
    origin[axis] = start;
    space[axis] = thickness;
    for_each_lanes<FillHaloBody>(stream, {store.layout.crop_space(origin, space).extent, io.steps},
                                 store.layout.has_feature_vectors(vector_width), op, store, Dims::of(0, origin, 0));
  };
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const Index interior = space[axis] - op.halo.before[axis] - op.halo.after[axis];
    fill_slab(axis, 0, op.halo.before[axis]);
    fill_slab(axis, op.halo.before[axis] + interior, op.halo.after[axis]);
    origin[axis] = op.halo.before[axis];
    space[axis] = interior;
  }
}

}  // namespace

void add_movement_kernels(KernelTable& table, cudaStream_t stream) {
  table.add_blocked<FillHalo>(native_route, std::bind_front(fill_halo, stream));
  table.add_direct<FoldHalo>(native_route, [stream](const FoldHalo& op, const Binding& io, Blend blend) {
    for_each(stream, io.output(0).extent(), FoldHaloBody{op, io.input(0), io.output(0), blend});
  });
  table.add_blocked<RingRead>(native_route, [stream](const RingRead& op, const Binding& io, Blend /*blend*/) {
    const auto [in, out, vectorise] = Move(io);
    for_each_lanes<RingReadBody>(stream, {out.extent(), io.steps}, vectorise, op, io.clock, in, out);
  });
  table.add_blocked<RingWrite>(native_route, [stream](const RingWrite& op, const Binding& io, Blend /*blend*/) {
    const auto [in, out, vectorise] = Move(io);
    for_each_lanes<RingWriteBody>(stream, {in.extent(), io.steps}, vectorise, op.ring, io.clock, in, out);
  });
  table.add_blocked<Tick>(native_route, [stream](const Tick& op, const Binding& io, Blend /*blend*/) {
    tick_kernel<<<1, static_cast<unsigned>(io.steps), 0, stream>>>(
        op, io.input<SampleSchedule>(0).data(), io.output<Index>(0).data(), io.output<Clock>(1).data());
    GSYN_CHECK(cudaGetLastError());
  });
}

}  // namespace gsyn::cuda
