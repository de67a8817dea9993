#include "nir/import_inputs.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "formats/npy_reader.hpp"

namespace gsyn::nir {

Inputs::Inputs(const Graph& graph, const std::vector<std::string>& arguments) : graph_(graph) {
  std::map<std::string, std::size_t> by_name;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    if (graph.nodes[i].type != "Input") continue;
    by_name[graph.nodes[i].name] = i;
    names.push_back(quote(graph.nodes[i].name));
  }
  for (const std::string& argument : arguments) {
    const std::size_t sign = argument.find('=');
    const auto named = sign == std::string::npos ? by_name.end() : by_name.find(argument.substr(0, sign));
    if (named == by_name.end() && by_name.size() != 1)
      throw InputError(
          fmt::format("--input: found {}, expected NAME=FILE for {}", quote(argument), format_choices(names)));
    const std::filesystem::path path = named == by_name.end() ? argument : argument.substr(sign + 1);
    if (!files_.emplace((named == by_name.end() ? by_name.begin() : named)->second, path).second)
      throw InputError(fmt::format("--input: {} is a second file for the same Input", quote(argument)));
    const Extents shape = NpyReader(path).shape();
    if (shape.size() < 2 || count_of(shape) == 0 || (steps_ > 0 && (shape[0] != samples_ || shape[1] != steps_)))
      throw InputError(fmt::format("--input: {} has shape {}, expected [{}, …]", quote(path.string()),
                                   format_list(shape),
                                   steps_ > 0 ? fmt::format("{}, {}", samples_, steps_) : "samples, steps"));
    std::tie(samples_, steps_) = std::pair(shape[0], shape[1]);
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

Signal Inputs::import(std::size_t node, Importing& state) {
  const Extents shape = shape_of(node, state);
  const std::string& name = graph_.nodes[node].name;
  Draft& draft = state.draft;
  const std::size_t layer = draft.add_layer(name, "input", {name, shape});
  Value source;
  if (files_.empty()) {
    constexpr Index usual_steps = 1000;
    constexpr Index most_values = Index{1} << 22;
    if (count_of(shape) > most_values * 16) throw InputError("it is too large for a sample of zeros; give --input");
    if (steps_ == 0) steps_ = std::clamp<Index>(most_values / count_of(shape), 1, usual_steps);
    Extents all{1, steps_};
    all.insert(all.end(), shape.begin(), shape.end());
    source = draft.file(name + "_zeros", all, std::vector<float>(count_of(all)));
    state.notes.push_back(
        fmt::format("without --input, {} shows {} steps of zeros; --set layers.{}.source=FILE "
                    "gives a run its own [samples, steps, {}",
                    quote(name), steps_, draft.name(layer), format_list(shape).substr(1)));
  } else {
    const std::filesystem::path& path = files_.at(node);
    const Extents found = NpyReader(path).shape();
    Extents frame(found.begin() + 2, found.end());
    Extents wanted = shape;
    std::erase(frame, 1);
    std::erase(wanted, 1);
    if (frame != wanted)
      throw InputError(fmt::format("{} has shape {}, expected [samples, steps, {}", quote(path.string()),
                                   format_list(found), format_list(shape).substr(1)));
    source = Value::scalar(std::filesystem::absolute(path).string());
  }
  draft.keys(layer).set("source", source).set("sequence", true).set("features", "first");
  return {name, shape, {{layer}}};
}

Index Inputs::batch_for(double neurons) const {
  constexpr double neurons_at_once = 0x1p23;
  constexpr double largest_batch = 256;
  const auto most = static_cast<Index>(std::clamp(neurons_at_once / neurons, 1.0, largest_batch));
  return ceil_div(samples_, ceil_div(samples_, most));
}

}  // namespace gsyn::nir
