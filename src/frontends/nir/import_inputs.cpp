#include "frontends/nir/import_inputs.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "files/formats/home_path.hpp"
#include "files/formats/npy_reader.hpp"

namespace gsyn::nir {
namespace {

// Extents of 1 change no value's place.
bool holds(const Extents& found, Index leading, Extents shape) {
  if (std::ssize(found) < leading) return false;
  Extents frame(found.begin() + leading, found.end());
  std::erase(frame, 1);
  std::erase(shape, 1);
  return frame == shape;
}

}  // namespace

Inputs::Inputs(const Graph& graph, const ImportOptions& options)
    : graph_(graph), given_steps_(options.steps), steps_(options.steps) {
  std::map<std::string, std::size_t> by_name;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    if (graph.nodes[i].type != "Input") continue;
    by_name[graph.nodes[i].name] = i;
    names.push_back(quote(graph.nodes[i].name));
  }
  for (const std::string& argument : options.inputs) {
    const std::size_t sign = argument.find('=');
    const auto named = sign == std::string::npos ? by_name.end() : by_name.find(argument.substr(0, sign));
    if (named == by_name.end() && by_name.size() != 1)
      throw InputError(
          fmt::format("--input: found {}, expected NAME=FILE for {}", quote(argument), format_choices(names)));
    const std::filesystem::path path = expand_home(named == by_name.end() ? argument : argument.substr(sign + 1));
    if (!files_.emplace((named == by_name.end() ? by_name.begin() : named)->second, path).second)
      throw InputError(fmt::format("--input: {} is a second file for the same Input", quote(argument)));
    const Extents shape = NpyReader(path).shape();
    if (shape.empty() || count_of(shape) == 0 || (files_.size() > 1 && shape[0] != samples_))
      throw InputError(fmt::format("--input: {} has shape {}, expected [{}, steps, …]", quote(path.string()),
                                   format_list(shape), files_.size() > 1 ? std::to_string(samples_) : "samples"));
    samples_ = shape[0];
  }
  if (!files_.empty() && files_.size() < by_name.size())
    throw InputError(fmt::format("--input: found files for {} of the {} Inputs", files_.size(), by_name.size()));
}

// With the axes that the next node slides over, so that nothing is reshaped on the way.
Extents Inputs::shape_of(std::size_t node, Importing& state) const {
  Extents shape = without_leading_ones(graph_.nodes[node].wholes("shape", 1));
  Index axes = 0;
  for (const Edge& edge : graph_.edges) {
    const Node& next = graph_.nodes[edge.to];
    if (edge.from != node || window_axes(next) == 0) continue;
    axes = window_axes(next) + 1;
    if (std::ssize(shape) < axes) shape.insert(shape.begin(), axes - shape.size(), 1);
    const Index groups = next.has("groups") ? next.wholes("groups", 1, 1)[0] : 1;
    if (groups == 1 || std::ssize(next["weight"].shape) != axes + 1 || next["weight"].shape[1] != shape[0]) continue;
    // The nir package takes one group's channels for all.
    shape[0] *= groups;
    state.notes.push_back(fmt::format("{} has the {} channels that the groups of {} take", graph_.nodes[node].subject(),
                                      shape[0], quote(next.name)));
  }
  return axes > 0 ? shape : graph_.nodes[node].wholes("shape", 1);
}

void Inputs::show_zeros(std::size_t layer, const Extents& shape, Importing& state) {
  constexpr Index usual_steps = 1000;
  constexpr Index most_values = Index{1} << 22;
  if (zero_steps_ == 0) zero_steps_ = steps_.value_or(std::clamp<Index>(most_values / count_of(shape), 1, usual_steps));
  if (count_of(shape) > most_values * 16 / zero_steps_)
    throw InputError("it is too large for a sample of zeros; give --input");
  Extents all{1, zero_steps_};
  all.insert(all.end(), shape.begin(), shape.end());
  Draft& draft = state.draft;
  const std::string& name = draft.name(layer);
  draft.keys(layer)
      .set("source", draft.file(name + "_zeros", all, std::vector<float>(count_of(all))))
      .set("sequence", true)
      .set("fed_steps", steps_ ? std::to_string(*steps_) : "unknown");
  state.notes.push_back(
      fmt::format("without --input, {} shows {} steps of zeros; --set layers.{}.source=FILE "
                  "gives a run its own [samples, steps, {}",
                  quote(name), zero_steps_, name, format_list(shape).substr(1)));
}

void Inputs::show_file(const std::filesystem::path& path, const Extents& shape, Mapping& keys) {
  const Extents found = NpyReader(path).shape();
  const std::string has = fmt::format("{} has shape {}", quote(path.string()), format_list(found));
  const std::string frame = format_list(shape).substr(1);
  keys.set("source", std::filesystem::absolute(path).string());
  // A second axis of 1 may be an image's channel.
  if (holds(found, 1, shape)) {
    if (!given_steps_)
      throw InputError(
          fmt::format("{}, which has no axis of several steps. Give --steps N to show each sample for N steps, or "
                      "a file of [samples, steps, {}",
                      has, frame));
    keys.set("hold", *given_steps_);
    return;
  }
  if (!holds(found, 2, shape) || found[1] != steps_.value_or(found[1]))
    throw InputError(fmt::format("{}, expected [samples, {}, {}, or [samples, {} with --steps", has,
                                 steps_ ? std::to_string(*steps_) : "steps", frame, frame));
  steps_ = found[1];
  keys.set("sequence", true).set("fed_steps", found[1]);
}

Signal Inputs::import(std::size_t node, Importing& state) {
  const Extents shape = shape_of(node, state);
  const std::string& name = graph_.nodes[node].name;
  const std::size_t layer = state.draft.add_layer(name, "input", {name, shape});
  files_.empty() ? show_zeros(layer, shape, state) : show_file(files_.at(node), shape, state.draft.keys(layer));
  state.draft.keys(layer).set("features", "first");
  return {name, shape, {{layer}}};
}

Index Inputs::batch_for(double neurons) const {
  constexpr double neurons_at_once = 0x1p23;
  constexpr double largest_batch = 256;
  const auto most = static_cast<Index>(std::clamp(neurons_at_once / neurons, 1.0, largest_batch));
  return ceil_div(samples_, ceil_div(samples_, most));
}

}  // namespace gsyn::nir
