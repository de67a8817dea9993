// Launches the steps of a circuit as one resident kernel or, where the card cannot hold that, round by round.

#include <fmt/core.h>

#include <cstring>

#include "cudakernels/jit/headers.hpp"
#include "cudakernels/jit/jit_kernel.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/neurons/neuron_form.hpp"
#include "cudakernels/sparse/circuit_operands.hpp"
#include "cudakernels/sparse/circuit_spikes.hpp"

namespace gsyn::cuda {
namespace {

static_assert(Circuit::longest_block == longest_circuit_block && Circuit::longest_round <= warp_size);

constexpr Index most_parameter_bytes = 32764;

Index own_words(const Circuit& circuit, Range members) {
  Index words = 0;
  for (Index m = members.begin; m < members.end; ++m) words += circuit.members[m].own_words.size();
  return words;
}

// The mean length of a row, in the member where that is largest.
Index row_length(const Circuit& circuit, Range members) {
  std::vector<Index> links(circuit.members.size());
  for (const Circuit::Projection& projection : circuit.projections) links[projection.pre] += projection.wiring->count();
  Index longest = 0;
  for (Index m = members.begin; m < members.end; ++m)
    longest = std::max(longest, links[m] / circuit.members[m].neurons);
  return longest;
}

// The warps that share the row of a listed spike, or 0 where nothing is listed.
int pieces_of(const CircuitSteps& op) {
  // Up to this many links a row, one meeting of the thread blocks takes longer than the rows of a warp's own spikes.
  constexpr Index longest_short_row = 256;
  const Index length = op.sends ? row_length(*op.circuit, op.members) : 0;
  if (length <= longest_short_row) return 0;
  // Rows differ in length, and a longer one must not need a second turn of its warps.
  return static_cast<int>(std::min<Index>(ceil_div(length * 9 / 8, links_at_once * warp_size), 256));
}

class Launcher {
 public:
  Launcher(const Card& card, const CircuitSteps& op, const Binding& io) : card_(card), op_(op), places_(op.places()) {
    std::vector<std::string> sources;
    int cost = 0;
    for (Index m = op.members.begin; m < op.members.end && member(m).update; ++m) {
      const Update& update = *member(m).update;
      const CircuitSteps::Places& at = places_[m - op.members.begin];
      const NeuronForm& form = forms_.emplace_back(
          update, io,
          NeuronPlaces{at.input, at.input + update.general->channel_count, at.output + Update::first_state, true},
          member(m).channels);
      int summed = 0;
      for (const std::size_t channel : member(m).channels) summed |= 1 << form.channel_of(channel);
      const std::string source =
          form.source({{"summed_channels", summed}, {"round_steps", static_cast<int>(op.circuit->round_steps)}});
      numbers_.push_back(static_cast<int>(std::ranges::find(sources, source) - sources.begin()));
      if (numbers_.back() == std::ssize(sources)) sources.push_back(source);
      member_bytes_ = std::max(member_bytes_, round_up(std::ssize(form.bytes(MemberOperands{}, io)), 8));
      cost = std::max(cost, update.special->cost() + 8 * form.state_count());
    }
    most_members_ =
        std::min(op.members.size(), (most_parameter_bytes - Index{sizeof(CircuitOperands)}) / member_bytes_);
    choose_grid(cost);
    kernel_.emplace(card,
                    KernelSource{circuit_headers(), text_of(sources), "gsyn::cuda::circuit_kernel<gsyn::cuda::Forms>"},
                    0, true);
  }

  void operator()(const Binding& io) {
    if (!is_resident_)
      is_resident_ = op_.sends && most_members_ == op_.members.size() && kernel_->can_be_resident(grid_);
    const Circuit& circuit = *op_.circuit;
    if (*is_resident_) return kernel_->launch_resident(grid_, {bytes_of(io, op_.members, {0, io.steps}).data()});
    for (const CircuitSteps::Round& round : op_.rounds(io.steps)) {
      const std::array both{std::pair(round.populations, round.steps), std::pair(round.sources, round.source_steps)};
      for (const auto& [members, steps] : both) {
        for (Index first = members.begin; first < members.end; first += most_members_)
          (*kernel_)(grid_, {bytes_of(io, {first, std::min(first + most_members_, members.end)}, steps).data()});
      }
      for (const auto& [members, steps] : both) {
        if (op_.sends && members.size() > 0)
          send_spikes(card_.stream, circuit, circuit.memory_in(io), &io.clock->step, circuit.words_of(members), steps);
      }
    }
  }

 private:
  const Circuit::Member& member(Index m) const { return op_.circuit->members[m]; }

  // A costly neuron needs more registers than 1,024 threads leave it. A small circuit needs no meeting in memory.
  void choose_grid(int cost) {
    const Circuit& circuit = *op_.circuit;
    const Index most_warps = cost <= 160 ? 32 : (cost <= 600 ? 16 : 8);
    const Index jobs = own_words(circuit, op_.members) * circuit.shape.batch;
    const Index wanted = std::max(ceil_div(jobs, 4), circuit.synapses() * circuit.shape.batch / 32768);
    const Index blocks = jobs <= most_warps && wanted <= 8 ? 1 : std::min<Index>(wanted, card_.multiprocessors);
    // One more warp speaks for the thread block where they meet.
    const Index warps =
        std::clamp<Index>(ceil_div(jobs, blocks) + 1, std::min<Index>(pieces_ > 0 ? 16 : 4, most_warps), most_warps);
    grid_ = {static_cast<unsigned>(blocks), static_cast<unsigned>(warps * warp_size)};
  }

