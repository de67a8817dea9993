// Draws a circuit's table on the GPU. One pass counts each row's synapses, and a second draws them again and places
// them.

#include <numeric>

#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/sparse/circuit_spikes.hpp"

namespace gsyn::cuda {
namespace {

using Count = unsigned long long;

// The counts or entries of a wiring that are on the card at once.
constexpr Index items_at_once = Index{1} << 19;

/// The drawn weights that lie so near the middle between two floats that the host must say which is nearer.
struct Doubts {
  static constexpr unsigned most = 1U << 14;

  struct Entry {
    Index link;
    Index number;
  };

  unsigned count;
  unsigned largest;  ///< the bits of the largest size among the weights in memory
  Entry entries[most];
};

// Positions are (0, 0, 0, group, lane).
struct Pass {
  LinkMaker maker;
  Index lanes;
  Count* ends;
  CircuitMemory::Link* links;
  Doubts* doubts;

  template <class Visit>
  __device__ void walk(const Dims& at, const Visit& visit) const {
    maker.wiring.walk(maker.wiring.first_group + at.x, at.f, lanes, visit);
  }
};

struct CountRows : Pass {
  __device__ void operator()(const Dims& at) const {
    unsigned largest = 0;
    walk(at, [&](const ListedSynapse& s) {
      atomicAdd(ends + maker.row_of(s), Count{1});
      if (maker.weights != nullptr) largest = max(largest, __float_as_uint(fabsf(maker.weights[s.place])));
    });
    if (largest > doubts->largest) atomicMax(&doubts->largest, largest);
  }
};

// Filling each row from its end turns the ends into starts. The order within a row changes no sum.
struct FillRows : Pass {
  __device__ void operator()(const Dims& at) const {
    walk(at, [&](const ListedSynapse& s) {
      const auto link = static_cast<Index>(atomicAdd(ends + maker.row_of(s), ~Count{0}) - 1);
      const double weight = maker.weight_of(s);
      links[link] = {maker.offset_of(s), maker.in_units(weight)};
      const double doubt = maker.weights != nullptr ? 0 : maker.drawn.uncertainty(weight);
      if (!(maker.in_units(weight - doubt) != maker.in_units(weight + doubt))) return;
      if (const unsigned i = atomicAdd(&doubts->count, 1U); i < Doubts::most) doubts->entries[i] = {link, s.number};
    });
  }
};

Index groups_at_once(const Wiring& wiring) {
  return wiring.view().rule.kind == WiringRule::Kind::listed ? items_at_once / WiringRule::listed_group : items_at_once;
}

Index staged_bytes(const Circuit& circuit, const Circuit::Projection& projection) {
  const Wiring& wiring = *projection.wiring;
  Index bytes = round_up(std::ssize(circuit.members[projection.pre].flags) * 4, Layout::alignment);
  wiring.view({0, std::min(wiring.groups(), groups_at_once(wiring))}, [&bytes](std::span<const std::byte> array) {
    bytes += round_up(std::ssize(array), Layout::alignment);
    return nullptr;
  });
  return bytes;
}

class Builder {
 public:
  Builder(cudaStream_t stream, const Circuit& circuit, const Binding& io)
      : stream_(stream),
        circuit_(circuit),
        io_(io),
        memory_(circuit.memory_in(io)),
        doubts_(reinterpret_cast<Doubts*>(io.scratch)) {}

  void build() {
    std::vector<Index> ends(circuit_.rows() + 1);
    write(memory_.starts, std::span<const Index>(ends));
    std::vector<float> largest(circuit_.projections.size());
    for (std::size_t i = 0; i < largest.size(); ++i) {
      pass<CountRows>(i);
      read(reinterpret_cast<const float*>(&doubts_->largest), std::span(&largest[i], 1));
    }
    read(memory_.starts, std::span(ends));
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    write(memory_.starts, std::span<const Index>(ends));
    units_ = circuit_.units_for(largest);
    write(memory_.units, std::span<const float>(units_));
    for (std::size_t i = 0; i < largest.size(); ++i) settle_doubts(pass<FillRows>(i));
  }

