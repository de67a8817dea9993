#include "gsyn/function.hpp"

#include <fmt/core.h>

#include "interfaces/embed/function_memory.hpp"
#include "interfaces/embed/function_model.hpp"
#include "interfaces/embed/options.hpp"
#include "interfaces/embed/thread_scope.hpp"
#include "interfaces/jobs/job.hpp"
#include "model/rank_model.hpp"

namespace gsyn::embed {
namespace {

void require_count(const char* argument, std::size_t found, std::size_t expected) {
  if (found != expected) throw InputError(fmt::format("{}: found {}, expected {}", argument, found, expected));
}

}  // namespace

class Function::Compiled {
 public:
  Compiled(const Params& params, const FunctionOptions& wanted)
      : wanted_(wanted), threads_(checked_threads(wanted.threads)) {
    const ThreadScope scope(threads_);
    ModelOptions options = options_of(params, warnings_);
    model_ = function_model(options, wanted);
    own_ = rank_model(model_, RankCoords::of({}, 0));
    backend_ = choose_device(wanted.device, options.plan.route, model_, alone_).backend;
    program_ = compile(model_, own_, *backend_, plan_options(options, wanted.device, own_), 1);
    for (const auto& check : model_.scope.data_checks) check();
    append(warnings_, own_.scope.warnings);
    executor_.emplace(own_, program_, *backend_, alone_);
    executor_->warm_up();
    executor_->restart(Launching::recorded);
    memory_.emplace(own_, graph(), *executor_, *backend_);
    const Range forward{0, graph().first_backward_task};
    const Range backward{forward.end, std::ssize(graph().tasks)};
    // Inference mostly meets the same weights again, but only their values can tell.
    pack_ = backend_->record_flagged(memory_->change_flag(), [this, forward] { executor_->pack_for(forward); });
    forward_ = backend_->record([this, forward] { executor_->launch_tasks(forward); });
    if (own_.training->validates) return;
    backward_ = backend_->record([this, backward] {
      executor_->pack_for(backward);
      executor_->launch_tasks(backward);
    });
  }

  void bind(const std::vector<HostArray>& arrays) {
    require_count("arrays", arrays.size(), wanted_.arrays.size());
    memory_->bind(arrays);
    is_bound_ = true;
  }

  void forward(const std::vector<ConstTensorView>& inputs, const std::vector<TensorView>& outputs, void* stream,
               bool tracks_statistics) {
    require_count("inputs and masks", inputs.size(), wanted_.inputs.size() + wanted_.dropout.size());
    require_count("outputs", outputs.size(), wanted_.outputs.size());
    if (!is_bound_ && !wanted_.arrays.empty()) throw std::logic_error("forward needs the arrays to be bound");
    const ThreadScope scope(threads_);
    has_activity_ = false;
    backend_->follow(stream);
    memory_->write_arrays();
    pack_();
    auto given = inputs.begin();
    for (const FunctionInput& input : wanted_.inputs) {
      const std::size_t i = layer_named(own_, input.layer);
      memory_->write_sequence(i, graph().layers[i].sequence, *given++);
    }
    for (const FunctionDropout& dropout : wanted_.dropout) {
      const std::size_t i = layer_named(own_, dropout.layer);
      memory_->write_sequence(i, graph().layers[i].mask, *given++);
    }
    forward_();
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      const std::size_t i = own_.training->host->outputs[k];
      memory_->read_sequence(i, graph().layers[i].sequence, outputs[k]);
    }
    if (tracks_statistics) memory_->track_statistics();
    backend_->precede(stream);
    has_activity_ = true;
  }

  void backward(const std::vector<std::optional<ConstTensorView>>& of_outputs, const std::vector<TensorView>& of_inputs,
                const TensorView& of_arrays, void* stream) {
    const Training::Host& host = *own_.training->host;
    require_count("gradients of outputs", of_outputs.size(), host.outputs.size());
    require_count("gradients of inputs", of_inputs.size(), host.differentiated_inputs.size());
    if (!backward_) throw std::logic_error("nothing of this function has a gradient");
    if (!std::exchange(has_activity_, false)) throw std::logic_error("each backward needs a forward of its own");
    const ThreadScope scope(threads_);
    backend_->follow(stream);
    for (std::size_t k = 0; k < of_outputs.size(); ++k) {
      const Operand& own = graph().layers[host.outputs[k]].output_gradient;
      if (!own.buffer) continue;
      const std::optional<ConstTensorView>& gradient = of_outputs[k];
      gradient ? memory_->write_sequence(host.outputs[k], own, *gradient) : memory_->clear(own);
    }
    backward_();
    auto wanted = of_inputs.begin();
    for (const FunctionInput& input : wanted_.inputs) {
      const std::size_t i = layer_named(own_, input.layer);
      if (input.has_gradient) memory_->read_sequence(i, graph().layers[i].input_gradient, *wanted++);
    }
    memory_->read_gradients(wanted_.arrays.size(), of_arrays);
    backend_->precede(stream);
  }

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  const Graph& graph() const { return program_.graph; }

  FunctionOptions wanted_;
  int threads_;
  std::vector<std::string> warnings_;
  Group alone_;
  Model model_;
  Model own_;
  std::unique_ptr<Backend> backend_;
  Program program_;
  std::optional<Executor> executor_;
  std::optional<FunctionMemory> memory_;
  Backend::Action pack_;
  Backend::Action forward_;
  Backend::Action backward_;
  bool is_bound_ = false;
  bool has_activity_ = false;  // of a forward, which the way back overwrites
};

Function::Function(const Params& params, const FunctionOptions& options)
    : compiled_(std::make_unique<Compiled>(params, options)) {}
Function::Function(Function&& other) noexcept = default;
Function& Function::operator=(Function&& other) noexcept = default;
Function::~Function() = default;

Function::Compiled& Function::compiled() const {
  if (!compiled_) throw std::logic_error("this Function was moved from");
  return *compiled_;
}

void Function::bind(const std::vector<HostArray>& arrays) { compiled().bind(arrays); }
void Function::forward(const std::vector<ConstTensorView>& inputs, const std::vector<TensorView>& outputs, void* stream,
                       bool tracks_statistics) {
  compiled().forward(inputs, outputs, stream, tracks_statistics);
}
void Function::backward(const std::vector<std::optional<ConstTensorView>>& of_outputs,
                        const std::vector<TensorView>& of_inputs, const TensorView& of_arrays, void* stream) {
  compiled().backward(of_outputs, of_inputs, of_arrays, stream);
}
const std::vector<std::string>& Function::warnings() const { return compiled().warnings(); }

}  // namespace gsyn::embed
