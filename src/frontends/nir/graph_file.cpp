#include "frontends/nir/graph_file.hpp"

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/hdf5_file.hpp"

namespace gsyn::nir {
namespace {

using Stored = Hdf5File::Kind;

constexpr int deepest_nesting = 64;
constexpr std::size_t most_parts = 20'000;
constexpr std::string_view hint_prefix = "gsyn_";
// The release whose layout is written.
constexpr const char* written_version = "1.0.7";

// By Array::Type.
constexpr std::array stored_types{Hdf5File::Type::float32, Hdf5File::Type::float64, Hdf5File::Type::int64};

Array read_array(const Hdf5File& group, const std::string& name) {
  auto [shape, values, type] = group.numbers(name);
  return {std::move(shape), std::move(values),
          static_cast<Array::Type>(std::ranges::find(stored_types, type) - stored_types.begin())};
}

Hints read_hints(const Hdf5File& group) {
  Hints hints;
  if (group.kind_of("metadata") != Stored::group) return hints;
  const Hdf5File metadata = group.group("metadata");
  for (const std::string& name : metadata.names()) {
    if (name.starts_with(hint_prefix)) hints[name.substr(hint_prefix.size())] = metadata.text(name);
  }
  return hints;
}

void write_hints(Hdf5File& group, const Hints& hints) {
  if (hints.empty()) return;
  Hdf5File metadata = group.add_group("metadata");
  for (const auto& [name, text] : hints) metadata.add_texts(std::string(hint_prefix) + name, {text});
}

// What the edges of the graph around it can name of a node or a graph.
struct Part {
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> outputs;
  std::map<std::string, Part> parts{};

  // Names may hold dots, so the whole one comes first.
  const Part* find(const std::string& name) const {
    if (const auto whole = parts.find(name); whole != parts.end()) return &whole->second;
    for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
      const auto outer = parts.find(name.substr(0, dot));
      if (const Part* inner = outer == parts.end() ? nullptr : outer->second.find(name.substr(dot + 1))) return inner;
    }
    return nullptr;
  }
};

class GraphReader {
 public:
  Graph read(const Hdf5File& root) {
    if (root.kind_of("node") != Stored::group)
      throw InputError("this HDF5 file has no group 'node'; expected what nir.write saves");
    const Hdf5File top = root.group("node");
    if (const std::string type = top.text("type"); type != "NIRGraph")
      throw InputError(fmt::format("found a lone {}, expected a NIRGraph with an Input and an Output", quote(type)));
    graph_.hints = read_hints(top);
    read_nested(top, "", 0);
    return std::move(graph_);
  }

 private:
  void count_part() {
    if (++parts_ > most_parts) throw InputError(fmt::format("it has more than {} nodes and edges", most_parts));
  }

  Part read_nested(const Hdf5File& group, const std::string& prefix, int depth) {
    if (depth > deepest_nesting) throw InputError(fmt::format("its graphs nest more than {} deep", deepest_nesting));
    Part own;
    const Hdf5File nodes = group.group("nodes");
    for (const std::string& name : nodes.names()) {
      count_part();
      const Hdf5File stored = nodes.group(name);
      const std::string type = stored.text("type");
      if (type == "NIRGraph") {
        own.parts[name] = read_nested(stored, prefix + name + ".", depth + 1);
        continue;
      }
      const std::size_t node = graph_.nodes.size();
      own.parts[name] = {{node}, {node}};
      const bool is_end = type == "Input" || type == "Output";
      if (is_end) (type == "Input" ? own.inputs : own.outputs).push_back(node);
      graph_.nodes.push_back(read_node(stored, {prefix + name, is_end && depth > 0 ? Node::port : type}));
    }
    read_edges(group, own, prefix);
    return own;
  }

  static Node read_node(const Hdf5File& stored, Node node) {
    for (const std::string& field : stored.names()) {
      const Stored kind = stored.kind_of(field);
      if (kind == Stored::numbers) node.fields[field] = read_array(stored, field);
      if (kind == Stored::texts && field == "padding") node.padding = stored.text(field);
      if (kind == Stored::other || (kind == Stored::texts && field != "padding" && field != "type"))
        throw InputError(fmt::format("{}: expected numbers within the file for {}", node.subject(), quote(field)));
    }
    node.hints = read_hints(stored);
    return node;
  }

  void read_edges(const Hdf5File& group, const Part& own, const std::string& prefix) {
    if (group.kind_of("edges") == Stored::numbers && group.numbers("edges").values.empty()) return;
    const std::vector<std::string> ends = group.texts("edges");
    if (ends.size() % 2 != 0) throw InputError("expected a source and a target in each of " + quote(prefix + "edges"));
    for (std::size_t i = 0; i < ends.size(); i += 2) {
      count_part();
      const auto end = [&](const std::string& name, bool is_source) {
        const std::string edge =
            fmt::format("the edge {} → {}{}", quote(ends[i]), quote(ends[i + 1]),
                        prefix.empty() ? "" : " of the graph " + quote(prefix.substr(0, prefix.size() - 1)));
        const Part* part = own.find(name);
        if (part == nullptr) {
          std::vector<std::string> names;
          names.reserve(own.parts.size());
          for (const auto& [known, ignored] : own.parts) names.push_back(known);
          throw InputError(fmt::format("{}: there is no node {}{}", edge, quote(name), suggestion(name, names)));
        }
        const std::vector<std::size_t>& ports = is_source ? part->outputs : part->inputs;
        if (ports.size() != 1)
          throw InputError(fmt::format("{}: the graph {} has {} {}s; expected one, or an edge that names its port",
                                       edge, quote(name), ports.size(), is_source ? "Output" : "Input"));
        return ports[0];
      };
      graph_.edges.push_back({end(ends[i], true), end(ends[i + 1], false)});
    }
  }

  Graph graph_;
  std::size_t parts_ = 0;
};

void write_into(Hdf5File& root, const Graph& graph) {
  root.add_texts("version", {written_version});
  Hdf5File top = root.add_group("node");
  top.add_texts("type", {"NIRGraph"});
  write_hints(top, graph.hints);
  Hdf5File nodes = top.add_group("nodes");
  for (const Node& node : graph.nodes) {
    Hdf5File stored = nodes.add_group(node.name);
    stored.add_texts("type", {node.type});
    for (const auto& [field, array] : node.fields)
      stored.add_numbers(field, array.shape, array.values, stored_types.at(static_cast<std::size_t>(array.type)));
    if (!node.padding.empty()) stored.add_texts("padding", {node.padding});
    write_hints(stored, node.hints);
  }
  std::vector<std::string> ends;
  for (const Edge& edge : graph.edges)
    ends.insert(ends.end(), {graph.nodes[edge.from].name, graph.nodes[edge.to].name});
  top.add_texts("edges", ends, {std::ssize(graph.edges), 2});
}

}  // namespace

Graph read_graph(const std::filesystem::path& path) {
  return GraphReader().read(Hdf5File(path, Hdf5File::Mode::read, Hdf5File::Content::graph));
}

void write_graph(const Graph& graph, const std::filesystem::path& path) {
  Hdf5File root(path, Hdf5File::Mode::create, Hdf5File::Content::graph);
  try {
    write_into(root, graph);
    root.close();
  } catch (...) {
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
    throw;
  }
}

}  // namespace gsyn::nir
