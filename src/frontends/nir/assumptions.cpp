#include "frontends/nir/assumptions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/params/value.hpp"

namespace gsyn::nir {
namespace {

std::string likeness(const std::vector<const Library*>& fitting) {
  std::vector<std::string> names(fitting.size());
  std::ranges::transform(fitting, names.begin(), &Library::name);
  return names.empty() ? "" : fmt::format(" It looks like an export of {}.", format_choices(names));
}

}  // namespace

const std::vector<Question>& questions() {
  static const std::vector<Question> all{
      {"method",
       "Discretisation",
       {{"euler", "forward Euler; a current steps first, and V takes the new one"},
        {"euler_lagging", "forward Euler; V takes the current of the step before"},
        {"exact", "the exact solution for an input that lasts the step"},
        {"exponential", "a current and V each decay by e^(−dt / tau), and V takes the new current"}}},
      {"fires",
       "Threshold comparison",
       {{"above", "a neuron fires where v > threshold"}, {"at", "a neuron fires where v ≥ threshold"}}},
      {"reset",
       "Reset rule",
       {{"set", "v becomes v_reset, or 0 without that field"},
        {"set_next", "v is v_reset in the step of the spike and in the next, whose input is lost"},
        {"subtract", "threshold − v_reset is taken off in the step of the spike"},
        {"subtract_next", "threshold − v_reset is taken off in the next step, after its decay"},
        {"zero", "as snnTorch's reset_mechanism of that name: set for Leaky, and set_next for its other neurons"},
        {"none", "a spike leaves v as it is"}}},
      {"spikes",
       "Spikes in a step",
       {{"one", "at most one spike in a step"}, {"many", "a spike for each threshold that v holds"}}},
      {"floor",
       "Least potential",
       {{"none", "v has no lower bound"}, {"minus_threshold", "v never falls below −threshold"}}},
      {"start",
       "First potential",
       {{"zero", "v starts each sample at 0"},
        {"rest", "v starts each sample at v_leak"},
        {"reset", "v starts each sample at v_reset"}}},
      {"if-step",
       "Step of an IF neuron",
       {{"dt", "v += dt · r · x, as NIR defines it"},
        {"one", "v += r · x, which is what exporters mean by an r of 1"}}},
      {"leaky-step",
       "Step of a leaky neuron",
       {{"dt", "v rises by about (dt / tau) · r · x, as NIR defines it"},
        {"one", "v rises by x, whatever its r"},
        {"decayed", "v rises by x, whatever its r, before it decays"}}},
      {"current-step",
       "Step of a current",
       {{"dt", "a current rises by (dt / tau_syn) · w_in · x, as NIR defines it"},
        {"one", "a current rises by w_in · x"},
        {"decayed", "a current rises by w_in · x before it decays"}}},
      {"loop-bias",
       "Bias that closes a loop",
       {{"second", "it arrives from the second step on, as in NIRTorch"},
        {"first", "it arrives from the first step on, as in a PyTorch module"}}}};
  return all;
}

Assumptions::Assumptions(const Graph& graph, Choices choices)
    : choices_(std::move(choices)), is_own_export_(graph.hints.contains("dt")) {
  const Library* plain = &libraries().back();
  for (const Library& library : libraries()) {
    if (&library != plain && !is_own_export_ && library.could_export(graph)) fitting_.push_back(&library);
  }
  // Anyone can write a graph by hand, and an exporter that gsyn does not know may stand for any library.
  for (const Library& library : libraries()) {
    bool is_possible = &library == plain || fitting_.empty() || std::ranges::count(fitting_, &library) > 0;
    if (choices_.from) is_possible = library.name == *choices_.from;
    if (is_own_export_ ? &library == plain : is_possible) origins_.push_back(&library);
  }
  step_ = find_step(graph);
}

bool Assumptions::points_to(const std::string& library) const {
  return std::ranges::count(choices_.from ? origins_ : fitting_, library, &Library::name) > 0;
}

Step Assumptions::find_step(const Graph& graph) const {
  if (choices_.dt) return {choices_.dt, "given"};
  if (is_own_export_) {
    const double noted = Value::scalar(graph.hints.at("dt")).number().value_or(0);
    if (noted > 0) return {noted, "from the file"};
  }
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return node.has("r") || node.has("delay"); }))
    return {1, "any would do"};
  if (origins_.size() == 1) return origins_[0]->step(graph);
  const auto proves = [&graph](const Library* library) { return library->step(graph).is_proven; };
  return !fitting_.empty() && std::ranges::all_of(fitting_, proves) ? fitting_[0]->step(graph) : Step();
}

