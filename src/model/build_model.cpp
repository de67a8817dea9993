#include "model/build_model.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "model/build_connections.hpp"
#include "model/conductances.hpp"
#include "model/draw_schedules.hpp"
#include "model/gap_junctions.hpp"
#include "model/part_tables.hpp"
#include "model/schedule_keys.hpp"
#include "model/sections.hpp"
#include "model/spread_restarts.hpp"
#include "model/times.hpp"
#include "model/update_order.hpp"

namespace gsyn {
namespace {

using Kind = Value::Kind;

constexpr std::size_t longest_name = 200;

// Names become file names and appear on the terminal.
void check_name(const Entry& entry, const std::string& kind) {
  const auto forbidden = [](unsigned char letter) {
    return letter < ' ' || letter == 0x7F || letter == '/' || letter == '\\';
  };
  if (entry.key.empty() || entry.key.size() > longest_name ||
      std::any_of(entry.key.begin(), entry.key.end(), forbidden)) {
    throw InputError(entry.location,
                     fmt::format("found the {} name {}, expected 1 to {} bytes without slashes or control "
                                 "characters",
                                 kind, quote(entry.key), longest_name));
  }
}

// An override such as layers.cnov1.tau=4 creates a part with no type, and the name is the likelier mistake.
void check_not_made_by_a_typo(const Entry& entry, const Value& section, const std::string& kind,
                              const SourceLocation& file) {
  if (entry.location.source == file.source || entry.value.entry("type") != nullptr) return;
  std::vector<std::string> others;
  for (const Entry& other : section.entries) {
    if (&other != &entry) others.push_back(other.key);
  }
  throw InputError(entry.location, fmt::format("there is no {} {}, and a new one needs a type{}", kind,
                                               quote(entry.key), suggestion(entry.key, others)));
}

Shape read_shape(Params& params) {
  const Value& value = params.value("shape");
  if (value.items.empty() || value.items.size() > spatial_axes + 1) params.reject("shape", value);
  std::vector<Index> extents;
  extents.reserve(value.items.size());
  for (const Value& item : value.items) {
    extents.push_back(params.integer_in("shape", item, 1, std::numeric_limits<Index>::max()));
  }
  params.resolve("shape", Value::list(extents));
  return params.about("shape", [&extents] { return Shape::of(extents); });
}

Border read_border(const Params& params) {
  const Value& value = params.value("border");
  if (value.text == "zero") return {};
  if (value.text == "mirror") return {Border::Rule::mirror};
  if (value.text == "wrap") return {Border::Rule::wrap};
  if (!Key::number("", "").accepts(value)) params.reject("border", value);
  return {Border::Rule::constant, params.single("border")};
}

class ModelBuilder {
 public:
  ModelBuilder(const Value& root, const std::filesystem::path& file, const Registry& registry, bool embedded,
               const SharedWork& shared_work, const ParameterChoices& trained)
      : root_(root), registry_(registry), shared_work_(shared_work) {
    model_.embedded = embedded;
    model_.parameter_choices = trained;
    // A host may change its working directory while samples are still to be read.
    const std::filesystem::path fixed = embedded ? std::filesystem::current_path() / file : file;
    model_.scope = {fixed.parent_path(), {fixed}};
    model_.resolved = Value::map();
  }

  Model build() {
    check_sections(root_, registry_);
    for (const auto& [name, array] : held_arrays(root_)) {
      if (!array->source.empty()) model_.scope.files.emplace_back(array->source);
    }
    const Entry& section = section_named("simulation");
    Params simulation(section.value, registry_.simulation_keys, "simulation", section.location, model_.scope);
    model_.simulation = {simulation.integer("batch"), simulation.number("dt"),
                         static_cast<std::uint64_t>(simulation.integer("seed"))};
    for (const Extension& extension : registry_.extensions) extension.read_simulation(simulation, model_.simulation);
    model_.simulation.stops_at_nan = !simulation.has("nan") || simulation.text("nan") == "stop";
    resolve_time(simulation, "duration", "steps", model_.simulation.dt, 1, most_steps);
    model_.resolved.set("simulation", {});
    keep_definitions();
    model_.resolved.set("layers", {});
    std::vector<TypedParams<LayerType>> layers = build_layers();
    build_connections();
    settle_phases(layers);
    keep_resolved("layers", layers, model_.layers);
    spread_restarts(model_);
    choose_draw_schedules(model_);
    settle_steps(simulation);
    warn_of_unreached_learning();
    if (simulation.has("weights_from")) {
      model_.simulation.weights_from = simulation.text("weights_from");
      simulation.file("weights_from");
    }
    // The resolved params lie in that folder, and a run from them must not write over it.
    model_.resolved.set("simulation", simulation.resolved()).erase("output");
    build_probes();
    read_checkpointing();
    settle_spike_heights();
    check_conductances(model_);
    add_gap_junctions(model_);
    for (const Extension& extension : registry_.extensions) extension.finish(model_);
    return std::move(model_);
  }

