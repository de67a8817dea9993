#pragma once

// What a plugin adds to gsyn. It needs these headers and no library. docs/guides/plugins.md explains it.

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gsyn/plugin_kernels.hpp"
#include "gsyn/version.hpp"

namespace gsyn::plugin {

/// A key of a type. It is required unless it has a fallback.
struct Key {
  enum class Kind { number, integer, boolean, choice };

  std::string name;
  std::string doc;
  Kind kind = Kind::number;
  std::string fallback{};  ///< as it would be written in params
  std::optional<double> above{};
  std::optional<double> least{};
  std::optional<double> most{};
  std::vector<std::string> choices{};
};

/// The values of a type's keys, which have been checked. They last only while the type is being built.
class Params {
 public:
  virtual double number(const std::string& key) const = 0;
  virtual std::int64_t integer(const std::string& key) const = 0;
  virtual bool boolean(const std::string& key) const = 0;
  virtual std::string choice(const std::string& key) const = 0;
  virtual double dt() const = 0;
  /// That of the layer, of a connection's post layer or of a probe's region, with the features last.
  virtual std::vector<std::int64_t> shape() const = 0;
  /// Refuses the model, with the key's place in the file.
  [[noreturn]] virtual void fail(const std::string& key, const std::string& message) const = 0;

 protected:
  ~Params() = default;
};

/// A float for each neuron. Checkpoints store it by its name, and a restart returns it to its start.
struct State {
  std::string name;
  float start = 0;
};

struct Connection {
  /// Delivery::states has those with the extents of `pre`, and then those with the extents of `gsyn`.
  std::vector<State> pre_states{};
  std::vector<State> post_states{};
  std::vector<Kernel<Delivery>> kernels{};  ///< they run in turn on every step
  /// One of the pre states, which gsyn's own fast routes then take through the weights and add to the channel.
  std::optional<std::size_t> sends{};
};

struct Layer {
  std::vector<std::string> channels{"excitatory", "inhibitory"};
  std::vector<State> states{};
  bool spiking = false;  ///< a promise that its activity is always 0 or 1
  Kernel<Update> update{};
};

/// On each step, a rule works out values for the pre and post neurons, and gsyn adds up their products.
struct Rule {
  /// For each weight: the sum of one pre value times one post value, over its synapses, the batch and the steps since
  /// the last change.
  struct Sum {
    std::string name;
    std::size_t pre = 0;
    std::size_t post = 0;
  };

  /// These start at 0, and last from step to step until either layer restarts.
  std::vector<std::string> pre_values{};
  std::vector<std::string> post_values{};
  Kernel<Watch> watch_pre{};
  Kernel<Watch> watch_post{};
  std::vector<Sum> sums{};
  std::vector<std::string> weight_states{};  ///< a float for each weight, which starts at 0
  Kernel<Change> change{};
};

/// Writes a row of numbers for each batch element. It runs on the host.
struct Probe {
  std::vector<std::string> columns{};
  /// `values` are the watched region of one batch element, in NHWC order.
  std::function<void(std::span<const float> values, std::span<float> row)> measure{};
};

template <class Part>
struct Type {
  std::string name;
  std::string doc;
  std::vector<Key> keys{};
  std::function<Part(const Params&)> build{};
};

/// With a window, it also gets the keys of a conv, apart from groups. All to all, it gets those of a dense.
struct ConnectionType {
  std::string name;
  std::string doc;
  Delivery::Pattern pattern = Delivery::Pattern::window;
  std::vector<Key> keys{};
  std::function<Connection(const Params&)> build{};
};

struct Registry {
  std::vector<ConnectionType> connections;
  std::vector<Type<Layer>> layers;
  std::vector<Type<Rule>> rules;
  std::vector<Type<Probe>> probes;
};

/// It rises whenever a struct in these headers changes. Plugins must then be compiled again.
inline constexpr int interface_version = 1;

/// What GSYN_PLUGIN exports. Its own layout never changes.
struct Entry {
  void (*add_types)(Registry&) = nullptr;
  int interface = interface_version;
  const char* built_for = version;
  /// Tells apart the standard libraries, and their modes, that cannot share these structs.
  std::size_t library_mark = sizeof(std::string) * 1000 + sizeof(std::vector<int>);
};

}  // namespace gsyn::plugin

/// Names the function, void(gsyn::plugin::Registry&), that adds a plugin's types. Use it once, outside any namespace.
#define GSYN_PLUGIN(add_types) \
  extern "C" __attribute__((visibility("default"))) const gsyn::plugin::Entry gsyn_plugin { add_types }
