#include "model/part_tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/text.hpp"

namespace gsyn {
namespace {

// In values, over all the tables of a section.
constexpr Index most_written_out = 1'000'000;

Index size_of(const Value& value) {
  Index size = 1;
  for (const Value& item : value.items) size += size_of(item);
  for (const Entry& entry : value.entries) size += size_of(entry.value);
  return size;
}

bool lists(const Entry& part, std::string_view key) {
  const Entry* entry = part.value.entry(key);
  return entry != nullptr && entry->value.is(Value::Kind::list);
}

/// One connection of a table.
struct Pair {
  const std::string& subject;
  std::span<const Value> pres;
  std::span<const Value> posts;
  std::size_t pre;
  std::size_t post;

  Value own(const Value& value) const {
    if (value.entries.size() == 1) {
      const Entry& only = value.entries[0];
      if (only.key == "by_pre") return own(item(only.key, only.value, false));
      if (only.key == "by_post") return own(item(only.key, only.value, true));
      if (only.key == "by_pair") return own(item(only.key, item(only.key, only.value, true), false));
    }
    if (value.items.empty() && value.entries.empty()) return value;
    Value made(value.kind, value.location);
    for (const Value& each : value.items) made.items.push_back(own(each));
    for (const Entry& each : value.entries) made.entries.push_back({each.key, each.location, own(each.value)});
    return made;
  }

  const Value& item(const std::string& key, const Value& list, bool of_post) const {
    const std::size_t count = (of_post ? posts : pres).size();
    if (list.items.size() == count) return list.items[of_post ? post : pre];
    const std::string found =
        list.is(Value::Kind::list) ? fmt::format("a list of {}", list.items.size()) : list.description();
    throw InputError(list.location,
                     fmt::format("{}: {}: found {}, expected a {} for each of the {} {} layers", subject, key, found,
                                 of_post && key == "by_pair" ? "row" : "value", count, of_post ? "post" : "pre"));
  }
};

bool has_no_synapses(const Value& connection) {
  return std::ranges::any_of(std::array{"probability", "indegree", "outdegree", "total"}, [&](const char* key) {
    const Entry* entry = connection.entry(key);
    return entry != nullptr && entry->value.number() == 0.0;
  });
}

class Writer {
 public:
  Writer(const Value& section, std::string kind) : kind_(std::move(kind)), made_(section.kind, section.location) {
    for (const Entry& part : section.entries) {
      if (part.value.is(Value::Kind::map) && part.value.entry("type") == nullptr) {
        changes_.emplace(part.key, &part.value);
      } else {
        names_.insert(part.key);
      }
    }
  }

  std::string subject(const Entry& part) const { return kind_ + " " + quote(part.key); }

  std::span<const Value> layers(const Entry& part, std::string_view key) const {
    const Entry* entry = part.value.entry(key);
    if (entry == nullptr)
      throw InputError(part.location, fmt::format("{}: the key '{}' is missing", subject(part), key));
    const std::span all =
        entry->value.is(Value::Kind::list) ? std::span(entry->value.items) : std::span(&entry->value, 1);
    if (all.empty() || !std::ranges::all_of(all, [](const Value& name) { return name.is(Value::Kind::scalar); }))
      throw InputError(entry->value.location,
                       fmt::format("{}: {}: expected a layer's name, or a list of names", subject(part), key));
    return all;
  }

  void keep(const Entry& part) { made_.entries.push_back(part); }

  void count(const Entry& part, const Value& value) {
    size_ += size_of(value);
    if (size_ > most_written_out)
      throw InputError(part.location, fmt::format("{}: written out, the {}s pass the limit of {} values", subject(part),
                                                  kind_, most_written_out));
  }

  void add(const Entry& part, const std::string& ending, Value value) {
    const std::string name = part.key + "_" + ending;
    if (!names_.insert(name).second)
      throw InputError(part.location, fmt::format("{}: it stands for {}, and there is another {} of that name",
                                                  subject(part), quote(name), kind_));
    if (const auto change = changes_.find(name); change != changes_.end()) {
      for (const Entry& entry : change->second->entries) {
        value.erase(entry.key);
        value.entries.push_back(entry);
      }
    }
    made_.entries.push_back({name, part.location, std::move(value)});
  }

  Value section() {
    std::erase_if(made_.entries, [this](const Entry& part) {
      return names_.contains(part.key) && changes_.contains(part.key) && part.value.entry("type") == nullptr;
    });
    return std::move(made_);
  }

 private:
  std::string kind_;
  Value made_;
  std::set<std::string> names_;
  std::map<std::string, const Value*> changes_;  // parts without a type, which may change one of a table
  Index size_ = 0;
};

// The lists stay out of the copies, whose size would otherwise grow with their square.
Value without(const Value& map, std::initializer_list<const char*> keys) {
  Value rest = map;
  for (const char* key : keys) rest.set(key, {});
  return rest;
}

}  // namespace

Value with_each_connection(const Value& section) {
  if (section.entries.empty()) return section;
  Writer writer(section, "connection");
  for (const Entry& part : section.entries) {
    if (!lists(part, "pre") && !lists(part, "post")) {
      writer.keep(part);
      continue;
    }
    const std::string subject = writer.subject(part);
    Pair pair{subject, writer.layers(part, "pre"), writer.layers(part, "post"), 0, 0};
    const Value shared = without(part.value, {"pre", "post"});
    for (pair.post = 0; pair.post < pair.posts.size(); ++pair.post) {
      for (pair.pre = 0; pair.pre < pair.pres.size(); ++pair.pre) {
        Value own = pair.own(shared);
        writer.count(part, own);
        if (has_no_synapses(own)) continue;
        if (pair.pres[pair.pre].text != pair.posts[pair.post].text) own.erase("self_connections");
        own.set("pre", pair.pres[pair.pre]);
        own.set("post", pair.posts[pair.post]);
        writer.add(part, pair.pres[pair.pre].text + "_to_" + pair.posts[pair.post].text, std::move(own));
      }
    }
  }
  return writer.section();
}

Value with_each_probe(const Value& section) {
  if (section.entries.empty()) return section;
  Writer writer(section, "probe");
  for (const Entry& part : section.entries) {
    if (!lists(part, "layer")) {
      writer.keep(part);
      continue;
    }
    for (Value own = without(part.value, {"layer"}); const Value& layer : writer.layers(part, "layer")) {
      own.set("layer", layer);
      writer.count(part, own);
      writer.add(part, layer.text, own);
    }
  }
  return writer.section();
}

}  // namespace gsyn
