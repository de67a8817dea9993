// The two generated pages of docs/reference.

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <span>

#include "interfaces/cli/chapters.hpp"
#include "interfaces/cli/commands.hpp"

namespace gsyn {
namespace {

// The way that GitHub and MkDocs make an anchor of the headings here.
std::string anchor_of(std::string heading) {
  std::erase(heading, '.');
  std::ranges::replace(heading, ' ', '-');
  return "#" + heading;
}

void print_key_table(const Keys& keys) {
  if (keys.empty()) return;
  std::cout << "\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n";
  for (const Key& key : keys) {
    const std::string fallback = key.has_fallback ? "`" + key.default_text + "`" : key.default_text;
    std::cout << fmt::format("| `{}` | {} | {} | {} |\n", key.name, key.expectation,
                             key.required() ? "**required**" : fallback, key.doc);
  }
}

void print_type_index(const std::vector<Chapter>& kinds, bool of_petavision) {
  std::cout << "\n| Kind | Types |\n|---|---|\n";
  for (const Chapter& chapter : kinds) {
    std::vector<std::string> links;
    for (const Topic& type : chapter.types) {
      if (type.is_petavision == of_petavision)
        links.push_back(fmt::format("[`{}`]({})", type.name, anchor_of(type.name)));
    }
    if (links.empty()) continue;
    const std::string& kind = chapter.common.name;
    std::cout << fmt::format("| [Types of {}]({}) | {} |\n", kind, anchor_of("types of " + kind),
                             fmt::join(links, ", "));
  }
}

// The keys, and where the topic's further keys are.
void print_topic_keys(const Topic& topic) {
  print_key_table(topic.keys);
  if (topic.petavision_keys.empty()) return;
  std::vector<std::string> names;
  names.reserve(topic.petavision_keys.size());
  for (const Key& key : topic.petavision_keys) names.push_back("`" + key.name + "`");
  std::cout << fmt::format("\n[For PetaVision's models](petavision-keys.md{}): {}.\n", anchor_of(topic.name),
                           fmt::join(names, ", "));
}

void print_section(const Topic& section) {
  std::cout << fmt::format("\n## Keys of `{}`\n\n{}\n", section.name, section.doc);
  print_topic_keys(section);
}

void print_types_of(const Chapter& chapter, bool of_petavision) {
  for (const Topic& type : chapter.types) {
    if (type.is_petavision != of_petavision) continue;
    std::cout << fmt::format("\n### `{}`\n\n{}\n", type.name, type.doc);
    print_topic_keys(type);
  }
}

void print_further_keys(const Topic& topic, const std::string& heading, const std::string& link) {
  if (topic.petavision_keys.empty()) return;
  std::cout << fmt::format("\n### {}\n\nFurther keys of {}.\n", heading, link);
  print_key_table(topic.petavision_keys);
}

}  // namespace

void print_reference(const ModelOptions& options) {
  const Chapters chapters(options);
  std::cout
      << "<!-- Generated from the key tables: gsyn list --markdown > docs/reference/params.md -->\n\n"
         "# Types and keys\n\n"
         "This page lists the types and keys of a params file, and [Writing a model](../guides/models.md) explains "
         "how they work together.\n`gsyn list lif` prints the keys of one type in a terminal. "
         "The types and keys for PetaVision's models have [a page of their own](petavision-keys.md).\n";
  print_type_index(chapters.kinds, false);
  std::vector<std::string> links;
  for (const Topic& section : chapters.sections) {
    if (!section.name.starts_with("training."))
      links.push_back(fmt::format("[`{}`]({})", section.name, anchor_of("keys of " + section.name)));
  }
  std::cout << fmt::format(
      "\nBeside `layers`, `connections` and `probes`, a file may have the sections {} and "
      "[`plugins`](#plugins).\n\n{}\nA cell is one position in a layer's "
      "grid, and has one neuron for each feature. A distribution is an [initialiser](#types-of-initialiser) that draws "
      "a value for each neuron.\n",
      fmt::join(links, ", "), formula_symbols);
  print_section(chapters.sections.front());
  for (const Chapter& chapter : chapters.kinds) {
    const Topic& common = chapter.common;
    std::cout << fmt::format("\n## Types of {0}\n\n{1}\nEvery {0} has a `type`{2}\n", common.name, common.doc,
                             common.keys.empty() ? "." : ", the keys of that type, and the following keys.");
    print_topic_keys(common);
    print_types_of(chapter, false);
  }
  std::ranges::for_each(std::span(chapters.sections).subspan(1), print_section);
  std::cout << "\n## `plugins`\n\nA list of shared libraries that add [types of their own](../guides/plugins.md). A "
               "plugin runs native code.\n";
}

void print_petavision_reference(const ModelOptions& options) {
  const Chapters chapters(options);
  std::cout
      << "<!-- Generated from the key tables: gsyn list --markdown --petavision > "
         "docs/reference/petavision-keys.md -->\n\n"
         "# Types and keys for PetaVision's models\n\n"
         "gsyn translates a `.params` file into [its own types and keys](params.md) and those on this page. The "
         "[PetaVision reference](petavision.md) says what each of PetaVision's types becomes.\nAny YAML model may "
         "use these types and keys too.\n";
  print_type_index(chapters.kinds, true);
  std::cout << fmt::format("\n[Further keys](#further-keys) of gsyn's own sections and types follow the types.\n\n{}\n",
                           formula_symbols);
  for (const Chapter& chapter : chapters.kinds) {
    if (std::ranges::none_of(chapter.types, &Topic::is_petavision)) continue;
    const std::string& kind = chapter.common.name;
    std::cout << fmt::format("\n## Types of {}\n", kind);
    if (!chapter.common.keys.empty())
      std::cout << fmt::format("\nEach type also has the [keys of every {}](params.md{}).\n", kind,
                               anchor_of("types of " + kind));
    print_types_of(chapter, true);
  }
  std::cout << "\n## Further keys\n";
  for (const Topic& section : chapters.sections) {
    print_further_keys(
        section, "`" + section.name + "`",
        fmt::format("the section [`{}`](params.md{})", section.name, anchor_of("keys of " + section.name)));
  }
  for (const Chapter& chapter : chapters.kinds) {
    const std::string& kind = chapter.common.name;
    print_further_keys(chapter.common, kind,
                       fmt::format("[every {}](params.md{})", kind, anchor_of("types of " + kind)));
    for (const Topic& type : chapter.types) {
      print_further_keys(type, "`" + type.name + "`",
                         fmt::format("the {} [`{}`](params.md{})", kind, type.name, anchor_of(type.name)));
    }
  }
}

}  // namespace gsyn
