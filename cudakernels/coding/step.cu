// CodingStep and Reconstruct on the `native` route.

#include "compute/ops/coding_step.hpp"
#include "cudakernels/coding/step.cuh"
#include "cudakernels/coding/weights.hpp"
#include "cudakernels/grid.hpp"
#include "cudakernels/jit/headers.hpp"
#include "cudakernels/jit/jit_kernel.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/neurons/neuron_form.hpp"

namespace gsyn::cuda {
namespace {

static_assert(CodingOperands::most_errors == CodingStep::most_errors);
static_assert(CodingOperands::most_totals == CodingStep::most_totals);

// A tile of a smaller code would be mostly gaps, and still read all the weights.
constexpr Index fewest_cells = 16;

// The batch is left out, so that sizes with the same tiling and constants share their code.
std::string source_of(const CodingTiling& t, const NeuronForm::Constants& constants = {}) {
  const auto listed = [](std::initializer_list<int> numbers) {
    std::string text;
    for (const int number : numbers) text += std::to_string(number) + ", ";
    return text;
  };
  std::string text =
      "namespace gsyn::cuda {\nstruct Known {\n  static constexpr CodingTiling tiling{CodingCut{CodingWork(" +
      std::to_string(static_cast<int>(t.work)) + "), ";
  for (const CodingAxis& a : {t.y, t.x})
    text += "CodingAxis(AxisCut{" + listed({a.cells, a.length, a.kernel, a.stride, a.padding, a.tile}) + "}), ";
  text += listed({t.features, t.depth, t.errors, t.chunk, t.warpgroups, t.residents, t.slices, t.runs}) + "}};\n";
  for (const auto& [name, value] : constants)
    text += "  static constexpr int " + std::string(name) + " = " + std::to_string(value) + ";\n";
  return text + "};\n}\n";
}

Grid grid_of(const CodingTiling& t, Index batch) {
  return {dim3(grid_blocks(batch * t.tiles()), t.blocks() / t.slices, t.slices), static_cast<unsigned>(t.threads),
          static_cast<std::size_t>(t.shared_bytes())};
}

class StepPlan {
 public:
  StepPlan(const Card& card, const CodingTiling& tiling, const CodingStep& op, Index batch)
      : card_(card), t_(tiling), op_(op), batch_(batch), forward_{tiling, true}, backward_{tiling, false} {}

  Kernel kernel() const {
    Kernel kernel;
    const Index projections = batch_ * t_.tiles() * t_.feature_groups();
    kernel.packed_bytes = weight_bytes() + float_bytes(op_.loop ? 2 * batch_ * t_.tiles() * t_.piece() : projections);
    if (t_.slices > 1) kernel.reserve_scratch(float_bytes(projections * t_.slices * t_.threads * t_.cells / 2));
    const auto built = std::make_shared<std::optional<Built>>();
    kernel.prepare = [plan = *this, built](const Binding& io) {
      if (!*built) *built = plan.build(io);
    };
    kernel.launch = [plan = *this, built](const Binding& io) { plan.launch(built->value(), io, false); };
    kernel.pack = [plan = *this, built](const Binding& io) { plan.pack(built->value(), io); };
    return kernel;
  }

 private:
  struct Built {
    NeuronForm form;
    JitKernel kernel;
  };

  // The packed memory has the weights, and then the pieces of a loop or the arrivals of the slices.
  Index weight_bytes() const { return forward_.bytes() + (op_.loop ? backward_.bytes() : 0); }

  Built build(const Binding& io) const {
    // The kernel reads the code's channels itself.
    NeuronForm form(op_.update.as<Update>(), io,
                    {op_.first_coefficient(), op_.first_coefficient(), CodingStep::first_state}, {0});
    const auto present = [&io](std::size_t first) {
      return int{io.inputs[first].buffer != nullptr} | int{io.inputs[first + 1].buffer != nullptr} << 1;
    };
    int kinds = 0;
    int of_error = 0;
    for (std::size_t i = 0; i < op_.totals.size(); ++i) {
      kinds |= op_.totals[i].term.kind << 2 * i;
      of_error |= int{op_.totals[i].of_error} << i;
    }
    const std::string known =
        source_of(t_, {{"channels", present(op_.first_channel())},
                       {"error_channels", present(CodingStep::error_excitatory)},
                       {"has_reconstruction", io.outputs[CodingStep::reconstruction].buffer != nullptr},
                       {"total_count", static_cast<int>(op_.totals.size())},
                       {"total_kinds", kinds},
                       {"alternates", batch_ * t_.tiles() > card_.multiprocessors * t_.residents},
                       {"error_totals", of_error}});
    const std::string entry = op_.loop ? "loop_kernel" : "project_kernel";
    return {form, JitKernel(card_,
                            {coding_headers(), form.source() + known,
                             "gsyn::cuda::" + entry + "<gsyn::cuda::Neuron, gsyn::cuda::Known>"},
                            t_.shared_bytes(), true)};
  }

