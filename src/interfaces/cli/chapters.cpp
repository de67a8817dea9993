#include "interfaces/cli/chapters.hpp"

#include <algorithm>

#include "frontends/petavision/keys/keys.hpp"
#include "interfaces/jobs/built_in_types.hpp"
#include "interfaces/jobs/request.hpp"
#include "neurons/neuron_type.hpp"
#include "types/training/training_keys.hpp"

namespace gsyn {
namespace {

Topic topic_of(std::string name, std::string doc, const Keys& all, const Keys& own) {
  Topic topic{std::move(name), std::move(doc)};
  for (const Key& key : all) {
    const bool is_own =
        std::ranges::count(own, key.name, &Key::name) > 0 && !is_petavision_option(topic.name, key.name);
    (is_own ? topic.keys : topic.petavision_keys).push_back(key);
  }
  return topic;
}

// `all` has the plugins' types too.
template <class T>
Chapter chapter_of(std::string doc, const Catalogue<T>& all, const Catalogue<T>& built_in, const Catalogue<T>& own) {
  Chapter chapter{topic_of(all.kind, std::move(doc), all.common_keys, own.common_keys)};
  for (const T& type : all.types) {
    const auto found = std::ranges::find(own.types, type.name, &T::name);
    const bool is_own = found != own.types.end();
    Topic topic = topic_of(type.name, type.doc, type.keys, is_own ? found->keys : type.keys);
    topic.is_petavision = !is_own && std::ranges::count(built_in.types, type.name, &T::name) > 0;
    topic.definition = type.definition;
    chapter.types.push_back(std::move(topic));
  }
  return chapter;
}

}  // namespace

Chapters::Chapters(const ModelOptions& options) {
  const Registry all = Types({}, options).registry;
  const Registry built_in = built_in_types();
  const Registry own = own_types();
  sections = {
      topic_of("simulation", "The settings of the whole run.", all.simulation_keys, own.simulation_keys),
      {"neurons", "Each entry of this section defines a layer type by equations.", equations::definition_keys()},
      {"training", "How `gsyn train` trains the model by surrogate gradients.", training_keys()}};
  for (const auto& [name, keys] : training_parts())
    sections.push_back({"training." + name, "The mapping `" + name + "` within the section `training`.", keys});
  sections.push_back(topic_of("checkpoint", "When a run saves its state, from which `gsyn run --resume` continues.",
                              all.checkpoint_keys, own.checkpoint_keys));
  sections.push_back({"sweep", "Runs the model several times, with different values of some keys.", all.sweep_keys});
  const auto add = [&](auto catalogue, std::string doc) {
    kinds.push_back(chapter_of(std::move(doc), all.*catalogue, built_in.*catalogue, own.*catalogue));
  };
  add(&Registry::layers, "A layer is a grid of neurons, and an entry of the section `layers`.");
  add(&Registry::connections,
      "A connection carries the activity of its pre layer to its post layer, and is an entry of the section "
      "`connections`.");
  add(&Registry::probes,
      "A probe writes results to the output folder, and is an entry of the section `probes`. NAME stands for the "
      "probe's name.");
  add(&Registry::initialisers,
      "An initialiser makes weights or other values, as in `weights: {type: normal, std: 0.1}`.");
  add(&Registry::rules,
      "A learning rule changes weights during a run, and is the value of a connection's key `learn`.");
  add(&Registry::normalisers,
      "A normaliser keeps weights in range, and is the value of a connection's key `normalise`.");
}

}  // namespace gsyn
