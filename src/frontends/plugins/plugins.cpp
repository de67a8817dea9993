#include "frontends/plugins/plugins.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <map>
#include <set>

#include "core/text.hpp"
#include "files/params/paths.hpp"
#include "frontends/plugins/adapters.hpp"
#include "frontends/plugins/plugin_params.hpp"

namespace gsyn {
namespace {

struct LibraryCloser {
  // It only gives up a count, since the library stays loaded.
  void operator()(void* library) const { static_cast<void>(dlclose(library)); }
};

const plugin::Entry& entry_of(const std::filesystem::path& path) {
  const std::string name = quote(path.string());
  // This says more about a missing file than the loader does.
  const InputFile readable(path);
  // Models keep its functions, and nothing knows when the last of them goes.
  const std::unique_ptr<void, LibraryCloser> library(
      dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE));
  if (!library) {
    const std::string_view reason = dlerror();
    const std::string own_prefix = std::filesystem::absolute(path).string() + ": ";
    throw InputError(fmt::format("cannot load {}: {}", name,
                                 quote(reason.substr(reason.starts_with(own_prefix) ? own_prefix.size() : 0))));
  }
  const auto* entry = static_cast<const plugin::Entry*>(dlsym(library.get(), "gsyn_plugin"));
  if (entry == nullptr) throw InputError(name + " is a library, but no gsyn plugin: it lacks the line GSYN_PLUGIN");
  if (entry->interface != plugin::interface_version) {
    throw InputError(fmt::format(
        "{} was built for gsyn {} with plugin interface {}, and this is gsyn {} with interface {}; build it again",
        name, quote(entry->built_for), entry->interface, version, plugin::interface_version));
  }
  if (entry->library_mark != plugin::Entry{}.library_mark)
    throw InputError(name +
                     " was built with another C++ standard library than gsyn, or in its debug mode; build it again");
  return *entry;
}

// `gsyn list` finds a type by its name alone, so names differ across kinds too.
class TypeAdder {
 public:
  explicit TypeAdder(Registry& registry) : registry_(registry) {
    for (const auto& names :
         {names_of(registry.layers.types), names_of(registry.connections.types), names_of(registry.probes.types),
          names_of(registry.initialisers.types), names_of(registry.rules.types), names_of(registry.normalisers.types),
          std::vector<std::string>{"simulation", "checkpoint", "sweep"}}) {
      for (const std::string& name : names) owners_.emplace(name, "gsyn itself");
    }
  }

  void add(const plugin::Entry& entry, const std::string& library) {
    plugin::Registry types;
    entry.add_types(types);
    add_all(types.layers, registry_.layers, library);
    add_all(types.connections, registry_.connections, library);
    add_all(types.rules, registry_.rules, library);
    add_all(types.probes, registry_.probes, library);
  }

 private:
  template <class Given, class T>
  void add_all(const std::vector<Given>& types, Catalogue<T>& catalogue, const std::string& library) {
    for (const Given& type : types) {
      try {
        if (!is_plain_name(type.name)) throw InputError("expected a name of letters, digits and _");
        if (const auto [owner, is_new] = owners_.emplace(type.name, library); !is_new)
          throw InputError(owner->second + " already has that name");
        if (!type.build) throw InputError("it has no build function");
        catalogue.add(adapt(type));
        require_distinct(catalogue.common_keys + catalogue.types.back().keys);
      } catch (const InputError& error) {
        throw InputError(
            fmt::format("{} adds the {} type {}: {}", library, catalogue.kind, quote(type.name), error.what()));
      }
    }
  }

  static void require_distinct(const Keys& keys) {
    std::set<std::string> names{"type"};
    for (const Key& key : keys) {
      if (!is_plain_name(key.name) || !names.insert(key.name).second)
        throw InputError(
            fmt::format("found the key {}, expected a new name of letters, digits and _", quote(key.name)));
    }
  }

  Registry& registry_;
  std::map<std::string, std::string> owners_;
};

}  // namespace

std::vector<PluginFile> listed_plugins(const Value& root, const std::filesystem::path& folder) {
  const Entry* section = root.entry("plugins");
  if (section == nullptr || section->value.is(Value::Kind::nothing)) return {};
  const Value& list = section->value;
  std::vector<PluginFile> files;
  for (const Value& item : list.is(Value::Kind::list) ? std::span(list.items) : std::span(&list, 1)) {
    if (item.text.empty() || item.text.find('\0') != std::string::npos) {
      throw InputError(
          item.location,
          fmt::format("plugins: found {}, expected a list of shared libraries, as in [libfoo.so]", item.description()));
    }
    files.push_back({path_of(item, folder), item.location});
  }
  return files;
}

std::vector<std::filesystem::path> load_plugins(const std::vector<PluginFile>& files, Registry& registry) {
  TypeAdder adder(registry);
  std::set<const plugin::Entry*> entries;
  std::vector<std::filesystem::path> paths;
  for (const PluginFile& file : files) {
    with_location(file.location, "plugins", [&] {
      const plugin::Entry& entry = entry_of(file.path);
      if (!entries.insert(&entry).second) return;
      adder.add(entry, quote(file.path.string()));
      paths.push_back(std::filesystem::absolute(file.path));
    });
  }
  return paths;
}

}  // namespace gsyn
