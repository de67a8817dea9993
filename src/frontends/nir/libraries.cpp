#include "frontends/nir/libraries.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/text.hpp"
#include "frontends/nir/importing.hpp"

namespace gsyn::nir {
namespace {

constexpr double millisecond = 1e-3;

bool is_near(double a, double b, double tolerance = 1e-5) {
  return a == b || std::abs(a - b) <= tolerance * std::min(std::abs(a), std::abs(b));
}

const char* membrane_time(const Node& node) { return node.has("tau_mem") ? "tau_mem" : "tau"; }

// Also where the field is missing.
bool is_all(const Node& node, const char* field, double value) {
  return !node.has(field) || node.fields.at(field).is(value);
}

// Whether the test holds for the two fields of each neuron. Their values are not checked yet.
template <class Test>
bool each_pair(const Node& node, const char* first, const char* second, const Test& test) {
  return node.has(first) && node.has(second) && !node.fields.at(first).values.empty() &&
         std::ranges::equal(node.fields.at(first).values, node.fields.at(second).values, test);
}

template <class Test>
bool each_neuron(const Graph& graph, const Test& test) {
  return std::ranges::all_of(graph.nodes, [&](const Node& node) { return !is_neuron(node) || test(node); });
}

double first_of(const Node& node, const char* field) {
  const bool is_there = node.has(field) && !node.fields.at(field).values.empty();
  return is_there ? node.fields.at(field)[0] : std::numeric_limits<double>::quiet_NaN();
}

// Without the rounding of the quotient that it came from.
double to_digits(double number, int digits) {
  return Value::scalar(fmt::format("{:.{}g}", number, digits)).number().value_or(number);
}

double shortest_time(const Graph& graph) {
  double shortest = std::numeric_limits<double>::infinity();
  for (const Node& node : graph.nodes) {
    for (const auto& [name, field] : node.fields) {
      if (name.starts_with("tau") && !field.values.empty())
        shortest = std::min(shortest, std::ranges::min(field.values));
    }
  }
  return shortest;
}

// NIRTorch's first tracer names the Input so. Its later one, on torch.fx, never does.
bool is_from_first_tracer(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const Node& node) { return node.type == "Input" && node.name == "input"; });
}

bool is_in_steps(double tau, double steps) { return is_near(tau, steps * common_step); }

bool fits_snntorch(const Graph& graph) {
  return is_from_first_tracer(graph) && each_neuron(graph, [](const Node& node) {
           return is_all(node, "v_leak", 0) && is_all(node, "v_reset", 0) &&
                  each_pair(node, membrane_time(node), "r", is_in_steps) &&
                  (!node.has("tau_syn") || each_pair(node, "tau_syn", "w_in", is_in_steps));
         });
}

Step snntorch_step(const Graph& /*graph*/) { return {common_step, "the only one of snnTorch", true}; }

Hints snntorch_answers(const Node& /*node*/) { return {{"reset", "subtract_next"}, {"loop-bias", "first"}}; }

// It writes one float64 for all of a layer, and cannot trace a loop.
bool fits_spikingjelly(const Graph& graph) {
  return std::ranges::count(order_of(graph).closes_loop, true) == 0 && each_neuron(graph, [&](const Node& node) {
           const bool is_single = node.has("r") && node.fields.at("r").type == Array::Type::float32;
           return !(is_single && is_from_first_tracer(graph)) &&
                  std::ranges::all_of(node.fields, [](const auto& field) { return field.second.is_uniform(); }) &&
                  (node.type != "LIF" || !node.has("v_reset") || each_pair(node, "v_leak", "v_reset", std::equal_to()));
         });
}

// Where an input is added as it is, r is tau / dt, or 1 / dt without a leak.
Step spikingjelly_step(const Graph& graph) {
  std::optional<double> shown;
  for (const Node& node : graph.nodes) {
    const double step = (node.type == "IF" ? 1 : first_of(node, membrane_time(node))) / first_of(node, "r");
    if (!std::isnormal(step) || step < 0 || is_all(node, "r", 1)) continue;
    if (!is_near(step, shown.value_or(step))) return {{}, "its nodes' r imply different steps"};
    shown = to_digits(step, 6);
  }
  if (shown) return {shown, "which SpikingJelly's r implies", shown == common_step};
  if (shortest_time(graph) < common_step && !is_near(shortest_time(graph), common_step))
    return {{}, "it was exported for a shorter step than SpikingJelly's usual 1e-4"};
  if (std::isfinite(shortest_time(graph)) && shortest_time(graph) >= 1000 * common_step)
    return {{}, "at SpikingJelly's usual step of 1e-4, its shortest time constant would last 1,000 steps or more"};
  return {common_step, "assumed, as the default of SpikingJelly's export"};
}

