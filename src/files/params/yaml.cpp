#include "files/params/yaml.hpp"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "core/text.hpp"
#include "files/formats/file.hpp"
#include "files/params/yaml_brackets.hpp"

namespace gsyn {
namespace {

using Kind = Value::Kind;

constexpr std::string_view merge_key = "<<";

[[noreturn]] void refuse_nesting(const SourceLocation& where) {
  throw InputError(where, fmt::format("the nesting is deeper than the limit of {} levels", yaml_limits::nesting));
}

[[noreturn]] void refuse_size(const SourceLocation& where) {
  throw InputError(where, fmt::format("with its aliases expanded, the file passes the limit of {} values or {} MiB",
                                      yaml_limits::expanded_values, yaml_limits::expanded_bytes >> 20));
}

// A value, with what a copy of it costs.
struct Measured {
  Value value;
  Index values = 1;
  Index bytes = 0;
  Index height = 0;
};

// Each merged mapping gives the keys that no earlier one gave and that the mapping does not have itself.
void apply_merge(Value& map, std::map<std::string, SourceLocation>& keys) {
  std::vector<Entry> merged;
  const auto take_from = [&](Value& source) {
    if (!source.is(Kind::map)) {
      throw InputError(source.location,
                       fmt::format("'<<': found {}, expected a mapping to merge", source.description()));
    }
    for (Entry& entry : source.entries) {
      if (keys.emplace(entry.key, entry.location).second) merged.push_back(std::move(entry));
    }
  };
  for (Entry& entry : map.entries) {
    if (entry.key != merge_key) {
      merged.push_back(std::move(entry));
    } else if (entry.value.is(Kind::list)) {
      for (Value& source : entry.value.items) take_from(source);
    } else {
      take_from(entry.value);
    }
  }
  map.entries = std::move(merged);
}

// yaml-cpp's own tree hides repeated keys and lets aliases form cycles, so this one is built from the events.
class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(SourceLocation source, std::shared_ptr<const std::string> document)
      : source_(std::move(source)), document_(std::move(document)) {
    root_.location = location({});
  }

  SourceLocation location(const YAML::Mark& mark) const {
    return document_ ? source_.at(std::max(mark.line, 0) + 1, std::max(mark.column, 0) + 1) : source_;
  }
  Value take_root() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a stray comma yaml-cpp yields empty documents for ever.
    if (mark.pos == document_start_) throw InputError(location(mark), "not valid YAML: found a stray character");
    document_start_ = mark.pos;
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add_new({Value{Kind::nothing, location(mark)}}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    check_tag(mark, tag);
    Value scalar = Value::scalar(text, location(mark));
    scalar.document = document_;
    add_new({std::move(scalar), 1, std::ssize(text)}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw InputError(location(mark), "this alias is inside the value that it names");
    charge(found->second, location(mark));
    add(found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Kind::list, mark, tag, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Kind::map, mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Measured node;
    YAML::anchor_t anchor = YAML::NullAnchor;
    bool awaits_value = false;
    std::map<std::string, SourceLocation> keys{};
  };

  // The standard tags change nothing here. Any other asks for something that gsyn would not do.
  void check_tag(const YAML::Mark& mark, const std::string& tag) const {
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,2002:")) {
      throw InputError(location(mark), fmt::format("found the tag {}; params take no tags", quote(tag)));
    }
  }

  void charge(const Measured& node, const SourceLocation& where) {
    values_ += node.values;
    bytes_ += node.bytes;
    if (std::ssize(open_) + node.height > yaml_limits::nesting) refuse_nesting(where);
    if (values_ > yaml_limits::expanded_values || bytes_ > yaml_limits::expanded_bytes) refuse_size(where);
  }

  void open(Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    check_tag(mark, tag);
    Measured node{Value{kind, location(mark)}, 1, 0, 1};
    charge(node, node.value.location);
    open_.push_back({std::move(node), anchor});
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    if (done.keys.contains(std::string(merge_key))) apply_merge(done.node.value, done.keys);
    add_anchored(std::move(done.node), done.anchor);
  }

  void add_new(Measured node, YAML::anchor_t anchor) {
    charge(node, node.value.location);
    add_anchored(std::move(node), anchor);
  }

  void add_anchored(Measured node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      charge(node, node.value.location);
      anchors_[anchor] = node;
      node.value.anchored = true;
    }
    add(std::move(node));
  }

  void add(Measured node) {
    if (open_.empty()) return add_document(std::move(node.value));
    Open& parent = open_.back();
    parent.node.values += node.values;
    parent.node.bytes += node.bytes;
    parent.node.height = std::max(parent.node.height, node.height + 1);
    if (parent.node.value.is(Kind::list)) return parent.node.value.items.push_back(std::move(node.value));
    if (parent.awaits_value) {
      Entry& entry = parent.node.value.entries.back();
      // An empty value's mark is that of the next token, which may be lines away.
      if (node.value.is(Kind::nothing)) node.value.location = entry.location;
      entry.value = std::move(node.value);
    } else {
      add_key(parent, node.value);
    }
    parent.awaits_value = !parent.awaits_value;
  }