 private:
  const Entry& section_named(std::string_view name) const {
    const Entry* entry = root_.entry(name);
    return entry != nullptr ? *entry : absent_;
  }

  // Checks the keys of each entry of a section, and starts a part for it.
  template <class T, class P>
  std::vector<TypedParams<T>> read_section(const Catalogue<T>& catalogue, const Value& section, std::vector<P>& parts) {
    if (!section.is(Kind::map) && !section.is(Kind::nothing) && !(section.is(Kind::list) && section.items.empty())) {
      throw InputError(section.location,
                       fmt::format("{0}s: found {1}, expected a mapping from each {0}'s name to its keys",
                                   catalogue.kind, section.description()));
    }
    std::vector<TypedParams<T>> all;
    for (const Entry& entry : section.entries) {
      check_name(entry, catalogue.kind);
      check_not_made_by_a_typo(entry, section, catalogue.kind, root_.location);
      all.emplace_back(catalogue, entry.value, catalogue.kind + " " + quote(entry.key), entry.location, model_.scope);
      static_cast<Part&>(parts.emplace_back()) = {entry.key, all.back().type->name, entry.location};
    }
    return all;
  }

  template <class T, class P>
  void keep_resolved(const std::string& section, const std::vector<TypedParams<T>>& all, const std::vector<P>& parts) {
    Value& resolved = model_.resolved.set(section, Value::map());
    for (std::size_t i = 0; i < all.size(); ++i)
      resolved.entries.push_back({parts[i].name, {}, all[i].params.resolved()});
  }

  // Only those that a layer uses are part of the model.
  void keep_definitions() {
    Value used = Value::map();
    for (const Entry* definition : neuron_definitions(root_)) {
      const auto has_type = [definition](const Entry& layer) {
        const Entry* type = layer.value.entry("type");
        return type != nullptr && type->value.text == definition->key;
      };
      if (std::ranges::any_of(section_named("layers").value.entries, has_type)) used.entries.push_back(*definition);
    }
    if (!used.entries.empty()) model_.resolved.set("neurons", used);
  }

  std::vector<TypedParams<LayerType>> build_layers() {
    auto all = read_section(registry_.layers, section_named("layers").value, model_.layers);
    if (all.empty())
      throw InputError(section_named("layers").location, "found no layers; expected at least one under 'layers'");
    model_.layer_names = Names(names_of(model_.layers));
    for (std::size_t i = 0; i < all.size(); ++i) {
      Params& params = all[i].params;
      Layer& layer = model_.layers[i];
      layer.shape = read_shape(params);
      layer.border = read_border(params);
      params.about("shape", [&] { return Layout::nhwc(layer.shape.batched(model_.simulation.batch)); });
    }
    for (std::size_t i = 0; i < all.size(); ++i) {
      Layer& layer = model_.layers[i];
      layer.dynamics = all[i].type->build(all[i].params, layer, model_);
      if (!layer.dynamics.source) continue;
      model_.input_names.add(layer.name, i);
      const SampleSchedule& schedule = layer.dynamics.source->stream.schedule;
      if (std::ranges::count(model_.schedules, schedule) == 0) model_.schedules.push_back(schedule);
    }
    for (std::size_t i = 0; i < all.size(); ++i) {
      Params& params = all[i].params;
      for (const char* key : {"every", "at"}) {
        if (model_.layers[i].dynamics.source && params.has(key))
          params.fail(key, "an input shows its samples as they are, for hold steps each");
      }
      model_.layers[i].updates = read_schedule(params);
      for (const Extension& extension : registry_.extensions) extension.read_layer(params, model_.layers[i], model_);
      if (params.has("restart_on"))
        model_.layers[i].restart_on = params.lookup("restart_on", "input layer", model_.input_names);
    }
    return all;
  }

  void build_connections() {
    std::vector<Connection> declared;
    auto all = read_section(registry_.connections, with_each_connection(section_named("connections").value), declared);
    gsyn::build_connections(all, declared, registry_, shared_work_, model_);
    keep_resolved("connections", all, declared);
  }

