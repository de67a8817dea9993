// A Chain as one kernel, written at run time. A thread takes one neuron, or a warp one batch element, and keeps every
// value in a register from its first member to its last.

#include "cudakernels/neurons/chain.hpp"

#include <fmt/format.h>

#include <bit>
#include <map>

#include "compute/ops/chain.hpp"
#include "compute/ops/movement.hpp"
#include "compute/ops/pointwise.hpp"
#include "compute/ops/summaries.hpp"
#include "cudakernels/jit/headers.hpp"
#include "cudakernels/jit/jit_kernel.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/neurons/neuron_form.hpp"

namespace gsyn::cuda {
namespace {

using namespace fmt::literals;

// A larger layer is bound by memory, and its own kernels move more at once.
constexpr Index most_neurons = Index{1} << 21;
constexpr Index most_terms = 2048;
constexpr Index most_element_values = Measure::figure_count;
// These keep the kernel's arguments within 4 kB.
constexpr std::size_t most_operands = 96;
constexpr std::size_t most_update_operands = 48;

struct Sum {
  Term term;
  Index figure = 0;  ///< of the output
};

// One for each of the first inputs of an op that adds up their terms.
std::vector<Sum> sums_of(const AnyOp& op) {
  if (op.is<Total>()) return {{op.as<Total>().term()}};
  if (op.is<JoinNorms>()) return {{{}, Measure::l0}, {{}, Measure::l1}, {{}, Measure::l2}};
  if (op.is<Measure>() && op.as<Measure>().wanted == Measure::Wanted::energy)
    return {{op.as<Measure>().energy_term(), Measure::energy}};
  return {};
}

// The neurons that a member's threads take. One that needs a whole batch element has one for each.
std::optional<Dims> threads_of(const Chain::Member& member, const std::vector<Layout>& operands) {
  const AnyOp& op = member.op;
  const auto is_present = [&](std::size_t i) { return operands[i].present(); };
  const Dims& extent = operands[member.outputs.at(0)].extent;
  const Dims elements{extent.n, 1, 1, 1, 1};
  if (const Index sums = std::ssize(sums_of(op)); sums > 0) {
    const Layout& terms = operands[member.inputs[0]];
    const bool fits = terms.has_packed_samples() && terms.extent.per_sample() <= most_terms;
    return fits && std::ranges::count_if(member.inputs, is_present) == sums ? std::optional(elements) : std::nullopt;
  }
  if (op.is<Update>()) {
    const std::span arrays = std::span(member.inputs).subspan(op.as<Update>().general->channel_count);
    return std::ranges::any_of(arrays, is_present) ? std::nullopt : std::optional(extent);
  }
  if (op.is<ScaleDecay>() || op.is<AdaptTimeScale>()) return elements;
  const bool moves = (op.is<Copy>() || op.is<RingWrite>()) && operands[member.inputs[0]].extent == extent;
  if (!moves && !op.is<Fill>()) return std::nullopt;
  return extent.cells() == 1 && extent.f <= most_element_values ? elements : extent;
}

std::optional<Dims> threads_of(const Chain& chain, const Signature& signature) {
  std::vector<Layout> operands = signature.inputs;
  operands.insert(operands.end(), signature.outputs.begin(), signature.outputs.end());
  const auto is_float = [](const Layout& layout) { return layout.type == ElementType::float32; };
  if (operands.size() > most_operands || !std::ranges::all_of(operands, is_float)) return std::nullopt;
  std::optional<Dims> common;
  std::size_t update_operands = 0;
  std::vector<std::size_t> written;
  for (const Chain::Member& member : chain.members) {
    const std::optional<Dims> own = threads_of(member, operands);
    if (!own || own->count() == 0 || own->count() > most_neurons || *own != common.value_or(*own)) return std::nullopt;
    // Its arrays would be moved on every step.
    if (member.period > 1 && own->per_sample() > 1) return std::nullopt;
    // A total reads its terms from memory.
    if (!sums_of(member.op).empty() && std::ranges::count(written, member.inputs[0]) > 0) return std::nullopt;
    common = own;
    written.insert(written.end(), member.outputs.begin(), member.outputs.end());
    if (member.op.is<Update>()) update_operands += member.inputs.size() + member.outputs.size() + 2;
  }
  return update_operands <= most_update_operands ? common : std::nullopt;
}

std::string literal(float value) { return fmt::format("__uint_as_float({}U)", std::bit_cast<std::uint32_t>(value)); }
std::string literal(double value) {
  return fmt::format("__longlong_as_double({}LL)", std::bit_cast<std::int64_t>(value));
}

class ChainWriter {
 public:
  ChainWriter(const Chain& chain, const Binding& io, const Dims& threads) : io_(io), threads_(threads) {
    for (const Chain::Member& member : chain.members) {
      is_conditional_ = member.period > 1;
      lead_ = member.lead;
      body_ += fmt::format("if (clock{}.step % {}L == {}L) {{\n", lead_, member.period, member.phase);
      add(member);
      body_ += "}\n";
    }
  }

