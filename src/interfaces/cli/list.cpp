#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <sstream>

#include "compute/ops/routes.hpp"
#include "core/text.hpp"
#include "interfaces/cli/chapters.hpp"
#include "interfaces/cli/commands.hpp"
#include "interfaces/cli/table.hpp"

namespace gsyn {
namespace {

void print_keys(const Keys& keys) {
  for (const Key& key : keys) {
    std::cout << fmt::format("\n  {}: {} ({})\n      {}\n", key.name, key.expectation,
                             key.required() ? "required" : "default: " + key.default_text, key.doc);
  }
}

void print_petavision_keys(const Keys& keys) {
  if (!keys.empty()) std::cout << "\nKeys for PetaVision's models:\n";
  print_keys(keys);
}

void print_definition(const Topic& type) {
  if (type.definition.empty()) return;
  std::cout << fmt::format(
      "\nIts equations with the default choices, to copy into a model and change:\n\nneurons:\n  my_{}:\n", type.name);
  std::istringstream lines(type.definition);
  for (std::string line; std::getline(lines, line);) std::cout << "    " << line << '\n';
}

void print_type(const Topic& type, const Topic& common) {
  std::cout << fmt::format("{} ({})\n  {}\n", type.name, common.name, type.doc);
  if (common.name == "layer" || common.name == "connection") std::cout << "  " << formula_symbols << '\n';
  print_keys(type.keys + common.keys);
  print_petavision_keys(type.petavision_keys + common.petavision_keys);
  print_definition(type);
}

std::string first_sentence(const std::string& text) { return text.substr(0, (text + " ").find(". ")); }

void print_type_names(const std::vector<Chapter>& kinds, bool of_petavision) {
  for (const Chapter& chapter : kinds) {
    std::vector<Row> rows{{chapter.common.name + (of_petavision ? "s for PetaVision's models" : "s"), ""}};
    for (const Topic& type : chapter.types) {
      if (type.is_petavision == of_petavision) rows.push_back({"  " + type.name, first_sentence(type.doc)});
    }
    print_table(rows);
  }
}

void print_overview(const std::vector<Chapter>& kinds) {
  std::cout << "Types that params can name. 'gsyn list' with a type, simulation, neurons, checkpoint, sweep or "
               "training gives its keys.\n";
  print_type_names(kinds, false);
  std::vector<Row> routes{{"routes", "", ""}};
  for (const RouteInfo& route : known_routes) {
    routes.push_back(
        {"  " + std::string(route.name), route.device ? device_name(*route.device) : "both", std::string(route.doc)});
  }
  print_table(routes);
  print_type_names(kinds, true);
}

}  // namespace

void list_types(const std::string& name, const ModelOptions& options) {
  const Chapters chapters(options);
  if (name.empty()) return print_overview(chapters.kinds);
  std::vector<std::string> names;
  for (const Topic& section : chapters.sections) {
    names.push_back(section.name);
    if (section.name != name && !section.name.starts_with(name + ".")) continue;
    std::cout << fmt::format("{}{} (section)\n  {}\n", section.name == name ? "" : "\n", section.name, section.doc);
    print_keys(section.keys);
    print_petavision_keys(section.petavision_keys);
  }
  if (std::ranges::count(names, name) > 0) return;
  for (const Chapter& chapter : chapters.kinds) {
    for (const Topic& type : chapter.types) {
      if (type.name == name) return print_type(type, chapter.common);
      names.push_back(type.name);
    }
  }
  throw InputError(fmt::format("unknown type {}; {}", quote(name), expected_one_of(name, names)));
}

}  // namespace gsyn