  std::string text_of(const std::vector<std::string>& sources) const {
    std::string text;
    std::string cases;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      text += fmt::format("#define Neuron Neuron{}\n{}#undef Neuron\n", i, sources[i]);
      cases += fmt::format("    if (form == {0}) return job.update<Neuron{0}>(operands);\n", i);
    }
    // The kernel divides by these on every step.
    const CircuitMemory& shape = op_.circuit->shape;
    return fmt::format(R"({}namespace gsyn::cuda {{
struct Forms {{
  static constexpr int threads = {}, most_members = {}, operand_bytes = {}, round_steps = {}, has_sources = {:d};
  __device__ static CircuitMemory with_constants(CircuitMemory memory) {{
    memory.batch = {}, memory.slots = {}, memory.history_slots = {}, memory.restart_period = {};
    return memory;
  }}
  __device__ static unsigned update(int form, const Job& job, const char* operands) {{
{}    return 0;
  }}
}};
}}
)",
                       text, round_up(grid_.threads.x, 128), most_members_,
                       member_bytes_ - Index{sizeof(MemberOperands)}, op_.circuit->round_steps,
                       std::ssize(forms_) < op_.members.size(), shape.batch, shape.slots, shape.history_slots,
                       shape.restart_period, cases);
  }

  std::vector<std::byte> bytes_of(const Binding& io, Range members, Range steps) const {
    const Circuit& circuit = *op_.circuit;
    const Index populations =
        std::clamp<Index>(op_.members.begin + std::ssize(forms_) - members.begin, 0, members.size());
    const CircuitOperands head{circuit.memory_in(io),
                               io.clock,
                               io.output<std::uint32_t>(Circuit::wire).buffer,
                               reinterpret_cast<ListedSpike*>(io.scratch),
                               reinterpret_cast<CircuitCounters*>(io.packed),
                               static_cast<int>(members.size()),
                               static_cast<int>(populations),
                               static_cast<int>(steps.begin),
                               static_cast<int>(steps.end),
                               *is_resident_,
                               *is_resident_ ? pieces_ : 0};
    std::vector<std::byte> all(sizeof head + most_members_ * member_bytes_);
    std::memcpy(all.data(), &head, sizeof head);
    for (Index m = members.begin, first_job = 0; m < members.end; first_job += member(m++).own_words.size()) {
      const Circuit::Member& own = member(m);
      const Index i = m - op_.members.begin;
      const View<const float> input = own.update ? View<const float>{} : io.input(places_[i].input);
      const View<float> activity =
          own.update ? io.output(places_[i].output) : View<float>{const_cast<float*>(input.buffer), input.layout};
      const MemberOperands operands{activity,
                                    own.update ? io.output<Monitor>(places_[i].output + 1).data() : nullptr,
                                    own.update ? numbers_[i] : -1,
                                    m + 1 < members.end && member(m + 1).level != own.level,
                                    activity.layout.has_packed_samples(),
                                    static_cast<unsigned>(own.neurons),
                                    static_cast<unsigned>(first_job),
                                    static_cast<unsigned>(own.own_words.size()),
                                    static_cast<unsigned>(own.own_words.begin),
                                    static_cast<unsigned>(own.first_cell),
                                    static_cast<unsigned>(own.first_sum)};
      std::byte* slot = all.data() + sizeof head + (m - members.begin) * member_bytes_;
      std::memcpy(slot, &operands, sizeof operands);
      if (!own.update) continue;
      const std::vector<std::byte> with_neurons = forms_[i].bytes(operands, io);
      std::memcpy(slot, with_neurons.data(), with_neurons.size());
    }
    return all;
  }

  Card card_;
  CircuitSteps op_;
  std::vector<CircuitSteps::Places> places_;
  std::vector<NeuronForm> forms_;  // of the populations
  std::vector<int> numbers_;       // of their distinct forms
  Index member_bytes_ = sizeof(MemberOperands) + 8;
  Index most_members_ = 0;
  Grid grid_;
  int pieces_ = pieces_of(op_);
  std::optional<JitKernel> kernel_;
  std::optional<bool> is_resident_;
};

Kernel plan_steps(const Card& card, const CircuitSteps& op) {
  Kernel kernel{.launch = {}, .packed_bytes = sizeof(CircuitCounters), .takes_blocks = true};
  // Every neuron may fire on every step.
  const Circuit& circuit = *op.circuit;
  const Index spikes = own_words(circuit, op.members) * warp_size * circuit.shape.batch * circuit.round_steps;
  if (pieces_of(op) > 0) kernel.reserve_scratch(spikes * Index{sizeof(ListedSpike)});
  launch_when_built(kernel, [card, op](const Binding& io) -> Kernel::Launch { return Launcher(card, op, io); });
  return kernel;
}

}  // namespace

void add_circuit_kernels(KernelTable& table, const Card& card) {
  add_circuit_table_kernels(table, card.stream);
  table.add<CircuitSteps>(
      native_route, [card](const CircuitSteps& op, const Signature& /*signature*/) { return plan_steps(card, op); });
  table.add_blocked<CircuitSpikes>(
      native_route, [stream = card.stream](const CircuitSpikes& op, const Binding& io, Blend /*blend*/) {
        const Circuit& circuit = *op.circuit;
        send_spikes(stream, circuit, circuit.memory_in(io), &io.clock->step, circuit.words_of(op.members),
                    {0, io.steps}, io.output<std::uint32_t>(Circuit::wire).buffer);
      });
}

}  // namespace gsyn::cuda
