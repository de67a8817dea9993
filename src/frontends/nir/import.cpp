#include "frontends/nir/import.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "frontends/nir/import_inputs.hpp"
#include "frontends/nir/importing.hpp"

namespace gsyn::nir {
namespace {

bool is_oblong(const Node& node) {
  if (node.type != "Conv2d" || !node.has("weight")) return false;
  const Extents& shape = node.fields.at("weight").shape;
  return shape.size() >= 2 && shape.back() != shape[shape.size() - 2];
}

// What a node takes, by its own fields.
Extents stated_shape(const Node& node) {
  if (node.has("shape")) return node.wholes("shape", 1);
  if (node.has("input_type")) return node.wholes("input_type", 1);
  if (node.has("weight") && window_axes(node) == 0)
    return {node["weight"].shape.empty() ? 1 : node["weight"].shape.back()};
  if (window_axes(node) > 0)
    throw InputError("nothing within a step leads to it, so the shape of its input is unknown");
  Extents largest{1};
  for (const auto& [name, field] : node.fields)
    largest = count_of(field.shape) > count_of(largest) ? field.shape : largest;
  return largest;
}

void check_fields(const Node& node) {
  static const std::vector<std::string> known{
      "bias",        "delay",   "dilation",  "end_dim", "groups",  "input_shape", "input_type", "kernel_size",
      "output_type", "padding", "r",         "scale",   "shape",   "start_dim",   "stride",     "tau",
      "tau_mem",     "tau_syn", "threshold", "v_leak",  "v_reset", "v_threshold", "w_in",       "weight"};
  for (const auto& [name, field] : node.fields) {
    if (std::ranges::count(known, name) == 0) throw InputError("gsyn does not know the field " + quote(name));
  }
}

class GraphImport {
 public:
  GraphImport(const Graph& graph, const ImportOptions& options, Importing state)
      : graph_(graph),
        node_order_(order_of(graph)),
        state_(std::move(state)),
        inputs_(graph, options),
        parts_(graph.nodes.size()) {
    for (std::size_t i = 0; i < graph.edges.size(); ++i) {
      const Edge& edge = graph.edges[i];
      if (graph.nodes[edge.to].type == "Input") throw InputError(graph.subject(edge) + ": an Input takes no edge");
      if (node_order_.closes_loop[i]) {
        parts_[edge.to].ends_loop = true;
      } else {
        parts_[edge.to].arriving.push_back(edge);
        ++parts_[edge.from].readers;
      }
    }
  }

  Import run() {
    if (count("Input") == 0 || count("Output") == 0)
      throw InputError(fmt::format("found {} Input and {} Output nodes, expected at least one of each", count("Input"),
                                   count("Output")));
    for (const std::size_t node : node_order_.nodes) import_node(node);
    for (std::size_t i = 0; i < graph_.edges.size(); ++i) {
      if (node_order_.closes_loop[i]) about(graph_.subject(graph_.edges[i]), [&] { close_loop(graph_.edges[i]); });
    }
    state_.assumptions.check_settled();
    Draft& draft = state_.draft;
    double neurons = 0;
    for (std::size_t layer = 0; layer < draft.layer_count(); ++layer) {
      draft.keys(layer).set("phase", layer).set("restart_on", draft.name(0));
      neurons += static_cast<double>(draft.shape(layer).neurons());
    }
    Mapping simulation{SourceLocation{}};
    simulation.set("dt", state_.dt).set("batch", inputs_.batch_for(neurons));
    Import result{draft.params(simulation), state_.assumptions.lines(), state_.assumptions.warnings()};
    for (const std::string& note : state_.notes) result.notes.push_back(note + ".");
    return result;
  }

 private:
  struct Part {
    std::vector<Edge> arriving;  // within the step
    Index readers = 0;           // likewise
    bool ends_loop = false;
    Extents input_shape;
    std::size_t receiver = 0;  // the layer that a loop delivers to
    Signal output;
    Signal shared;  // the same, computed once where several read it
  };

  template <class Action>
  static void about(const std::string& subject, const Action& action) {
    with_location(SourceLocation{}, subject, action);
  }

  Index count(const std::string& type) const { return std::ranges::count(graph_.nodes, type, &Node::type); }

  std::string carrying(const Edge& edge) const {
    return fmt::format("{} carries the shape {}", graph_.subject(edge), format_list(parts_[edge.from].output.shape));
  }

  Signal sum_into(std::size_t index) const {
    const std::vector<Edge>& arriving = parts_[index].arriving;
    if (arriving.empty()) return {graph_.nodes[index].name + "_input", stated_shape(graph_.nodes[index])};
    Signal sum = parts_[arriving[0].from].shared;
    for (const Edge& edge : std::span(arriving).subspan(1)) {
      const Signal& more = parts_[edge.from].shared;
      if (without_leading_ones(more.shape) != without_leading_ones(sum.shape))
        throw Misfit(carrying(edge) + ", which cannot be added to that");
      sum.name = graph_.nodes[index].name + "_input";
      sum.terms.insert(sum.terms.end(), more.terms.begin(), more.terms.end());
    }
    return sum;
  }