 private:
  template <class T>
  void write(const T* device, std::span<const T> values) const {
    GSYN_CHECK(
        cudaMemcpyAsync(const_cast<T*>(device), values.data(), values.size_bytes(), cudaMemcpyHostToDevice, stream_));
    GSYN_CHECK(cudaStreamSynchronize(stream_));
  }
  template <class T>
  void read(const T* device, std::span<T> values) const {
    GSYN_CHECK(cudaMemcpyAsync(values.data(), device, values.size_bytes(), cudaMemcpyDeviceToHost, stream_));
    GSYN_CHECK(cudaStreamSynchronize(stream_));
  }

  template <class Body>
  LinkMaker pass(std::size_t projection) const {
    GSYN_CHECK(cudaMemsetAsync(doubts_, 0, offsetof(Doubts, entries), stream_));
    const Circuit::Projection& own = circuit_.projections[projection];
    LinkMaker maker = LinkMaker::of(circuit_, projection, io_.input(1 + projection).buffer, units_);
    std::byte* unused = io_.scratch + round_up(sizeof(Doubts), Layout::alignment);
    const auto stage = [&](std::span<const std::byte> array) {
      write(unused, array);
      return std::exchange(unused, unused + round_up(std::ssize(array), Layout::alignment));
    };
    if (maker.flags != nullptr)
      maker.flags =
          reinterpret_cast<const std::int32_t*>(stage(std::as_bytes(std::span(circuit_.members[own.pre].flags))));
    std::byte* const for_groups = unused;
    const Wiring& wiring = *own.wiring;
    for (Range groups; groups.end < wiring.groups(); unused = for_groups) {
      groups = {groups.end, std::min(groups.end + groups_at_once(wiring), wiring.groups())};
      maker.wiring = wiring.view(groups, stage);
      const Index lanes = maker.wiring.is_serial() ? 1 : warp_size;
      for_each(stream_, Dims{1, 1, 1, groups.size(), lanes},
               Body{{maker, lanes, reinterpret_cast<Count*>(const_cast<Index*>(memory_.starts)),
                     const_cast<CircuitMemory::Link*>(memory_.links), doubts_}});
    }
    return maker;
  }

  void settle_doubts(const LinkMaker& maker) const {
    unsigned count = 0;
    read(&doubts_->count, std::span(&count, 1));
    std::vector<Doubts::Entry> entries(std::min(count, Doubts::most));
    if (count > 0) read(doubts_->entries, std::span(entries));
    for (const Doubts::Entry& entry : entries) {
      const float weight = maker.in_units(maker.drawn(entry.number));
      write(&memory_.links[entry.link].weight, std::span(&weight, 1));
    }
  }

  cudaStream_t stream_;
  const Circuit& circuit_;
  const Binding& io_;
  CircuitMemory memory_;
  Doubts* doubts_;
  std::vector<float> units_;
};

Kernel plan(cudaStream_t stream, const CircuitTable& op, const Signature& /*signature*/) {
  Kernel kernel{[](const Binding& /*io*/) {}};
  Index staged = 0;
  for (const Circuit::Projection& projection : op.circuit->projections)
    staged = std::max(staged, staged_bytes(*op.circuit, projection));
  kernel.reserve_scratch(sizeof(Doubts));
  kernel.reserve_scratch(staged);
  kernel.pack = [stream, op, is_built = std::make_shared<bool>()](const Binding& io) {
    const Circuit& circuit = *op.circuit;
    if (!std::exchange(*is_built, true) || CircuitTable::has_weights(io)) Builder(stream, circuit, io).build();
    const CircuitMemory memory = circuit.memory_in(io);
    GSYN_CHECK(
        cudaMemsetAsync(memory.ring, 0, memory.batch * memory.slots * memory.cells * sizeof(std::int64_t), stream));
    send_spikes(stream, circuit, memory, io.input<Index>(0).buffer, {0, memory.words}, {-circuit.longest_lag, 0});
  };
  return kernel;
}

}  // namespace

void add_circuit_table_kernels(KernelTable& table, cudaStream_t stream) {
  table.add<CircuitTable>(native_route, std::bind_front(plan, stream));
}

}  // namespace gsyn::cuda
