#include "interfaces/embed/stepper.hpp"

namespace gsyn::embed {

Stepper::Stepper(Model& own, const Program& program, Backend& backend, Group& ranks)
    : model_(own),
      graph_(program.graph),
      runner_(own, program, backend, ranks),
      arrays_(own, graph_, runner_.executor(), backend),
      result_(runner_.start()) {}

void Stepper::advance(Index end, const Runner::Poll& poll, const Runner::Save& save) {
  arrays_.take_in_changes();
  ++moment_;
  shows_activity_ = true;
  result_ = runner_.advance(result_, end, poll, save);
}

void Stepper::restart() {
  // The executor loads adapting weights from the model, whose files may be gone, and then normalises them.
  std::vector<std::pair<Weights*, Weights>> swapped;
  for (gsyn::Connection& c : model_.connections) {
    for (const auto& [path, key, weights] : keyed_weights(c)) {
      if (weights->adapts) swapped.emplace_back(weights, Weights::of(weights->shape, arrays_.weights(c.name, key)));
    }
  }
  for (auto& [weights, other] : swapped) weights->open.swap(other.open);
  runner_.restart();
  for (BufferId i = 0; i < graph_.buffers.size(); ++i) {
    const Weights* weights = graph_.buffers[i].weights;
    if (weights != nullptr && weights->adapts) arena().upload(i, weights->load().data());
  }
  for (auto& [weights, other] : swapped) weights->open.swap(other.open);
  repack_all();
  result_ = runner_.start();
  shows_activity_ = false;
  ++moment_;
}

std::vector<StateArray> Stepper::state() { return state_arrays(model_, graph_, arena(), result_.steps); }

void Stepper::take_over(Stepper& other) {
  other.arrays_.take_in_changes();
  std::vector<std::pair<Operand, std::vector<float>>> kept;
  for (std::size_t i = 0; i < model_.layers.size(); ++i) {
    const LayerArrays& own = graph_.layers[i];
    if (own.fed.buffer) kept.emplace_back(own.fed, arena().read(own.fed));
    const std::optional<std::size_t> same = other.model_.layer_names.find(model_.layers[i].name);
    if (own.latest.buffer && same && other.graph_.layers[*same].latest.buffer)
      kept.emplace_back(own.latest, other.arena().read(other.graph_.layers[*same].latest));
  }
  restart();
  for (const auto& [operand, values] : kept) arena().write(operand, values);

  result_.steps = other.result_.steps;
  const std::vector<StateArray> given = other.state();
  for (const StateArray& array : state()) {
    const auto same = std::ranges::find(given, array.name, &StateArray::name);
    if (same == given.end() && array.is_optional) continue;
    if (same == given.end() || same->shard.whole != array.shard.whole)
      throw std::logic_error("two plans of a model differ in " + array.name);
    array.write(same->read());
  }
  std::map<std::string, Index> counts;
  other.runner_.for_each_count(other.result_,
                               [&counts](const std::string& name, Index& count) { counts[name] = count; });
  runner_.for_each_count(result_, [&counts](const std::string& name, Index& count) { count = counts[name]; });
  result_.steps > 0 ? runner_.resume(result_) : repack_all();
  result_.seconds = other.result_.seconds;
  shows_activity_ = other.shows_activity_;
}

void Stepper::reload(const Part* connection) {
  for (BufferId i = 0; i < graph_.buffers.size(); ++i) {
    const Buffer& buffer = graph_.buffers[i];
    if (buffer.weights == nullptr || (connection != nullptr && buffer.owner != connection)) continue;
    arena().upload(i, buffer.weights->load().data());
    runner_.executor().repack(i);
  }
  runner_.executor().refresh_held();
}

void Stepper::repack_all() {
  for (BufferId i = 0; i < graph_.buffers.size(); ++i) runner_.executor().repack(i);
}

}  // namespace gsyn::embed
