#include "compute/cpu/neurons/neuron_code.hpp"

#include <algorithm>

#include "compute/cpu/cpu_backend.hpp"
#include "compute/cpu/neurons/built_in_loops.hpp"
#include "compute/cpu/neurons/compiler.hpp"
#include "compute/cpu/neurons/interpreter.hpp"
#include "compute/cpu/neurons/loop_text.hpp"

namespace gsyn {
namespace cpu {
namespace {

const BuiltInLoop* built_in_loop(const equations::Step& step) {
  const std::uint64_t fingerprint = step.fingerprint();
  for (const std::span<const BuiltInLoop> half : {built_in_loops_0(), built_in_loops_1()}) {
    const auto found = std::ranges::find(half, fingerprint, &BuiltInLoop::fingerprint);
    if (found != half.end()) return &*found;
  }
  return nullptr;
}

// Threads may be at different steps of a block, so a later one may get there first.
void note_first(std::uint64_t& first_step, Index step) {
  const std::atomic_ref first(first_step);
  const auto own = static_cast<std::uint64_t>(step + 1);
  for (std::uint64_t seen = 0; (seen == 0 || own < seen) && !first.compare_exchange_weak(seen, own);) {
  }
}

}  // namespace

void NeuronCode::attach(Kernel& kernel, const Update& op,
                        const std::function<void(const NeuronCode&, const Binding&)>& launch) {
  const auto code = std::make_shared<NeuronCode>(op);
  kernel.prepare = [code](const Binding& /*io*/) { code->prepare(); };
  kernel.launch = [code, launch](const Binding& io) {
    code->prepare();
    launch(*code, io);
  };
}

void NeuronCode::prepare(bool prefers_own_code) {
  if (step_) return;
  weight_ = 1 + op_.special->cost() / 8;
  draws_ = op_.special->draws();
  reads_site_ = op_.general->draws() || op_.general->reads_time();
  uniform_.resize(op_.coefficients.size() + 1);
  for (std::size_t k = 0; k < op_.coefficients.size(); ++k) {
    if (op_.coefficients[k].scope != Coefficient::Scope::layer) varying_.push_back(k);
    std::ranges::fill(uniform_[k].of, op_.coefficients[k].value);
  }
  const BuiltInLoop* loop = built_in_loop(*op_.general);
  const bool compiles = (loop == nullptr || prefers_own_code) && has_plain_loop(*op_.general);
  if (const auto compiled = compiles ? compile_step(*op_.special, vector_lanes()) : nullptr) {
    step_ = [compiled, function = *compiled](const Run& run, int /*lanes*/) { return function(run); };
  } else if (loop != nullptr) {
    step_ = built_in_ = loop->run;
  } else {
    step_ = Interpreter(*op_.special);
  }
}

Neurons::Neurons(const NeuronCode& code, const Binding& io, std::size_t first_coefficient, const Dims& extent)
    : code_(code),
      arrays_(std::span(io.inputs).subspan(std::min(first_coefficient, io.inputs.size()))),
      line_(extent.x * extent.f),
      lanes_(vector_lanes()),
      channel_count_(code.op_.general->channel_count),
      state_count_(code.op_.general->state_count()),
      coefficients_(code.uniform_[0].of) {
  if (code.varying_.empty()) return;
  thread_local std::vector<Run::Values> own;
  own = code.uniform_;
  coefficients_ = own_coefficients_ = own[0].of;
}

void Neurons::load_varying(Index element, Index neuron, int count, int at) {
  for (const std::size_t k : code_.varying_) {
    const Coefficient::Scope scope = code_.op_.coefficients[k].scope;
    const float* values = arrays_[k].as<float>().data();
    float* own = own_coefficients_ + k * Run::longest + at;
    if (scope == Coefficient::Scope::element) {
      std::fill_n(own, count, values[element]);
    } else {
      std::copy_n(values + (scope == Coefficient::Scope::line ? neuron % line_ : neuron), count, own);
    }
  }
}

void Neurons::report(unsigned flags, Index step, Monitor& monitor) {
  if ((flags & Run::not_finite) != 0) note_first(monitor.first_nan_step, step);
  if ((flags & Run::breach) != 0) note_first(monitor.first_breach_step, step);
}

}  // namespace cpu

std::string cpu_code_of(const equations::Step& step) {
  if (cpu::built_in_loop(step) != nullptr) return "built in";
  const std::optional<std::filesystem::path> compiler = cpu::has_plain_loop(step) ? cpu::find_compiler() : std::nullopt;
  return compiler ? "compiled by " + compiler->string() : "interpreted";
}

}  // namespace gsyn
