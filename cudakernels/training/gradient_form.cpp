#include "cudakernels/training/gradient_form.hpp"

#include <fmt/format.h>

namespace gsyn::cuda {
namespace {

using equations::Step;

// Its channels and states are those of the arrays `channels` and `states`, whose writes come last.
std::string statements_of(const Step& step) {
  std::string body = emit(step, [](const equations::Node& leaf) {
    if (leaf.draws_word()) return fmt::format("maths::word(site, {})", leaf.index());
    const char* array =
        leaf.op == equations::Op::state ? "states" : (leaf.op == equations::Op::channel ? "channels" : "coefficients");
    return fmt::format("{}[{}]", array, leaf.index());
  });
  for (std::size_t s = 0; s < step.state_count(); ++s)
    body += fmt::format("    states[{}] = v{};\n", s, step.states()[s]);
  return body;
}

std::string coefficient_statements(const UpdateGradient& op) {
  std::string text;
  for (std::size_t k = 0; k < op.forward.coefficients.size(); ++k) {
    const Coefficient::Scope scope = op.forward.coefficients[k].scope;
    const char* place = scope == Coefficient::Scope::line
                            ? "neuron % (x * f)"
                            : (scope == Coefficient::Scope::neuron ? "neuron" : "element");
    text += scope == Coefficient::Scope::layer
                ? fmt::format("    out[{0}] = launch.numbers[{0}];\n", k)
                : fmt::format("    out[{0}] = launch.coefficient({0})[{1}];\n", k, place);
  }
  return text;
}

}  // namespace

std::string form_of(const UpdateGradient& op, const Signature& signature, const Sharing& plan, const Binding& io) {
  const Step& forward = *op.forward.special;
  const Step& backward = *op.backward.special;
  unsigned stored = 0;
  unsigned held = 0;
  for (std::size_t c = 0; c < op.channel_count(); ++c) {
    const View<const void>& channel = io.inputs[UpdateGradient::first_channel + c];
    stored |= channel.buffer != nullptr ? 1U << c : 0;
    held |= channel.layout.frame == 0 ? 1U << c : 0;
  }
  std::string framed = "false";
  for (std::size_t j = 0; j < backward.state_count(); ++j) {
    if (io.outputs[j].buffer != nullptr && io.outputs[j].layout.frame != 0) framed += fmt::format(" || j == {}", j);
  }
  const Dims& extent = op.extent;
  return fmt::format(
      R"(namespace gsyn::cuda {{
struct Form {{
  using Count = {};
  static constexpr Index n = {}, z = {}, y = {}, x = {}, f = {}, neurons = z * y * x * f;
  static constexpr Index frame = {}, gradient_frame = {}, pooled_frame = {};
  static constexpr int pool_z = {}, pool_y = {}, pool_x = {}, steps = {};
  static constexpr int channels = {}, states = {}, coefficients = {}, sums = {}, stored_channels = {}, held_channels = {};
  static constexpr int threads = {}, block_units = {}, resident_blocks = {}, fan_in = {}, product_channel = {};
  static constexpr bool has_gradient = {}, reads_site = {}, reads_bits = {};
  __device__ static constexpr bool has_frames(int j) {{ return {}; }}
  template <class Launch>
  __device__ __forceinline__ static void load_coefficients(const Launch& launch, Index element, Index neuron, float* out) {{
{}  }}
  __device__ __forceinline__ static bool forward(const float* channels, float* states, const float* coefficients, const maths::Site& site) {{
{}    return v{} != 0;
  }}
  __device__ __forceinline__ static void backward(const float* channels, float* states, const float* coefficients, const maths::Site& site) {{
{}  }}
}};
}}
)",
      extent.count() < Index{1} << 31 ? "unsigned" : "unsigned long", extent.n, extent.z, extent.y, extent.x, extent.f,
      op.frame(), io.inputs[UpdateGradient::gradient].layout.frame, io.inputs[UpdateGradient::pooled_bits].layout.frame,
      op.pool[0], op.pool[1], op.pool[2], signature.steps, op.channel_count(), op.state_count(),
      op.forward.coefficients.size(), backward.state_count(), stored, held, plan.threads, plan.block_units,
      plan.resident_blocks, plan.product ? plan.product->depth() : 0, op.channel,
      io.inputs[UpdateGradient::gradient].buffer != nullptr, forward.draws() || forward.reads_time(), plan.reads_bits,
      framed, coefficient_statements(op), statements_of(forward), forward.results[Step::activity],
      statements_of(backward));
}

}  // namespace gsyn::cuda
