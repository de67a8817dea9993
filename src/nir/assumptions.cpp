#include "nir/assumptions.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn::nir {

const std::vector<Question>& questions() {
  static const std::vector<Question> all{
      {"method",
       "Discretisation",
       {{"euler", "forward Euler; a current steps first, and V takes the new one"},
        {"euler_lagging", "forward Euler; V takes the current of the step before"},
        {"exact", "the exact solution for an input that lasts the step"}}},
      {"fires",
       "Threshold comparison",
       {{"above", "a neuron fires where v > threshold"}, {"at", "a neuron fires where v ≥ threshold"}}},
      {"reset",
       "Reset rule",
       {{"set", "v becomes v_reset, or 0 without that field; a file does not say if it was trained to subtract"},
        {"set_next", "v is v_reset in the step of the spike and in the next, whose input is lost"},
        {"subtract", "threshold − v_reset is taken off in the step of the spike"},
        {"subtract_next", "threshold − v_reset is taken off in the next step, after its decay"}}},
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
      {"current-step",
       "Step of a current",
       {{"dt", "a current rises by (dt / tau_syn) · w_in · x, as NIR defines it"},
        {"one", "a current rises by w_in · x"}}},
      {"loop-bias",
       "Bias that closes a loop",
       {{"second", "it arrives from the second step on, as in NIRTorch"},
        {"first", "it arrives from the first step on, as in a PyTorch module"}}}};
  return all;
}

std::string Assumptions::about(const Node& node, const std::string& question, const std::optional<std::string>& usual) {
  const std::vector<std::string> names = names_of(std::ranges::find(questions(), question, &Question::name)->answers);
  std::pair<std::string, std::string> answer{usual.value_or(names[0]), "assumed"};
  if (flags_.contains(question)) {
    answer = {flags_.at(question), "given"};
  } else if (node.hints.contains(question)) {
    answer = {node.hints.at(question), "from the file"};
  }
  if (std::ranges::count(names, answer.first) == 0)
    throw InputError(fmt::format("its metadata has {} for {}; {}", quote(answer.first), question,
                                 expected_one_of(answer.first, names)));
  given_[question][answer].push_back(node.name);
  return answer.first;
}

std::vector<std::string> Assumptions::lines() const {
  std::vector<std::string> lines;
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
  return lines;
}

std::vector<std::string> Assumptions::idle_flags() const {
  std::vector<std::string> lines;
  for (const auto& [name, answer] : flags_) {
    if (!given_.contains(name)) lines.push_back(fmt::format("--{} applies to no node of this graph", name));
  }
  return lines;
}

}  // namespace gsyn::nir