  void settle_phases(std::vector<TypedParams<LayerType>>& all) {
    std::vector<bool> given(all.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      given[i] = all[i].params.has("phase");
      if (given[i]) model_.layers[i].phase = all[i].params.integer("phase");
    }
    order_updates(model_, given);
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (given[i]) continue;
      Params& params = all[i].params;
      const Value phase = Value::scalar(std::to_string(model_.layers[i].phase));
      if (!params.find_key("phase")->accepts(phase))
        params.fail("phase", "no phase is left after those of the layers that feed it; give them lower ones");
      params.resolve("phase", phase);
    }
  }

  void settle_steps(Params& simulation) {
    const Layer* shortest = nullptr;
    Index supply = most_steps;
    for (const Layer& layer : model_.layers) {
      if (!layer.dynamics.source || layer.dynamics.source->is_fed() || layer.dynamics.source->endless) continue;
      const SampleSchedule& schedule = layer.dynamics.source->stream.schedule;
      const Index epoch = std::min(schedule.rounds(), most_steps / schedule.hold) * schedule.hold;
      const Index steps = std::min(layer.dynamics.source->epochs, most_steps / epoch) * epoch;
      if (shortest != nullptr && steps != supply && !simulation.has("steps")) {
        simulation.warn("steps",
                        fmt::format("the inputs {} and {} last {} and {} steps, and the run ends with the shortest",
                                    quote(shortest->name), quote(layer.name), supply, steps));
      }
      if (steps <= supply) shortest = &layer;
      supply = std::min(supply, steps);
    }
    if (!simulation.has("steps")) {
      if (shortest == nullptr && !model_.embedded)
        simulation.fail("steps", "a model without an input layer that runs out needs this key, a duration, or --steps");
      simulation.resolve("steps", Value::scalar(std::to_string(supply)));
    }
    model_.simulation.steps = simulation.integer("steps");
    if (shortest != nullptr && model_.simulation.steps > supply) {
      simulation.warn("steps",
                      fmt::format("the input {} lasts {} of the {} steps, so it starts again from its first sample",
                                  quote(shortest->name), supply, model_.simulation.steps));
    }
  }

  void warn_of_unreached_learning() {
    for (const Connection& c : model_.connections) {
      if (!c.learning || c.set > 0 || c.learning->changes.phase < model_.simulation.steps) continue;
      model_.scope.warnings.push_back(c.location.prefix(
          fmt::format("connection {}: its weights first change after step {}, and the run has {}",
                      quote(c.declared_name()), c.learning->changes.phase + 1, model_.simulation.steps)));
    }
  }

  void build_probes() {
    auto all = read_section(registry_.probes, with_each_probe(section_named("probes").value), model_.probes);
    for (std::size_t i = 0; i < all.size(); ++i) {
      Params& params = all[i].params;
      Probe& probe = model_.probes[i];
      probe.observation = all[i].type->build(params, probe, model_);
      const ProbeSchedule& schedule = probe.observation.schedule;
      if (schedule.schedule().phase >= model_.simulation.steps && !schedule.at_initial_step) {
        params.warn("every", fmt::format("its first frame is due after step {}, and the run has {}",
                                         schedule.schedule().phase + 1, model_.simulation.steps));
      }
    }
    keep_resolved("probes", all, model_.probes);
  }

  void read_checkpointing() {
    const Entry* section = root_.entry("checkpoint");
    if (section == nullptr) return;
    const Params params(section->value, registry_.checkpoint_keys, "checkpoint", section->location, model_.scope);
    model_.checkpointing = {true, params.has("every") ? params.integer("every") : 0,
                            params.has("seconds") ? params.number("seconds") : 0, params.integer("keep")};
    model_.resolved.set("checkpoint", params.resolved());
  }

  void settle_spike_heights() {
    const bool may_go_on = model_.embedded || model_.checkpointing.wanted;
    for (Layer& layer : model_.layers) {
      std::optional<Source>& source = layer.dynamics.source;
      if (!source || !source->find_spike_height) continue;
      source->spike_height = source->find_spike_height(may_go_on ? most_steps : model_.simulation.steps);
      if (!source->spike_height) source->open_spikes = nullptr;
    }
  }

  const Value& root_;
  const Registry& registry_;
  const SharedWork& shared_work_;
  Entry absent_{"", root_.location, {}};
  Model model_;
};

}  // namespace

Model build_model(const Value& root, const std::filesystem::path& file, const Registry& registry, bool embedded,
                  const SharedWork& shared_work, const ParameterChoices& trained) {
  return ModelBuilder(root, file, registry, embedded, shared_work, trained).build();
}

}  // namespace gsyn
