#include "cudakernels/neurons/neuron_form.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compute/ops/fused_operands.hpp"
#include "equations/telltales.hpp"

namespace gsyn::cuda {
namespace {

using equations::Op;
using equations::Step;

int position(const std::vector<std::size_t>& list, std::size_t item) {
  const auto found = std::ranges::find(list, item);
  return found == list.end() ? -1 : static_cast<int>(found - list.begin());
}

template <class T>
Frames<float> frames_of(const View<T>& view) {
  const auto* values = static_cast<const float*>(view.buffer);
  return Frames<float>::of({const_cast<float*>(values), view.layout});
}

}  // namespace

NeuronForm::NeuronForm(const Update& op, const Binding& io, const NeuronPlaces& places,
                       const std::vector<std::size_t>& otherwise)
    : op_(std::make_shared<Update>(op)), places_(places) {
  const Step& step = *op.special;
  for (std::size_t c = 0; c < step.channel_count; ++c) {
    const bool is_stored =
        places.first_channel + c < places.first_coefficient && io.inputs[places.first_channel + c].buffer != nullptr;
    if (is_stored) stored_ |= 1U << channels_.size();
    if (is_stored || position(otherwise, c) >= 0) channels_.push_back(c);
  }
  const std::vector<bool> live = step.live_states();
  for (std::size_t s = 0; s < live.size(); ++s) {
    const bool is_traced = places.has_traces && io.outputs[places.first_state + live.size() + s].buffer != nullptr;
    if (is_traced) traced_ |= std::uint64_t{1} << states_.size();
    if (is_traced || live[s]) states_.push_back(s);
  }
  const std::vector<bool> read = step.reads(Op::coefficient, op.coefficients.size());
  for (std::size_t k = 0; k < read.size(); ++k) {
    if (read[k]) (op.coefficients[k].scope == Coefficient::Scope::layer ? coefficients_ : arrays_).push_back(k);
  }
  std::ranges::stable_sort(arrays_, {}, [&op](std::size_t k) { return op.coefficients[k].scope; });
}

int NeuronForm::channel_of(std::size_t channel) const { return position(channels_, channel); }

int NeuronForm::array_count(Coefficient::Scope scope) const {
  return static_cast<int>(
      std::ranges::count(arrays_, scope, [this](std::size_t k) { return op_->coefficients[k].scope; }));
}

bool NeuronForm::keeps_fours() const {
  const TileNumbers& numbers = op_->sites.numbers;
  return (numbers.first | numbers.row_gap | numbers.sheet_gap) % 4 == 0;
}

std::string NeuronForm::source(const Constants& constants, const std::string& name) const {
  std::string more;
  for (const auto& [key, value] : constants) more += fmt::format("static constexpr int {} = {};\n  ", key, value);
  const Step& step = *op_->special;
  const auto item = [](const char* array, int index) {
    return index < 0 ? "0.0F" : fmt::format("{}[{}]", array, index);
  };
  std::string body = emit(step, [&](const equations::Node& leaf) {
    const std::size_t i = leaf.index();
    if (leaf.draws_word()) return fmt::format("maths::word(site, {})", i);
    if (leaf.op != Op::coefficient)
      return leaf.op == Op::state ? item("states", position(states_, i)) : item("channels", channel_of(i));
    return position(arrays_, i) < 0 ? item("coefficients", position(coefficients_, i))
                                    : item("arrays", position(arrays_, i));
  });
  for (std::size_t s = 0; s < states_.size(); ++s)
    body += fmt::format("    states[{}] = v{};\n", s, step.states()[states_[s]]);
  std::vector<std::string> telltales;
  if (channel_of(1) == 1) telltales.emplace_back("channels[0] - channels[1]");
  const auto is_finite = [this](std::size_t k) {
    return op_->coefficients[k].scope == Coefficient::Scope::layer && std::isfinite(op_->coefficients[k].value);
  };
  const std::vector<bool> read = step.reads(Op::channel, step.channel_count);
  for (std::size_t c = 0; c < channels_.size(); ++c) {
    if (!read[channels_[c]]) telltales.push_back(item("channels", static_cast<int>(c)));
  }
  for (const equations::Id id : telltales_of(step, is_finite)) telltales.push_back(fmt::format("v{}", id));
  for (std::size_t t = 0; t < telltales.size(); ++t) body += fmt::format("    telltales[{}] = {};\n", t, telltales[t]);
  const bool draws = step.draws();
  return fmt::format(R"(namespace gsyn::cuda {{
struct {} {{
  static constexpr int channel_count = {}, state_count = {}, coefficient_count = {};
  static constexpr int array_count = {}, line_arrays = {}, neuron_arrays = {}, telltale_count = {};
  static constexpr unsigned stored_channels = {};
  static constexpr unsigned long traced_states = {}UL;
  static constexpr bool spikes = {}, has_requirement = {}, has_difference = {}, is_on_tile = {};
  {}
  __device__ __forceinline__ static auto step(const float* channels, float* states, const float* arrays, const float* coefficients,
                                              const maths::Site& site, bool& holds, float* telltales) {{
{}    holds = v{};
    return v{};
  }}
}};
}}
)",
                     name, channels_.size(), states_.size(), coefficients_.size(), arrays_.size(),
                     array_count(Coefficient::Scope::line), array_count(Coefficient::Scope::neuron), telltales.size(),
                     stored_, traced_, step.spikes(), step.has_requirement(), channel_of(1) == 1,
                     draws && !op_->sites.numbers.is_whole(), more, body, step.results[Step::requirement],
                     step.results[Step::activity]);
}

std::vector<std::byte> NeuronForm::bytes_after(std::span<const std::byte> head, const Binding& io,
                                               const std::vector<float>& starts) const {
  std::vector<Frames<float>> frames;
  frames.reserve(channels_.size() + 2 * states_.size() + arrays_.size() + 1);
  std::vector<float> numbers;
  for (std::size_t i = 0; i < channels_.size(); ++i)
    frames.push_back((stored_ >> i & 1U) != 0 ? frames_of(io.inputs[places_.first_channel + channels_[i]])
                                              : Frames<float>{});
  for (const std::size_t s : states_) {
    frames.push_back(frames_of(io.outputs[places_.first_state + s]));
    numbers.push_back(s < starts.size() ? starts[s] : 0);
  }
  for (const std::size_t s : states_)
    frames.push_back(places_.has_traces ? frames_of(io.outputs[places_.first_state + op_->general->state_count() + s])
                                        : Frames<float>{});
  for (const std::size_t k : arrays_) frames.push_back(frames_of(io.inputs[places_.first_coefficient + k]));
  for (const std::size_t k : coefficients_) numbers.push_back(op_->coefficients[k].value);
  // Each array has a spare item, and the struct may have padding.
  frames.emplace_back();
  numbers.resize(numbers.size() + 2);
  std::vector<std::byte> all;
  for (const std::span<const std::byte> part :
       {head, std::span<const std::byte>(std::as_bytes(std::span(&op_->sites, 1))), std::as_bytes(std::span(frames)),
        std::as_bytes(std::span(numbers))})
    all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace gsyn::cuda
