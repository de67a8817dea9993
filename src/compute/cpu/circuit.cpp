// The steps of a circuit. Each thread takes batch elements or, with too few of those, the neurons of one part. It alone
// adds to their sums, so the threads meet only once in a round, when the spikes are known.

#include <omp.h>

#include "compute/cpu/circuit_spikes.hpp"
#include "compute/cpu/flags.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/cpu/neurons/neuron_code.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

static_assert(Circuit::part_neurons == Run::longest);

// Calls visit(place within the group, count, address of the first) for each stretch that lies in one line.
template <class T, class Visit>
void for_each_stretch(const View<T>& view, Index element, Range neurons, const Visit& visit) {
  const Dims& extent = view.extent();
  if (view.layout.has_packed_samples()) return visit(0, neurons.size(), &view[{element}] + neurons.begin);
  const Index line = view.layout.has_packed_rows() ? extent.x * extent.f : extent.f;
  for (Index first = neurons.begin; first < neurons.end; first += line - first % line)
    visit(first - neurons.begin, std::min(line - first % line, neurons.end - first),
          &view[unravel(element * extent.per_sample() + first, extent)]);
}

/// One launch.
class Block {
 public:
  Block(const CircuitSteps& op, std::span<const NeuronCode> codes, const Binding& io)
      : op_(op),
        circuit_(*op.circuit),
        codes_(codes),
        io_(io),
        memory_(circuit_.memory_in(io).from(io.clock->step)),
        places_(op.places()),
        rounds_(op.rounds(io.steps)),
        wire_(io.output<std::uint32_t>(Circuit::wire).buffer) {}

  void run() const {
    const Index parts = circuit_.parts;
    if (parts == 1) {
      const Index cost = io_.steps * memory_.cells;
      return parallel_for(memory_.batch, cost, [this](Index element) {
        take_rounds({element, element + 1}, 0, 1, [] {});
      });
    }
#pragma omp parallel num_threads(std::min <Index>(parts, omp_get_max_threads()))
    take_rounds({0, memory_.batch}, omp_get_thread_num(), omp_get_num_threads(), [] {
#pragma omp barrier
    });
  }

 private:
  template <class Meet>
  void take_rounds(Range elements, Index first_part, Index stride, const Meet& meet) const {
    const auto for_each_share = [&](const auto& visit) {
      for (Index element = elements.begin; element < elements.end; ++element) {
        for (Index part = first_part; part < circuit_.parts; part += stride) visit(element, part);
      }
    };
    for (const CircuitSteps::Round& round : rounds_) {
      for_each_share([&](Index element, Index part) {
        with_vectors(lanes_, [&](auto /*lanes*/) {
          for (Index m = round.populations.begin; m < round.populations.end; ++m) update(m, round.steps, element, part);
          for (Index m = round.sources.begin; m < round.sources.end; ++m) read(m, round.source_steps, element, part);
        });
      });
      if (!op_.sends) continue;
      meet();
      for_each_share([&](Index element, Index part) {
        for (const auto& [members, steps] :
             {std::pair(round.populations, round.steps), {round.sources, round.source_steps}}) {
          for (Index step = steps.begin; members.size() > 0 && step < steps.end; ++step)
            send_spikes(circuit_, memory_, circuit_.words_of(members), static_cast<int>(step), element, part);
        }
      });
    }
  }

  std::uint32_t* flags_of(const Circuit::Member& member, Index step, Index element, Index neuron) const {
    std::uint32_t* frame = wire_ != nullptr ? wire_ + (step * memory_.batch + element) * memory_.words
                                            : memory_.spikes(static_cast<int>(step), element);
    return frame + member.own_words.begin + neuron / CircuitMemory::word_bits;
  }

  static Range neurons_of(const Circuit::Member& member, Index group) {
    return {group * Run::longest, std::min((group + 1) * Run::longest, member.neurons)};
  }

  void read(Index m, Range steps, Index element, Index part) const {
    const Circuit::Member& member = circuit_.members[m];
    Run::Values values;
    for (Index group = part; group < member.groups(); group += circuit_.parts) {
      const Range own = neurons_of(member, group);
      for (Index step = steps.begin; step < steps.end; ++step) {
        for_each_stretch(io_.input(places_[m - op_.members.begin].input).at_step(step), element, own,
                         [&](Index at, Index count, const float* first) { std::copy_n(first, count, values.of + at); });
        write_flags(values.of, own.size(), flags_of(member, step, element, own.begin));
      }
    }
  }

  void update(Index m, Range steps, Index element, Index part) const {
    const Circuit::Member& member = circuit_.members[m];
    const Index groups = circuit_.groups();
    const Range own{std::max<Index>(ceil_div(part * groups, circuit_.parts) - member.first_group, 0),
                    std::min(ceil_div((part + 1) * groups, circuit_.parts) - member.first_group, member.groups())};
    if (own.size() == 0) return;
    const CircuitSteps::Places& places = places_[m - op_.members.begin];
    const NeuronCode& code = codes_[m - op_.members.begin];
    Neurons neurons(code, io_, places.input + member.update->general->channel_count,
                    io_.outputs[places.output].extent());
    Index active = 0;
    for (Index group = own.begin; group < own.end; ++group)
      active += update_group(member, places, code, neurons, neurons_of(member, group), steps, element);
    if (active > 0) std::atomic_ref(io_.output<Monitor>(places.output + 1).data()->active) += active;
  }

