#include "frontends/nir/export.hpp"

#include <fmt/format.h>

#include <set>

#include "core/components.hpp"
#include "core/text.hpp"
#include "frontends/nir/exporting.hpp"
#include "model/fold_batch_norms.hpp"

namespace gsyn::nir {
namespace {

// Those whose activity a probe keeps, or else those that nothing else reads.
std::set<std::size_t> output_layers(const Model& model) {
  std::set<std::size_t> found;
  for (const Probe& probe : model.probes) {
    const Watch& watch = probe.observation.watches[0];
    if ((probe.type == "record" || probe.type == "accuracy") && watch.variable.kind == Variable::Kind::activity)
      found.insert(watch.part);
  }
  if (!found.empty()) return found;
  for (std::size_t layer = 0; layer < model.layers.size(); ++layer) found.insert(layer);
  for (const Connection& c : model.connections) {
    if (c.pre != c.post && !c.silent) found.erase(c.pre);
  }
  return found.empty() ? std::set{model.layers.size() - 1} : found;
}

std::vector<std::size_t> loop_of_each_layer(const Model& model) {
  std::vector<std::vector<std::size_t>> sources(model.layers.size());
  for (const Connection& c : model.connections) {
    if (!c.silent) sources[c.post].push_back(c.pre);
  }
  std::vector<std::size_t> loops(model.layers.size());
  for (const std::vector<std::size_t>& loop : ordered_components(sources)) {
    for (const std::size_t layer : loop) loops[layer] = loop[0];
  }
  return loops;
}

class ModelExport {
 public:
  ModelExport(const Model& model, double step) : model_(model), step_(step), ends_(model.layers.size()) {}

  Export run() {
    const SourceLocation file = SourceLocation::named(model_.scope.files.front().string());
    if (model_.simulation.has_initial_step) obstacles_.push_back(file.prefix("step_zero: NIR has nothing like it"));
    if (!model_.simulation.weights_from.empty())
      obstacles_.push_back(file.prefix("weights_from: name each connection's weights as a file instead"));
    if (model_.schedules.empty()) obstacles_.push_back(file.prefix("a NIR graph needs an input layer"));
    for (std::size_t i = 0; i < model_.layers.size(); ++i) add_layer(i);
    const std::vector<std::size_t> loops = loop_of_each_layer(model_);
    for (const Connection& c : model_.connections) {
      if (!c.silent) add_connection(c, loops[c.pre] == loops[c.post] && !sees_this_step(model_, c));
    }
    if (!obstacles_.empty()) throw InputError::placed_already(fmt::format("{}", fmt::join(obstacles_, "\n")));
    const std::set<std::size_t> outputs = output_layers(model_);
    for (const std::size_t i : outputs) {
      const Layer& layer = model_.layers[i];
      const Node output{outputs.size() == 1 ? "output" : layer.name + "_output",
                        "Output",
                        {{"shape", Array::whole(layer.shape.features_first())}}};
      const std::size_t node = add({output}).from;
      result_.graph.edges.push_back({ends_[i].to, node});
      result_.notes.push_back(fmt::format("the Output {} is all the activity of {}, on every step",
                                          quote(result_.graph.nodes[node].name), quote(layer.name)));
    }
    remove_scales(result_.graph);
    for (Node& node : result_.graph.nodes) {
      break_ties(node);
      if (const auto note = other_libraries_note(node)) result_.notes.push_back(*note);
    }
    result_.graph.hints["dt"] = fmt::format("{}", step_);
    return std::move(result_);
  }

 private:
  // Returns its first node and its last.
  Edge add(Chain chain) {
    Graph& graph = result_.graph;
    const std::size_t first = graph.nodes.size();
    for (Node& node : chain) {
      // A dot would name a port.
      std::ranges::replace(node.name, '.', '_');
      while (!names_.insert(node.name).second) node.name += '_';
      if (graph.nodes.size() > first) graph.edges.push_back({graph.nodes.size() - 1, graph.nodes.size()});
      graph.nodes.push_back(std::move(node));
    }
    return {first, graph.nodes.size() - 1};
  }

  template <class Action>
  void attempt(const std::string& kind, const Part& part, const Action& action) {
    try {
      action();
    } catch (const InputError& error) {
      obstacles_.push_back(part.location.prefix(fmt::format("{} {}: {}", kind, quote(part.name), error.what())));
    }
  }

  void add_layer(std::size_t i) {
    const Layer& layer = model_.layers[i];
    attempt("layer", layer, [&] {
      const Chain chain = layer_nodes(layer, model_, result_.notes);
      ends_[i] = add(chain[0].has("r") ? restate_neurons(chain[0], model_.simulation.dt, step_) : chain);
    });
    const bool has_rounds = std::ranges::any_of(model_.schedules, [](const auto& own) { return own.rounds() > 1; });
    if (has_rounds && !layer.restart_on && !layer.dynamics.states.empty())
      result_.notes.push_back(
          fmt::format("{} keeps its state from one sample to the next, which NIR cannot say", quote(layer.name)));
  }

  void add_connection(const Connection& c, bool closes_loop) {
    attempt("connection", c, [&] {
      Chain chain = connection_nodes(c, closes_loop ? c.delay : age_of(model_, c), model_, result_.notes);
      for (Node& node : chain) restate_times(node, model_.simulation.dt, step_);
      // snnTorch rewires a loop of just two nodes wrongly, so a third that does nothing joins it.
      if (const Shape& pre = model_.layers[c.pre].shape; c.pre == c.post && chain.size() == 1 && pre.rank == 0)
        chain.insert(chain.begin(), flattening(c.name, pre.features_first()));
      if (closes_loop) chain.back().hints = {{"closes_loop", "yes"}, {"loop-bias", "first"}};
      const Edge ends = add(std::move(chain));
      result_.graph.edges.push_back({ends_[c.pre].to, ends.from});
      result_.graph.edges.push_back({ends.to, ends_[c.post].from});
    });
  }

  const Model& model_;
  double step_;
  std::vector<Edge> ends_;  // of each layer's chain
  // NIRTorch makes each name an attribute of a module, which has these already.
  std::set<std::string> names_{"apply",    "buffers", "children", "clear",      "code",  "cpu",  "cuda",
                               "double",   "eval",    "float",    "forward",    "graph", "half", "items",
                               "keys",     "meta",    "modules",  "parameters", "pop",   "to",   "train",
                               "training", "type",    "update",   "values"};
  std::vector<std::string> obstacles_;
  Export result_;
};

}  // namespace

Export export_model(Model model, double step) {
  for (const auto& check : model.scope.data_checks) check();
  fold_batch_norms(model);
  return ModelExport(model, step).run();
}

}  // namespace gsyn::nir
