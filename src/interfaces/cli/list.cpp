#include <fmt/core.h>

#include <iostream>
#include <sstream>

#include "compute/ops/routes.hpp"
#include "core/text.hpp"
#include "interfaces/cli/commands.hpp"
#include "interfaces/cli/table.hpp"
#include "interfaces/jobs/request.hpp"
#include "neurons/neuron_type.hpp"
#include "types/training/training_keys.hpp"

namespace gsyn {
namespace {

// A catalogue without the means to build its types.
struct Chapter {
  struct Item {
    std::string name;
    std::string doc;
    Keys keys;
    std::string definition;
  };

  template <class T>
  explicit Chapter(const Catalogue<T>& catalogue) : kind(catalogue.kind), common_keys(catalogue.common_keys) {
    for (const T& type : catalogue.types) items.push_back({type.name, type.doc, type.keys, type.definition});
  }

  std::string kind;
  Keys common_keys;
  std::vector<Item> items;
};

std::vector<Chapter> chapters_of(const Registry& registry) {
  return {Chapter(registry.layers),       Chapter(registry.connections), Chapter(registry.probes),
          Chapter(registry.initialisers), Chapter(registry.rules),       Chapter(registry.normalisers)};
}

void print_keys(const Keys& keys) {
  for (const Key& key : keys) {
    std::cout << fmt::format("\n  {}: {} ({})\n      {}\n", key.name, key.expectation,
                             key.required() ? "required" : "default: " + key.default_text, key.doc);
  }
}

void print_definition(const Chapter::Item& item) {
  if (item.definition.empty()) return;
  std::cout << fmt::format(
      "\nIts equations with the default choices, to copy into a model and change:\n\nneurons:\n  my_{}:\n", item.name);
  std::istringstream lines(item.definition);
  for (std::string line; std::getline(lines, line);) std::cout << "    " << line << '\n';
}

void print_markdown_keys(const Keys& keys) {
  if (keys.empty()) return;
  std::cout << "\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n";
  for (const Key& key : keys) {
    const std::string fallback = key.has_fallback ? "`" + key.default_text + "`" : key.default_text;
    std::cout << fmt::format("| `{}` | {} | {} | {} |\n", key.name, key.expectation,
                             key.required() ? "**required**" : fallback, key.doc);
  }
}

std::vector<std::pair<std::string, Keys>> sections_of(const Registry& registry) {
  std::vector<std::pair<std::string, Keys>> sections{{"simulation", registry.simulation_keys},
                                                     {"neurons", equations::definition_keys()},
                                                     {"checkpoint", registry.checkpoint_keys},
                                                     {"sweep", registry.sweep_keys},
                                                     {"training", training_keys()}};
  for (const auto& [name, keys] : training_parts()) sections.emplace_back("training." + name, keys);
  return sections;
}

std::string first_sentence(const std::string& text) { return text.substr(0, (text + " ").find(". ")); }

void print_overview(const std::vector<Chapter>& chapters) {
  std::cout << "Types that params can name. 'gsyn list' with a type, simulation, neurons, checkpoint, sweep or "
               "training gives its keys.\n";
  for (const Chapter& chapter : chapters) {
    std::vector<Row> rows{{chapter.kind + "s", ""}};
    for (const Chapter::Item& item : chapter.items) rows.push_back({"  " + item.name, first_sentence(item.doc)});
    print_table(rows);
  }
  std::vector<Row> routes{{"routes", "", ""}};
  for (const RouteInfo& route : known_routes) {
    routes.push_back(
        {"  " + std::string(route.name), route.device ? device_name(*route.device) : "both", std::string(route.doc)});
  }
  print_table(routes);
}

}  // namespace

void list_types(const std::string& name, const ModelOptions& options) {
  const Registry registry = Types({}, options).registry;
  const std::vector<Chapter> chapters = chapters_of(registry);
  if (name.empty()) return print_overview(chapters);
  std::vector<std::string> names;
  for (const auto& [section, keys] : sections_of(registry)) {
    names.push_back(section);
    if (section != name && !section.starts_with(name + ".")) continue;
    std::cout << (section == name ? "" : "\n") << section << " (section)\n";
    print_keys(keys);
  }
  if (std::ranges::count(names, name) > 0) return;
  for (const Chapter& chapter : chapters) {
    for (const Chapter::Item& item : chapter.items) {
      names.push_back(item.name);
      if (item.name != name) continue;
      std::cout << fmt::format("{} ({})\n  {}\n", item.name, chapter.kind, item.doc);
      print_keys(item.keys + chapter.common_keys);
      return print_definition(item);
    }
  }
  throw InputError(fmt::format("unknown type {}; {}", quote(name), expected_one_of(name, names)));
}

void print_reference(const ModelOptions& options) {
  const Registry registry = Types({}, options).registry;
  std::cout << "# Params reference\n\n"
               "Every key of a params file. [models.md](../guides/models.md) explains how they work together.\n"
               "This page is generated from the key tables: `gsyn list --markdown > docs/reference/params.md`.\n";
  for (const auto& [section, keys] : sections_of(registry)) {
    std::cout << fmt::format("\n## Keys of `{}`\n", section);
    if (section == "neurons")
      std::cout << "\nEach entry defines a layer type by [equations](../guides/equations.md), with these keys.\n";
    print_markdown_keys(keys);
  }
  std::cout
      << "\n## `plugins`\n\nA list of shared libraries that add [types of their own](../guides/plugins.md). They run "
         "native code.\n";
  for (const Chapter& chapter : chapters_of(registry)) {
    std::cout << fmt::format("\n## Types of {0}\n\nEvery {0} has a `type`{1}\n", chapter.kind,
                             chapter.common_keys.empty() ? "." : " and these keys.");
    print_markdown_keys(chapter.common_keys);
    for (const Chapter::Item& item : chapter.items) {
      std::cout << fmt::format("\n### `{}`\n\n{}\n", item.name, item.doc);
      print_markdown_keys(item.keys);
    }
  }
}

}  // namespace gsyn
