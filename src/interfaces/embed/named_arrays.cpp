#include "interfaces/embed/named_arrays.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace gsyn::embed {

const TrainedArray* NamedArrays::trained_parameter(const std::string& part, const std::string& variable) const {
  if (!job_.model.training) return nullptr;
  for (const TrainedArray& array : job_.model.training->arrays) {
    if (array.of_layer && job_.model.layers[array.part].name == part && array.key == variable) return &array;
  }
  return nullptr;
}

ModelArrays& NamedArrays::holder_of(const std::string& part, const std::string& variable) {
  const bool of_layer = names_layer(model(), part, variable);
  if (of_layer && job_.model.training)
    throw InputError(fmt::format("layer {}: a training keeps no activity or state, and its parameters can only be read",
                                 quote(part)));
  const bool is_folded = of_layer ? folded_.has_layer(part) : folded_.has_connection(part);
  return is_folded ? folded_.arrays(stepper_, *job_.device.backend) : stepper_.arrays();
}

Values NamedArrays::read(const std::string& part, const std::string& variable) {
  const TrainedArray* trained = trained_parameter(part, variable);
  if (trained == nullptr) return holder_of(part, variable).read(part, variable);
  return {stepper_.runner().executor().arena().read(job_.program.graph.values_of(*trained)),
          weights_of(job_.model, *trained).shape.stored};
}

void NamedArrays::note_change(const std::string& connection) {
  of_any_.is_pending = true;
  of_folded_.is_pending |= folded_.has_connection(connection);
}

void NamedArrays::write(const std::string& part, const std::string& variable, const ConstTensorView& values) {
  holder_of(part, variable).write(part, variable, values);
  if (!names_layer(model(), part, variable)) note_change(part);
}

Array NamedArrays::view(const std::string& part, const std::string& variable) {
  Array array = holder_of(part, variable).view(part, variable);
  if (names_layer(model(), part, variable)) return array;
  note_change(part);
  array.data = {array.data.get(), [memory = array.data, any = of_any_.token,
                                   folded = folded_.has_connection(part) ? of_folded_.token : nullptr](float*) {}};
  return array;
}

std::vector<float> NamedArrays::weights(const std::string& connection, const std::string& key) {
  return folded_.has_connection(connection) ? folded_.weights(connection, key)
                                            : stepper_.arrays().weights(connection, key);
}

void NamedArrays::set_weights(const std::string& connection, const std::string& key, std::span<const float> values) {
  folded_.has_connection(connection) ? folded_.set_weights(connection, key, values)
                                     : stepper_.arrays().set_weights(connection, key, values);
  note_change(connection);
}

std::vector<StateArray> NamedArrays::fixed_weights() {
  std::vector<StateArray> arrays;
  for (const gsyn::Connection& c : model().connections) {
    for (const auto& [path, key, own] : keyed_weights(c)) {
      if (own->adapts) continue;
      arrays.push_back({.name = path,
                        .shard = Shard::all_of(own->shape.fine, true),
                        .read = std::bind_front(&NamedArrays::weights, this, c.name, key),
                        .write = std::bind_front(&NamedArrays::set_weights, this, c.name, key),
                        .is_optional = true});
    }
  }
  return arrays;
}

std::vector<StateArray> NamedArrays::fed_values() {
  std::vector<StateArray> arrays;
  const Arena* arena = &stepper_.runner().executor().arena();
  for (std::size_t i = 0; i < job_.own.layers.size(); ++i) {
    const Operand fed = job_.program.graph.layers[i].fed;
    if (!fed.buffer) continue;
    arrays.push_back({.name = "layers/" + job_.own.layers[i].name + "/input",
                      .shard = job_.own.shard_of(i, job_.own.layers[i].tiles.partition),
                      .read = [=] { return arena->read(fed); },
                      .write = [=](std::span<const float> values) { arena->write(fed, values); },
                      .is_optional = true});
  }
  return arrays;
}

void NamedArrays::before_steps() {
  if (!of_folded_.take()) return;
  const Names joined(folded_.joined_names());
  for (const gsyn::Connection& c : job_.own.connections) {
    if (joined.find(c.name)) stepper_.reload(&c);
  }
}

void NamedArrays::after_steps() {
  for (const gsyn::Connection& c : job_.own.connections) {
    for (const auto& [path, own] : named_weights(c)) of_any_.is_pending |= own->adapts;
  }
  // The host may change the weights that this step had before it asks for the activity.
  if (of_folded_.is_viewed()) folded_.arrays(stepper_, *job_.device.backend);
}

Index NamedArrays::version() { return version_ += of_any_.take() ? 1 : 0; }

}  // namespace gsyn::embed
