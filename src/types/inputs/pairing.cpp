#include "types/inputs/pairing.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace gsyn {
namespace {

bool has_several_samples(const Layer& layer) {
  const std::optional<Source>& source = layer.dynamics.source;
  return source && !source->is_fed() && source->stream.stored > 1;
}

Index shown_samples(const Source& source) {
  return source.endless ? source.stream.stored : source.stream.schedule.samples;
}

void check_pair(const Layer& layer, const Layer& other, const Value& resolved) {
  const Source& own = *layer.dynamics.source;
  const Source& its = *other.dynamics.source;
  const bool same_hold = own.stream.schedule.hold == its.stream.schedule.hold;
  const bool same_count = shown_samples(own) == shown_samples(its) || own.stream.stored == its.stream.stored;
  const std::string start =
      fmt::format("layer {}: its samples pair with those of {}", quote(layer.name), quote(other.name));
  if (own.ambiguous_order && (same_hold || same_count) &&
      !(its.ambiguous_order && its.ambiguous_order->by_numbers == own.ambiguous_order->by_numbers)) {
    throw InputError(layer.location, fmt::format("{}, but {}; say which is meant with order: numbers or order: bytes",
                                                 start, own.ambiguous_order->example));
  }
  // PetaVision shuffles each input by itself, and `frames` layers follow it.
  if (same_hold && same_count && its.shuffles && !own.states_shuffle && !(own.endless && its.endless)) {
    throw InputError(layer.location,
                     fmt::format("{}, which alone is shuffled; give this layer shuffle: true to keep the "
                                 "pairs, or shuffle: false if the two are unrelated",
                                 start));
  }
  if (!same_hold || !same_count || !own.shuffles || !its.shuffles) return;
  if (own.endless && !its.endless)
    throw InputError(layer.location, start + ", but a frames layer shuffles in another way; give both the same type");
  if (shown_samples(own) != shown_samples(its) && resolved.entry("samples") == nullptr) {
    throw InputError(layer.location, start +
                                         ", but fewer of those are shuffled; give this layer the same key samples, or "
                                         "its own if the two are unrelated");
  }
}

}  // namespace

void check_pairing(const Model& model) {
  std::vector<const Layer*> inputs;
  for (const Layer& layer : model.layers) {
    // The layers that gsyn adds, such as an input's margin, are not in the params.
    if (has_several_samples(layer) && model.resolved.entry("layers")->value.entry(layer.name) != nullptr)
      inputs.push_back(&layer);
  }
  for (const Layer* layer : inputs) {
    for (const Layer* other : inputs) {
      if (layer != other) check_pair(*layer, *other, model.resolved.entry("layers")->value.entry(layer->name)->value);
    }
  }
}

}  // namespace gsyn