  void import_node(std::size_t index) {
    const Node& node = graph_.nodes[index];
    Part& part = parts_[index];
    try {
      check_fields(node);
      part.output = node.type == "Input" ? inputs_.import(index, state_) : output_of(node, part, sum_into(index));
      part.shared = part.output;
      if (part.readers > 1) part.shared.terms = {state_.draft.held(part.output)};
    } catch (const Misfit& misfit) {
      if (part.arriving.empty()) throw InputError(node.subject() + ": " + misfit.what());
      throw InputError(
          fmt::format("{} to a node of type {}, but {}", carrying(part.arriving[0]), node.type, misfit.what()));
    } catch (const InputError& error) {
      throw InputError(node.subject() + ": " + error.what());
    }
  }

  Signal output_of(const Node& node, Part& part, Signal input) {
    part.input_shape = input.shape;
    if (node.type == "Output" && part.arriving.empty() && !part.ends_loop) throw InputError("no edge leads to it");
    for (const char* field : {"shape", "input_type"}) {
      if (node.has(field)) state_.check_stated(node, field, node.wholes(field, 0), input.shape);
    }
    if (is_neuron(node)) {
      part.receiver = import_neuron(node, input, state_);
      return {node.name, input.shape, {{part.receiver}}};
    }
    if (part.ends_loop) {
      part.receiver = state_.draft.add_layer(node.name + "_input", "linear", input);
      input.terms = {{part.receiver}};
    }
    if (node.type == "Output") return record(node, input);
    const auto type = stateless_types().find(node.type);
    if (type == stateless_types().end()) throw InputError("gsyn does not know this type of node");
    return type->second(node, input, state_);
  }

  Signal record(const Node& node, Signal signal) {
    Draft& draft = state_.draft;
    Extents shape = node.has("shape") ? node.wholes("shape", 0) : signal.shape;
    if (without_leading_ones(shape) != without_leading_ones(signal.shape)) shape = signal.shape;
    const bool is_layer = signal.is_plain() && signal.terms[0].delay == 0;
    const std::size_t layer = is_layer ? signal.terms[0].layer : draft.add_layer(signal.name, "linear", signal);
    Mapping probe{SourceLocation{}};
    probe.set("type", "record").set("layer", draft.name(layer)).set("sequence", true);
    if (count("Input") > 1) probe.set("input", draft.name(0));
    if (draft.shape(layer).rank > 0) probe.set("features", "first");
    probe.set_unless("shape", shape, draft.shape(layer).features_first());
    draft.add_probe(count("Output") == 1 ? "output" : node.name, probe);
    signal.terms = {{layer}};
    return signal;
  }

  void close_loop(const Edge& edge) {
    Signal signal = parts_[edge.from].output;
    const Part& target = parts_[edge.to];
    if (without_leading_ones(signal.shape) != without_leading_ones(target.input_shape))
      throw InputError(fmt::format("it carries the shape {}, expected {}", format_list(signal.shape),
                                   format_list(target.input_shape)));
    // A layer is silent before the first step, and a connection's bias is not.
    if (signal.has_bias() && state_.assumptions.about(graph_.nodes[edge.from], "loop-bias") == "second")
      signal.terms = {state_.draft.held(signal)};
    state_.draft.close_loop(signal, target.receiver);
    state_.notes.push_back(graph_.subject(edge) + " closes a loop, so it delivers the step before");
  }

  const Graph& graph_;
  NodeOrder node_order_;
  Importing state_;
  Inputs inputs_;
  std::vector<Part> parts_;
};

}  // namespace

void Importing::check_stated(const Node& node, const std::string& field, const Extents& stated, const Extents& found) {
  if (without_leading_ones(stated) == without_leading_ones(found)) return;
  if (!has_oblong_kernel) throw Misfit(fmt::format("its {} states the shape {}", field, format_list(stated)));
  const std::string note = fmt::format("{} takes the shape {} that reaches it, and not the {} that it states",
                                       node.subject(), format_list(found), format_list(stated));
  if (notes.empty() || notes.back() != note) notes.push_back(note);
}

Import import_graph(Graph graph, const ImportOptions& options) {
  const Assumptions assumptions(graph, options);
  Importing state{assumptions.dt(), assumptions, std::ranges::any_of(graph.nodes, is_oblong)};
  if (assumptions.points_to("snntorch")) clamp_decays(graph, state.notes);
  if (options.from && assumptions.origins()[0]->keeps_sample_axes) drop_sample_axes(graph, state.notes);
  return GraphImport(graph, options, std::move(state)).run();
}

}  // namespace gsyn::nir