  // All the steps of a round, while the group is in the cache. Returns its spikes.
  Index update_group(const Circuit::Member& member, const CircuitSteps::Places& places, const NeuronCode& code,
                     Neurons& neurons, Range own, Range steps, Index element) const {
    thread_local std::array<Run::Values, Neurons::most_operands> arrived;
    const View<float> activity = io_.output(places.output);
    const Index first = element * member.neurons + own.begin;
    const Index count = own.size();
    const std::size_t states = neurons.states().size();
    const auto state = [&](std::size_t s, Index step) {
      return io_.outputs[places.output + Update::first_state + s].at_step(step).as<float>().data() + first;
    };
    const Index line = activity.extent().x * activity.extent().f;
    for (Index at = own.begin; at < own.end && code.varies(); at += line - at % line)
      neurons.load_coefficients(element, at, static_cast<int>(std::min(line - at % line, own.end - at)),
                                static_cast<int>(at - own.begin));
    // On a tile, only neighbours in a line have neighbouring random numbers.
    const bool goes_by_line = !member.update->sites.numbers.is_whole() && code.draws() && line < member.neurons;
    Index active = 0;
    Run::Values spikes;
    std::array<const float*, Neurons::most_operands> channels;
    for (Index step = steps.begin; step < steps.end; ++step) {
      for (std::size_t c = 0; c < neurons.channels().size(); ++c) {
        const View<const void>& stored = io_.inputs[places.input + c];
        channels[c] = stored.buffer == nullptr ? nullptr : stored.at_step(step).as<float>().data() + first;
      }
      std::int64_t* sums = memory_.sums(static_cast<int>(step), element) + member.first_cell + own.begin;
      for (std::size_t k = 0; k < member.channels.size(); ++k, sums += member.padded_neurons()) {
        const float* stored = std::exchange(channels[member.channels[k]], arrived[k].of);
        const float unit = memory_.units[member.first_sum + k];
        float* __restrict values = arrived[k].of;
        for (Index i = 0; i < count; ++i) values[i] = static_cast<float>(std::exchange(sums[i], 0)) * unit;
        for (Index i = 0; stored != nullptr && i < count; ++i) values[i] = stored[i] + values[i];
      }
      for (Index at = 0; at < count;) {
        const Index length = goes_by_line ? std::min(line - (own.begin + at) % line, count - at) : count;
        for (std::size_t c = 0; c < neurons.channels().size(); ++c)
          neurons.channels()[c] = channels[c] == nullptr ? nullptr : channels[c] + at;
        for (std::size_t s = 0; s < states; ++s) neurons.states()[s] = state(s, 0) + at;
        if (goes_by_line) neurons.load_coefficients(element, own.begin + at, static_cast<int>(length), 0);
        neurons.update_loaded(io_.clock[step], element, own.begin + at, static_cast<int>(length), spikes.of + at,
                              *io_.output<Monitor>(places.output + 1).data());
        at += length;
      }
      std::uint32_t* flags = flags_of(member, step, element, own.begin);
      write_flags(spikes.of, count, flags);
      for (Index word = 0; element < io_.clock[step].live_batch && word * CircuitMemory::word_bits < count; ++word)
        active += std::popcount(flags[word]);
      if (activity.buffer != nullptr)
        for_each_stretch(activity.at_step(step), element, own,
                         [&](Index at, Index length, float* out) { std::copy_n(spikes.of + at, length, out); });
      for (std::size_t s = 0; s < states; ++s) {
        if (io_.outputs[places.output + Update::first_state + states + s].buffer != nullptr)
          std::copy_n(state(s, 0), count, state(states + s, step));
      }
    }
    return active;
  }

  const CircuitSteps& op_;
  const Circuit& circuit_;
  std::span<const NeuronCode> codes_;
  const Binding& io_;
  CircuitMemory memory_;
  std::vector<CircuitSteps::Places> places_;
  std::vector<CircuitSteps::Round> rounds_;
  std::uint32_t* wire_;
  int lanes_ = vector_lanes();
};

Kernel plan_steps(const CircuitSteps& op, const Signature& /*signature*/) {
  const auto codes = std::make_shared<std::vector<NeuronCode>>();
  for (Index m = op.members.begin; m < op.members.end && op.circuit->members[m].update; ++m)
    codes->emplace_back(*op.circuit->members[m].update);
  Kernel kernel{.launch = {}, .takes_blocks = true};
  kernel.prepare = [codes](const Binding& /*io*/) {
    for (NeuronCode& code : *codes) code.prepare(true);
  };
  kernel.launch = [op, codes, prepare = kernel.prepare](const Binding& io) {
    prepare(io);
    Block(op, *codes, io).run();
  };
  return kernel;
}

void send_from_wire(const CircuitSpikes& op, const Binding& io, Blend /*blend*/) {
  const Circuit& circuit = *op.circuit;
  const CircuitMemory memory = circuit.memory_in(io).from(io.clock->step);
  const Range words = circuit.words_of(op.members);
  const std::uint32_t* wire = io.output<std::uint32_t>(Circuit::wire).buffer;
  for (Index frame = 0; frame < io.steps * memory.batch; ++frame)
    std::copy_n(wire + frame * memory.words + words.begin, words.size(),
                memory.spikes(static_cast<int>(frame / memory.batch), frame % memory.batch) + words.begin);
  parallel_for(memory.batch * circuit.parts, parallel_threshold, [&](Index share) {
    for (int step = 0; step < io.steps; ++step)
      send_spikes(circuit, memory, words, step, share / circuit.parts, share % circuit.parts);
  });
}

}  // namespace

void add_circuit_kernels(KernelTable& table) {
  table.add<CircuitSteps>(reference_route, plan_steps);
  table.add_blocked<CircuitSpikes>(reference_route, send_from_wire);
}

}  // namespace gsyn::cpu