  void launch(Built& built, const Binding& io, bool resumes) const {
    std::byte* const rest = io.packed + weight_bytes();
    const CodingStep::Loop loop = op_.loop.value_or(CodingStep::Loop{});
    CodingOperands operands{};
    operands.clock = io.clock;
    operands.forward = forward_.at(io.packed);
    if (op_.loop) operands.backward = backward_.at(io.packed + forward_.bytes());
    operands.partial_sums = op_.loop ? reinterpret_cast<float*>(rest) : io.scratch_at(0);
    operands.arrivals = reinterpret_cast<unsigned*>(rest);
    operands.gain = loop.gain;
    operands.starts_silent = loop.starts_silent;
    operands.restarts = io.restarts != 0;
    operands.stores_activity = io.stores_all || !op_.loop;
    operands.resumes = resumes;
    operands.starts_early = io.may_start_early && !resumes;
    const auto input = [&io](std::size_t i) { return Sheet<const float>::of(io.input(i)); };
    for (std::size_t c = 0; c < 2; ++c) operands.code_channels[c] = input(op_.first_channel() + c);
    for (std::size_t member = 0; member < CodingOperands::member_count; ++member) {
      operands.activities[member] = Sheet<float>::of(io.output(2 * member));
      if (io.outputs[2 * member + 1].buffer != nullptr)
        operands.monitors[member] = io.output<Monitor>(2 * member + 1).data();
    }
    for (std::size_t i = 0; i < op_.totals.size(); ++i) {
      operands.terms[i] = op_.totals[i].term;
      operands.totals[i] = Sheet<float>::of(io.output(CodingStep::first_total + i));
    }
    for (std::size_t i = 0; i < op_.gains.size(); ++i)
      operands.errors[i] = input(i * CodingStep::inputs_per_error + CodingStep::error_excitatory);
    if (op_.loop) operands.errors[1] = input(CodingStep::error_inhibitory);
    built.kernel(grid_of(t_, batch_), {built.form.bytes(operands, io).data()});
  }

  void pack(Built& built, const Binding& io) const {
    const auto weights = [&io](int error) { return io.input(error * CodingStep::inputs_per_error).data(); };
    for (int error = 0; error < t_.errors; ++error)
      forward_.pack(card_.stream, io.packed, weights(error), error, op_.gains[error]);
    if (!op_.loop) return;
    backward_.pack(card_.stream, io.packed + forward_.bytes(), weights(0), 0, 1);
    launch(built, io, true);
  }

  Card card_;
  CodingTiling t_;
  CodingStep op_;
  Index batch_;
  PackedDictionaries forward_;
  PackedDictionaries backward_;
};

std::optional<CodingChoice> choose(const Card& card, CodingWork work, const Window& window, const Dims& code,
                                   const Dims& error, Index errors = 1) {
  if (work != CodingWork::both && code.cells() < fewest_cells) return std::nullopt;
  return CodingChoice::best(card, work, window, code, error, errors);
}

// Beyond the two estimates, further kernels start, and the error passes through memory several times.
double cycles_in_parts(const CodingChoice& projecting, const CodingChoice& reconstructing, const Dims& error) {
  return 1.1 * (projecting.cycles + reconstructing.cycles) + 14000 + static_cast<double>(error.count()) / 40;
}

// The usual routes, for two products with so many terms each. They share the weights among the batch elements.
double cycles_unfused(Index terms) { return 70000 + static_cast<double>(terms) / 2500; }

std::optional<Kernel> plan_step(const Card& card, const CodingStep& op, const Signature& signature) {
  const Dims& code = signature.outputs[CodingStep::activity].extent;
  const auto best = [&](CodingWork work) {
    return choose(card, work, op.window, code, op.error_extent(signature), std::ssize(op.gains));
  };
  const std::optional<CodingChoice> choice = best(op.loop ? CodingWork::both : CodingWork::project);
  if (!choice) return std::nullopt;
  Kernel kernel = StepPlan(card, choice->tiling, op, code.n).kernel();
  if (!op.loop) return kernel;
  const std::optional<CodingChoice> projecting = best(CodingWork::project);
  const std::optional<CodingChoice> reconstructing = best(CodingWork::reconstruct);
  const Dims& error = op.error_extent(signature);
  kernel.last_resort = projecting && reconstructing
                           ? cycles_in_parts(*projecting, *reconstructing, error) < choice->cycles
                           : cycles_unfused(code.count() * op.window.taps() * error.f) < choice->cycles;
  return kernel;
}

std::optional<Kernel> plan_reconstruct(const Card& card, const Reconstruct& op, const Signature& signature) {
  const Dims& code = signature.inputs[0].extent;
  const Dims& result = signature.outputs[0].extent;
  const std::optional<CodingChoice> choice = choose(card, CodingWork::reconstruct, op.window, code, result);
  if (!choice) return std::nullopt;
  const CodingTiling t = choice->tiling;
  const PackedDictionaries dictionary{t, false};
  Kernel kernel;
  kernel.packed_bytes = dictionary.bytes();
  kernel.reserve_scratch(float_bytes(code.n * t.tiles() * t.piece()));
  kernel.pack = [=](const Binding& io) { dictionary.pack(card.stream, io.packed, io.input(1).data(), 0, 1); };
  launch_when_built(kernel, [=, blend = signature.blend](const Binding& /*first*/) -> Kernel::Launch {
    const auto build = [&](const std::string& entry, int shared_bytes) {
      return JitKernel(card, {reconstruct_headers(), source_of(t), "gsyn::cuda::" + entry + "<gsyn::cuda::Known>"},
                       shared_bytes, true);
    };
    return [=, pieces = build("reconstruct_kernel", t.shared_bytes()),
            sum = build("sum_pieces_kernel", 0)](const Binding& io) mutable {
      const View<const float> activity = io.input(0);
      const ReconstructOperands operands{Sheet<float>::of({const_cast<float*>(activity.buffer), activity.layout}),
                                         dictionary.at(io.packed), io.scratch_at(0), Sheet<float>::of(io.output(0)),
                                         blend};
      pieces(grid_of(t, code.n), {&operands});
      sum({grid_blocks(code.n * ceil_div(result.per_sample(), block_threads))}, {&operands});
    };
  });
  return kernel;
}

}  // namespace

void add_coding_kernels(KernelTable& table, const Card& card) {
  table.add<CodingStep>(native_route, std::bind_front(plan_step, card));
  table.add<Reconstruct>(native_route, std::bind_front(plan_reconstruct, card));
}

}  // namespace gsyn::cuda