Hints spikingjelly_answers(const Node& /*node*/) {
  return {{"fires", "at"}, {"start", "reset"}, {"loop-bias", "first"}};
}

// Euler's method diverges where a time constant is below half a step.
bool diverges(const Graph& graph, double step) { return shortest_time(graph) < step / 2; }

bool fits_norse(const Graph& graph) {
  return each_neuron(graph, [](const Node& node) { return is_all(node, "r", 1) && is_all(node, "w_in", 1); }) &&
         (!is_from_first_tracer(graph) || diverges(graph, millisecond) || std::isinf(shortest_time(graph)));
}

// Up to 1.1 it multiplies its time constants by its step. The later tracer came two months after that ended.
Step norse_step(const Graph& graph) {
  if (std::isinf(shortest_time(graph))) return {millisecond, "the default of Norse"};
  if (!is_from_first_tracer(graph)) {
    if (diverges(graph, millisecond)) return {{}, "its time constants are too short for Norse's usual step of 1e-3"};
    return {millisecond, "assumed, as the default of Norse after 1.1"};
  }
  constexpr double scaled = 1e-6;
  if (diverges(graph, millisecond) && !diverges(graph, scaled))
    return {scaled, "assumed, since Norse 1.1 multiplies its time constants by its default step of 1e-3"};
  return {{}, "Norse 1.1 multiplies its time constants by 1e-3 and later versions do not, which this file leaves open"};
}

Hints norse_answers(const Node& node) {
  return {{"start", node.type == "IF" ? "reset" : "rest"}, {"current-step", "one"}, {"loop-bias", "first"}};
}

bool fits_sinabs(const Graph& graph) {
  // Its times are in steps, and a shorter one keeps nothing.
  constexpr double shortest_useful = 0.1;
  return is_from_first_tracer(graph) && each_neuron(graph, [](const Node& node) {
           return is_all(node, "r", 1) && is_all(node, "v_leak", 0) && is_all(node, "v_reset", 0) &&
                  (!node.has("tau") || std::ranges::any_of(node.fields.at("tau").values,
                                                           [](double tau) { return tau >= shortest_useful; }));
         });
}

Step sinabs_step(const Graph& /*graph*/) { return {1, "since Sinabs counts time in steps"}; }

Hints sinabs_answers(const Node& node) {
  return {{"method", "exact"}, {"leaky-step", node.type == "LI" ? "one" : "dt"},
          {"fires", "at"},     {"reset", "subtract"},
          {"spikes", "many"},  {"loop-bias", "first"}};
}

// Its r is e^(−u) / u for u = dt / tau. Newton's method on the logarithm finds u.
double rockpool_step_of(double tau, double r) {
  constexpr int rounds = 40;
  double log_u = 0;
  for (int round = 0; round < rounds; ++round) log_u -= (std::exp(log_u) + log_u + std::log(r)) / (std::exp(log_u) + 1);
  return tau * std::exp(log_u);
}

Step rockpool_step(const Graph& graph) {
  const auto node = std::ranges::find_if(graph.nodes, [](const Node& own) { return own.has(membrane_time(own)); });
  if (node == graph.nodes.end() || is_all(*node, "r", 1)) return {millisecond, "assumed, as the default of Rockpool"};
  const double step = rockpool_step_of(first_of(*node, membrane_time(*node)), first_of(*node, "r"));
  const auto agrees = [step](double tau, double r) { return is_near(rockpool_step_of(tau, r), step); };
  if (!(step > 0) ||
      !each_neuron(graph, [&](const Node& own) { return each_pair(own, membrane_time(own), "r", agrees); }))
    return {{}, "its nodes' r imply different steps"};
  // One tau and one r always imply some step, so only a round one proves anything.
  const bool is_round = is_near(step, to_digits(step, 3), 1e-6);
  return {to_digits(step, is_round ? 3 : 7), "which Rockpool's r implies", is_round};
}

bool fits_rockpool(const Graph& graph) {
  return is_from_first_tracer(graph) && rockpool_step(graph).is_proven &&
         each_neuron(graph, [](const Node& node) { return is_all(node, "v_leak", 0) && is_all(node, "w_in", 1); });
}

Hints rockpool_answers(const Node& node) {
  return {{"method", node.has("tau_syn") ? "exponential" : "exact"},
          {"leaky-step", node.type == "LI" ? "decayed" : "one"},
          {"current-step", "decayed"},
          {"fires", "at"},
          {"reset", "subtract"},
          {"spikes", "many"},
          {"loop-bias", "first"}};
}

}  // namespace