  /// Each has a parameter after the clock and the operands' addresses.
  const std::vector<std::pair<const Chain::Member*, NeuronForm>>& updates() const { return updates_; }
  int lanes() const { return has_totals_ ? warp_size : 1; }

  std::string source() const {
    std::string neurons;
    std::string parameters;
    std::string loads;
    std::string stores;
    std::vector<std::string> actives;
    std::vector<std::string> monitors;
    for (std::size_t i = 0; i < io_.inputs.size() + io_.outputs.size(); ++i)
      parameters += fmt::format(", float* p{}", i);
    for (const auto& [name, value] : values_) {
      loads += fmt::format("float {} = {};\n", name, value.is_loaded ? value.place : "0");
      if (value.is_stored) stores += fmt::format("{} = {};\n", value.place, name);
    }
    for (std::size_t u = 0; u < updates_.size(); ++u) {
      neurons += updates_[u].second.source({}, fmt::format("Neuron{}", u));
      parameters += fmt::format(", const __grid_constant__ NeuronOperands<Neuron{0}> neurons{0}", u);
      monitors.push_back(fmt::format("reinterpret_cast<Monitor*>(p{}) + {}", updates_[u].first->outputs[1],
                                     layout_of(updates_[u].first->outputs[1]).offset));
      loads += fmt::format("Shown shown{};\n", u);
      stores += fmt::format("shown{}.report({}, clock{}.step);\n", u, monitors.back(), updates_[u].first->lead);
      actives.push_back(fmt::format("is_own && shown{}.is_active", u));
    }
    const std::string counts = actives.empty() ? ""
                                               : fmt::format("add_active<{}>({{{}}}, {{{}}});", actives.size(),
                                                             fmt::join(actives, ", "), fmt::join(monitors, ", "));
    const Dims& all = threads_;
    return fmt::format(R"({neurons}namespace gsyn::cuda {{
__global__ void __launch_bounds__(block_threads) chain_kernel(const Clock* clocks{parameters}) {{
const unsigned thread = blockIdx.x * block_threads + threadIdx.x;
const bool is_own = thread % {lanes} == 0 && thread / {lanes} < {count};
const unsigned number = min(thread / {lanes}, {count}U - 1);
const Index f = number % {f}, x = number / {f} % {x}, y = number / {f} / {x} % {y};
const Index z = number / {f} / {x} / {y} % {z}, n = number / {f} / {x} / {y} / {z};
await_earlier_kernels();
[[maybe_unused]] const Clock clock0 = clocks[0], clock1 = clocks[{lead}];
{loads}{body}if ({lanes} > 1) __syncwarp();
if (is_own) {{
{stores}}}
{counts}
}}
}}
)",
                       "neurons"_a = neurons, "parameters"_a = parameters, "lanes"_a = lanes(), "count"_a = all.count(),
                       "z"_a = all.z, "y"_a = all.y, "x"_a = all.x, "f"_a = all.f, "lead"_a = lead_,
                       "loads"_a = loads + locals_, "body"_a = body_, "stores"_a = stores + ring_stores_,
                       "counts"_a = counts);
  }

 private:
  struct Value {
    std::string place;
    bool is_loaded = false;
    bool is_stored = false;
  };

  const Layout& layout_of(std::size_t operand) const {
    return operand < io_.inputs.size() ? io_.inputs[operand].layout : io_.outputs[operand - io_.inputs.size()].layout;
  }

  // `k` is the feature, where a thread has a batch element's.
  std::string index_of(std::size_t operand, Index k) const {
    const Dims& stride = layout_of(operand).stride;
    return fmt::format("n * {}L + z * {}L + y * {}L + x * {}L + (f + {}) * {}L", stride.n, stride.z, stride.y, stride.x,
                       k, stride.f);
  }

  std::string use(std::size_t operand, Index k, bool writes) {
    std::string name = fmt::format("v{}_{}", operand, k);
    Value& value =
        values_
            .try_emplace(name, Value{fmt::format("p{}[{}]", operand, index_of(operand, k)), !writes || is_conditional_})
            .first->second;
    value.is_stored |= writes;
    return name;
  }
  std::string read(std::size_t operand, Index k = 0) { return use(operand, k, false); }
  void write(std::size_t operand, Index k, const std::string& value) {
    body_ += fmt::format("{} = {};\n", use(operand, k, true), value);
  }

  void blend(const Chain::Member& member, Index k, const std::string& result) {
    const BlendIn<float> factors = member.blend;
    std::string value = factors.alpha == 1 ? result : fmt::format("{} * {}", literal(factors.alpha), result);
    if (factors.beta != 0) value += fmt::format(" + {} * {}", literal(factors.beta), read(member.outputs[0], k));
    write(member.outputs[0], k, value);
  }

  void add(const Chain::Member& member) {
    const AnyOp& op = member.op;
    if (!sums_of(op).empty()) return add_totals(member);
    if (op.is<Update>()) return add_update(member);
    if (op.is<AdaptTimeScale>()) return add_adaptation(member);
    if (op.is<ScaleDecay>()) {
      const double rate = op.as<ScaleDecay>().dt_over_tau;
      return write(member.outputs[0], 0,
                   fmt::format("static_cast<float>(expm1({} * {}) / {})", literal(-rate), read(member.inputs[0]),
                               literal(std::expm1(-rate))));
    }
    for (Index k = 0; k < layout_of(member.outputs[0]).extent.per_sample() / threads_.per_sample(); ++k) {
      const std::string value = op.is<Fill>() ? literal(op.as<Fill>().value) : read(member.inputs[0], k);
      op.is<RingWrite>() ? add_ring_write(member, k, value) : blend(member, k, value);
    }
  }

  void add_totals(const Chain::Member& member) {
    has_totals_ = true;
    auto input = member.inputs.begin();
    for (const auto& [term, figure] : sums_of(member.op)) {
      const Layout& terms = layout_of(*input);
      const std::string name = fmt::format("total{}", locals_.size());
      locals_ += fmt::format("const double {} = warp_total<{}>(p{} + n * {}L, {{Term::Kind({}), {}, {}, {}}});\n", name,
                             terms.extent.per_sample(), *input++, terms.stride.n, static_cast<int>(term.kind),
                             literal(term.level), literal(term.bend), literal(term.factor));
      blend(member, figure, fmt::format("static_cast<float>({}({}))", figure == Measure::l2 ? "sqrt" : "", name));
    }
  }

  void add_ring_write(const Chain::Member& member, Index k, const std::string& value) {
    const Ring& ring = member.op.as<RingWrite>().ring;
    const std::size_t first_slot = member.outputs[0];
    const std::string name = fmt::format("frame{}_{}", first_slot, k);
    locals_ += fmt::format("float {} = 0;\n", name);
    body_ += fmt::format("{} = {};\n", name, value);
    ring_stores_ += fmt::format(
        "if (clock{0}.step % {1}L == {2}L) p{3}[floor_mod(clock{0}.step / {4}L, {5}L) * {6}L + {7}] = {8};\n", lead_,
        member.period, member.phase, first_slot, ring.period, ring.slots, layout_of(first_slot).extent.count(),
        index_of(first_slot, k), name);
  }

  void add_adaptation(const Chain::Member& member) {
    const auto& op = member.op.as<AdaptTimeScale>();
    const std::string cost = read(member.inputs[1], Measure::energy);
    const std::size_t memory = member.outputs[1];
    body_ += fmt::format("const float energy = {} + {};\n", read(member.inputs[0], Measure::energy),
                         op.error_lags ? read(memory, AdaptTimeScale::last_cost) : cost);
    write(member.outputs[0], 0,
          fmt::format("{0} > 0 && energy > {0} ? 1.0F : std::min({1} * {2}, {3})",
                      read(memory, AdaptTimeScale::last_energy), read(member.outputs[0]), literal(op.growth),
                      literal(op.most)));
    write(memory, AdaptTimeScale::last_energy, "energy");
    write(memory, AdaptTimeScale::last_cost, cost);
  }

  void add_update(const Chain::Member& member) {
    const auto& op = member.op.as<Update>();
    const NeuronForm form(op, member.within(io_), {0, op.general->channel_count, Update::first_state});
    std::string channels;
    std::string states;
    for (const std::size_t c : form.channels()) channels += read(member.inputs[c]) + ", ";
    for (const std::size_t s : form.states()) states += read(member.outputs[Update::first_state + s]) + ", ";
    body_ += fmt::format("const float channels[] = {{{}0}};\nfloat states[] = {{{}0}};\n", channels, states);
    write(member.outputs[0], 0,
          fmt::format("step_neuron(neurons{0}, clock{2}, n, number % {1}, channels, states, shown{0})", updates_.size(),
                      threads_.per_sample(), lead_));
    for (std::size_t s = 0; s < form.states().size(); ++s)
      write(member.outputs[Update::first_state + form.states()[s]], 0, fmt::format("states[{}]", s));
    updates_.emplace_back(&member, form);
  }

  const Binding& io_;
  Dims threads_;
  bool is_conditional_ = false;
  Index lead_ = 0;  // of the latest member
  bool has_totals_ = false;
  std::map<std::string, Value> values_;
  std::string locals_;  // the totals, and the frames for the rings
  std::string body_;
  std::string ring_stores_;
  std::vector<std::pair<const Chain::Member*, NeuronForm>> updates_;
};