Assumptions::Votes Assumptions::votes_on(const Node& node, const std::string& question, const std::string& plain,
                                         const Hints& same) const {
  // A method says how an input counts, unless the graph points to a library that counts it otherwise.
  const bool is_implied = question == "leaky-step" && choices_.answers.contains("method") && fitting_.empty();
  Votes votes;
  for (const Library* library : origins_) {
    if (!choices_.from && !library->has(node)) continue;
    Hints answers = is_implied && !choices_.from ? Hints() : library->answers(node);
    const std::string& answer = answers.try_emplace(question, plain).first->second;
    votes[same.contains(answer) ? same.at(answer) : answer].push_back(library->name);
  }
  return votes;
}

std::string Assumptions::about(const Node& node, const std::string& question, const std::optional<std::string>& plain,
                               const Hints& same) {
  const std::vector<std::string> names = names_of(std::ranges::find(questions(), question, &Question::name)->answers);
  std::pair<std::string, std::string> answer{plain.value_or(names[0]), "assumed"};
  if (choices_.answers.contains(question)) {
    answer = {choices_.answers.at(question), "given"};
  } else if (node.hints.contains(question)) {
    answer = {node.hints.at(question), "from the file"};
  } else if (const Votes votes = votes_on(node, question, answer.first, same); votes.size() == 1) {
    answer.first = votes.begin()->first;
  } else {
    open_.emplace(question, votes);
  }
  if (std::ranges::count(names, answer.first) == 0)
    throw InputError(fmt::format("its metadata has {} for {}; {}", quote(answer.first), question,
                                 expected_one_of(answer.first, names)));
  given_[question][answer].push_back(node.name);
  return answer.first;
}

void Assumptions::check_settled() const {
  if (step_.length && open_.empty()) return;
  if (origins_.size() == 1) throw InputError(step_.basis + ", so give --dt, in the unit of its time constants");
  std::string message = fmt::format(
      "the libraries run this graph differently, so name the one that wrote it with --from {}, where nir is the plain "
      "reading of its equations.{} Or answer what is open:",
      format_choices(names_of(libraries())), likeness(fitting_));
  if (!step_.length) message += "\n  --dt: the step, in the unit of its time constants";
  for (const auto& [question, votes] : open_) {
    std::vector<std::string> answers;
    for (const auto& [answer, names] : votes) answers.push_back(answer + " for " + format_choices(names));
    message += fmt::format("\n  --{}: {}", question, fmt::join(answers, "; "));
  }
  throw InputError(message);
}

std::vector<std::string> Assumptions::lines() const {
  std::vector<std::string> lines{fmt::format("--dt {} ({}): a spike is a 1 that lasts one step.", dt(), step_.basis)};
  for (const Question& question : questions()) {
    if (!given_.contains(question.name)) continue;
    const auto& given = given_.at(question.name);
    for (const auto& [answer, nodes] : given) {
      const auto& [name, origin] = answer;
      std::vector<std::string> others = names_of(question.answers);
      std::erase(others, name);
      const std::string where =
          " for " + quote(nodes[0]) + (nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "");
      lines.push_back(fmt::format(
          "--{} {} ({}{}): {}. Else {}.", question.name, name, origin, given.size() > 1 ? where : "",
          std::ranges::find(question.answers, name, &Question::Answer::name)->meaning, format_choices(others)));
    }
  }
  if (origins_.size() == 1 && !origins_[0]->lost.empty())
    lines.push_back(fmt::format("--from {} assumes that library's defaults for what its files leave out: {}.",
                                origins_[0]->name, origins_[0]->lost));
  return lines;
}

std::vector<std::string> Assumptions::warnings() const {
  std::vector<std::string> lines;
  for (const auto& [name, answer] : choices_.answers) {
    if (!given_.contains(name)) lines.push_back(fmt::format("--{} applies to no node of this graph", name));
  }
  if (!choices_.from || choices_.from == libraries().back().name) return lines;
  if (is_own_export_) {
    lines.push_back(fmt::format("--from {} does not apply, since gsyn wrote this file and its rules", *choices_.from));
  } else if (!fitting_.empty() && std::ranges::count(fitting_, origins_[0]) == 0) {
    lines.push_back(fmt::format("--from {} may be a mistake.{}", *choices_.from, likeness(fitting_)));
  }
  return lines;
}

}  // namespace gsyn::nir