bool Library::has(const Node& node) const { return !is_neuron(node) || std::ranges::count(neurons, node.type) > 0; }

bool Library::could_export(const Graph& graph) const {
  return each_neuron(graph, [this](const Node& node) { return has(node); }) && fits(graph);
}

const std::vector<Library>& libraries() {
  static const std::vector<Library> all{
      {"snntorch",
       {"LIF", "CubaLIF"},
       fits_snntorch,
       snntorch_step,
       snntorch_answers,
       false,
       "reset_mechanism (--reset zero or none) and reset_delay=False (--reset subtract, or set with zero)"},
      {"spikingjelly",
       {"IF", "LIF", "CubaLIF"},
       fits_spikingjelly,
       spikingjelly_step,
       spikingjelly_answers,
       false,
       "v_reset=None (--reset subtract), and the export's dt where every r is 1 (--dt)"},
      {"norse",
       {"IF", "LI", "LIF", "CubaLIF"},
       fits_norse,
       norse_step,
       norse_answers,
       true,
       "the cells' dt (--dt), reset_method (--reset subtract), and in 1.1 v_reset"},
      {"sinabs",
       {"IF", "LI", "LIF"},
       fits_sinabs,
       sinabs_step,
       sinabs_answers,
       true,
       "spike_fn (--spikes), reset_fn (--reset), norm_input (--leaky-step), tau_syn, and min_v_mem, which from_model "
       "sets to −1 (--floor)"},
      {"rockpool",
       {"LI", "LIF", "CubaLIF"},
       fits_rockpool,
       rockpool_step,
       rockpool_answers,
       true,
       "max_spikes_per_dt (--spikes), and the neurons' bias, w_rec and noise"},
      {"nir",
       {"I", "IF", "LI", "LIF", "CubaLI", "CubaLIF", "Threshold"},
       [](const Graph& /*graph*/) { return true; },
       [](const Graph& /*graph*/) {
         return Step{{}, "a NIR file has no time step"};
       },
       [](const Node& /*node*/) { return Hints(); },
       false,
       ""}};
  return all;
}

void clamp_decays(Graph& graph, std::vector<std::string>& notes) {
  for (Node& node : graph.nodes) {
    for (const auto& [time, gain, factor] :
         {std::array{membrane_time(node), "r", "beta"}, std::array{"tau_syn", "w_in", "alpha"}}) {
      if (!each_pair(node, time, gain, is_in_steps)) continue;
      // Both are 1 / (1 − factor) steps. Taking one from the other keeps the input's gain at exactly 1.
      Array& steps = node.fields.at(gain);
      Index outside = 0;
      for (double& own : steps.values) {
        outside += own < 1 ? 1 : 0;
        own = own < 0 ? steps_without_leak : std::clamp(own, 1.0, steps_without_leak);
      }
      steps.type = Array::Type::float64;
      node.fields.at(time) = each([](double own) { return own * common_step; }, steps);
      if (outside > 0)
        notes.push_back(fmt::format("{} has its {} clamped to [0, 1], as in snnTorch", node.subject(), factor));
    }
  }
}

void drop_sample_axes(Graph& graph, std::vector<std::string>& notes) {
  const auto rank_of = [](const Node& node, const char* field) {
    return node.has(field) ? std::ssize(without_leading_ones(node.fields.at(field).shape)) : 0;
  };
  Index widest = 0;
  for (const Node& node : graph.nodes) widest = std::max(widest, node.type == "Flatten" ? 2 : rank_of(node, "r"));
  for (const Edge& edge : graph.edges) {
    Node& input = graph.nodes[edge.from];
    const Node& next = graph.nodes[edge.to];
    if (input.type != "Input" || !input.has("shape")) continue;
    // A matrix may also act on the rows of an image, which later nodes then show.
    Index axes = rank_of(next, "weight") == 2 && widest <= 1 ? 1 : rank_of(next, "r");
    if (window_axes(next) > 0) axes = window_axes(next) + 1;
    const Extents shape = input.wholes("shape", 1);
    if (axes == 0 || std::ssize(without_leading_ones(shape)) <= axes) continue;
    input.fields["shape"] = Array::whole({shape.end() - axes, shape.end()});
    notes.push_back(fmt::format("{} takes the shape {}, since its {} includes the batch or the steps", input.subject(),
                                format_list(input.wholes("shape", 1)), format_list(shape)));
    for (Node& node : graph.nodes) {
      if (node.type == "Output") node.fields.erase("shape");
    }
  }
}

}  // namespace gsyn::nir