Kernel::Launch build(const Card& card, const std::shared_ptr<const Chain>& chain, const Dims& threads,
                     const Binding& first) {
  const ChainWriter writer(*chain, first, threads);
  JitKernel kernel(card, {chain_headers(), writer.source(), "gsyn::cuda::chain_kernel"}, 0, true);
  const Grid grid{grid_blocks(ceil_div(threads.count() * writer.lanes(), block_threads))};
  return [chain, kernel, grid, updates = writer.updates()](const Binding& io) mutable {
    std::vector<const void*> addresses{io.clock};
    const auto add_addresses = [&addresses](const auto& views) {
      // A monitor has no extent, and its offset is part of the code.
      for (const auto& view : views)
        addresses.push_back(view.buffer != nullptr && view.layout.present() ? view.data() : view.buffer);
    };
    add_addresses(io.inputs);
    add_addresses(io.outputs);
    JitKernel::Arguments arguments;
    for (const void* const& address : addresses) arguments.push_back(static_cast<const void*>(&address));
    std::vector<std::vector<std::byte>> neurons;
    for (const auto& [member, form] : updates)
      arguments.push_back(neurons.emplace_back(form.bytes_after({}, member->within(io))).data());
    kernel(grid, arguments);
  };
}

}  // namespace

void add_chain_kernels(KernelTable& table, const Card& card) {
  table.add<Chain>(native_route, [card](const Chain& op, const Signature& signature) -> std::optional<Kernel> {
    const std::optional<Dims> threads = threads_of(op, signature);
    if (!threads) return std::nullopt;
    Kernel kernel;
    launch_when_built(kernel, std::bind_front(build, card, std::make_shared<const Chain>(op), *threads));
    return kernel;
  });
}

}  // namespace gsyn::cuda
