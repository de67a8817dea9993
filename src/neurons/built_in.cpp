#include "neurons/built_in.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <set>

#include "files/params/yaml.hpp"
#include "neurons/definitions.hpp"
#include "neurons/precision.hpp"

namespace gsyn::equations {
namespace {

template <class Named>
const Named& named(const std::vector<Named>& all, const std::string& name) {
  const auto found = std::ranges::find(all, name, &Named::name);
  if (found == all.end()) throw std::logic_error("no built-in neuron, part or form is named " + name);
  return *found;
}

const Part* first_part_in(const std::string& text) {
  const auto found = std::ranges::find_if(parts(), [&](const Part& part) {
    return std::ranges::any_of(part.marks(),
                               [&](const std::string& mark) { return text.find(mark) != std::string::npos; });
  });
  return found == parts().end() ? nullptr : &*found;
}

std::string with_form(std::string text, const Part& part, std::size_t form) {
  const std::vector<std::string> marks = part.marks();
  for (std::size_t i = 0; i < marks.size(); ++i) {
    for (std::size_t at = 0; (at = text.find(marks[i])) != std::string::npos;)
      text.replace(at, marks[i].size(), part.forms[form].texts[i]);
  }
  return text;
}

std::shared_ptr<const NeuronType> translated(const std::string& text) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<const NeuronType>> known;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<const NeuronType>& type = known[text];
  const SourceLocation location = SourceLocation::named("a built-in neuron");
  if (!type) type = std::make_shared<const NeuronType>(translate(parse_yaml(text, location), "definition", location));
  return type;
}

// Every set where there are few. Otherwise none, each alone, and all, which a very short step brings.
std::vector<std::vector<std::size_t>> usual_low_parts(const NeuronType& type) {
  const std::vector<std::size_t> states = accumulating_states(type);
  const unsigned all = (1U << states.size()) - 1;
  std::vector<std::vector<std::size_t>> sets;
  for (unsigned set = 0; set <= all; ++set) {
    if (states.size() > 2 && std::popcount(set) > 1 && set != all) continue;
    sets.emplace_back();
    for (std::size_t i = 0; i < states.size(); ++i) {
      if ((set >> i & 1U) != 0) sets.back().push_back(states[i]);
    }
  }
  return sets;
}

}  // namespace

std::string built_in_text(const std::string& name, const Choices& choices) {
  std::string text = named(definitions(), name).text;
  while (const Part* part = first_part_in(text)) {
    const auto choice = choices.find(part->name);
    text =
        with_form(text, *part, choice == choices.end() ? 0 : &named(part->forms, choice->second) - part->forms.data());
  }
  return text;
}

std::shared_ptr<const NeuronType> built_in(const std::string& name, const Choices& choices) {
  return translated(built_in_text(name, choices));
}

Step built_in_step(const std::string& name) { return hoist(with_low_parts(*built_in(name), {}), {}).step; }

std::vector<Step> built_in_steps() {
  std::vector<Step> steps;
  std::set<std::uint64_t> seen;
  for (const Definition& definition : definitions()) {
    for (std::vector<std::string> open{definition.text}; !open.empty();) {
      const std::string text = open.back();
      open.pop_back();
      if (const Part* part = first_part_in(text)) {
        for (std::size_t form = 0; form < part->forms.size(); ++form) open.push_back(with_form(text, *part, form));
        continue;
      }
      const NeuronType& type = *translated(text);
      for (const std::vector<std::size_t>& states : usual_low_parts(type)) {
        Step step = hoist(with_low_parts(type, states), type.parameter(live_parameter)).step;
        if (seen.insert(step.fingerprint()).second) steps.push_back(std::move(step));
        if (definition.is_seldom_slow) break;
      }
    }
  }
  return steps;
}

}  // namespace gsyn::equations