  static void add_key(Open& parent, const Value& key) {
    if (!key.is(Kind::scalar))
      throw InputError(key.location, fmt::format("found {}, expected a key", key.description()));
    const auto [first, is_new] = parent.keys.emplace(key.text, key.location);
    if (!is_new) {
      const std::string earlier = first->second.line > 0 ? fmt::format(" (first on line {})", first->second.line) : "";
      throw InputError(key.location,
                       fmt::format("the key {} is repeated{}; expected each key once", quote(key.text), earlier));
    }
    parent.node.value.entries.push_back({key.text, key.location, {}});
  }

  void add_document(Value document) {
    if (document.is(Kind::nothing)) return;
    if (!root_.is(Kind::nothing)) throw InputError(document.location, "found a second YAML document; expected one");
    root_ = std::move(document);
  }

  SourceLocation source_;
  std::shared_ptr<const std::string> document_;  // null where lines would mean nothing
  Value root_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Measured> anchors_;
  int document_start_ = -1;
  Index values_ = 0;
  Index bytes_ = 0;
};

// yaml-cpp's reasons are terse, so the message adds the line, and names any character that looks like a space.
std::string syntax_hint(const std::string& text, const YAML::Exception& error) {
  std::istringstream lines(text);
  std::string line;
  for (int number = 0; number <= error.mark.line; ++number) std::getline(lines, line);
  if (line.find('\t') < line.find_first_not_of(" \t"))
    return "; this line is indented with a tab, and YAML needs spaces";
  if (text.find("\u00a0") != std::string::npos)
    return "; the file has a no-break space, which YAML does not take for a space";
  if (line.ends_with('\r')) line.pop_back();
  return line.empty() ? "" : ", in the line " + quote(line);
}

// YAML counts a lone CR as a line end, but yaml-cpp lets a comment run on past it. UTF-16 text, which has NUL bytes, is
// left as it is.
std::string without_lone_returns(std::string text) {
  if (text.find('\0') != std::string::npos) return text;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
  }
  return text;
}

void emit(YAML::Emitter& out, const Value& value, int depth) {
  if (value.is(Kind::scalar)) {
    // Equations stay readable. A literal block would lose other ends than one line break, and a leading space.
    const std::string& text = value.text;
    const bool has_lines =
        depth == 3 && text.ends_with('\n') && !text.ends_with("\n\n") && text.front() > ' ' &&
        std::ranges::all_of(text, [](char byte) { return byte == '\n' || (byte >= ' ' && byte < 0x7F); });
    if (has_lines) out << YAML::Literal;
    out << (has_lines ? text.substr(0, text.size() - 1) : text);
  } else if (value.is(Kind::list)) {
    out << YAML::Flow << YAML::BeginSeq;
    for (const Value& item : value.items) emit(out, item, depth + 1);
    out << YAML::EndSeq;
  } else if (value.is(Kind::map)) {
    out << (depth > 2 || value.entries.empty() ? YAML::Flow : YAML::Block) << YAML::BeginMap;
    for (const Entry& entry : value.entries) {
      out << YAML::Key << entry.key << YAML::Value;
      emit(out, entry.value, depth + 1);
    }
    out << YAML::EndMap;
  } else {
    out << YAML::Null;
  }
}

}  // namespace

Value parse_yaml(const std::string& text, const SourceLocation& source, bool has_lines) {
  TreeBuilder builder(source, has_lines ? std::make_shared<const std::string>(text) : nullptr);
  if (const auto excess = find_bracket_excess(text, yaml_limits::nesting, yaml_limits::expanded_values)) {
    YAML::Mark mark;
    mark.line = excess->line;
    mark.column = excess->column;
    if (excess->kind == BracketExcess::Kind::too_deep) refuse_nesting(builder.location(mark));
    if (excess->kind == BracketExcess::Kind::too_many) refuse_size(builder.location(mark));
    throw InputError(builder.location(mark), "not valid YAML: a bracket is still open at the end");
  }
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    const std::string reason = quote(error.msg);
    throw InputError(builder.location(error.mark),
                     "not valid YAML: " + reason.substr(1, reason.size() - 2) + syntax_hint(text, error));
  }
  return builder.take_root();
}

Value parse_params(const std::string& text, const SourceLocation& source, bool has_lines) {
  if (std::ssize(text) > yaml_limits::file_bytes) {
    throw InputError(
        source, fmt::format("the file is larger than the limit of {} MiB for params", yaml_limits::file_bytes >> 20));
  }
  return parse_yaml(without_lone_returns(text), source, has_lines);
}

Value read_yaml_file(const std::filesystem::path& path) {
  return parse_params(read_text(path, yaml_limits::file_bytes + 1), SourceLocation::named(path.string()));
}

std::string format_yaml(const Value& value) {
  YAML::Emitter out;
  emit(out, value, 0);
  return std::string(out.c_str()) + '\n';
}

}  // namespace gsyn
