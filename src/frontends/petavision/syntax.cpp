#include "frontends/petavision/syntax.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/text.hpp"
#include "files/formats/file.hpp"
#include "frontends/petavision/tokens.hpp"

namespace gsyn::pv {
namespace {

std::string_view kind_of_datum(const Datum& datum) {
  if (datum.kind == Datum::Kind::text) return "a string";
  return datum.kind == Datum::Kind::array ? "an array" : "a number";
}

class GrammarReader {
 public:
  GrammarReader(std::string_view text, const SourceLocation& source) : tokens_(text, source), source_(source) {}

  ParamsFile read() {
    while (tokens_.next().kind != Token::Kind::end) statement();
    if (file_.groups.empty()) throw InputError(source_.at(1, 1), "found no group, expected a HyPerCol first");
    for (const SweptKey& sweep : file_.sweeps) check_sweep(sweep);
    return std::move(file_);
  }

 private:
  [[noreturn]] void unexpected(std::string_view expected) const {
    const Token& found = tokens_.next();
    throw InputError(found.location, fmt::format("found {}, expected {}", found.description(), expected));
  }

  bool take(std::string_view symbol) {
    if (!tokens_.next().is(symbol)) return false;
    tokens_.take();
    return true;
  }

  void expect(std::string_view symbol, std::string_view why) {
    if (!take(symbol)) unexpected(fmt::format("'{}' {}", symbol, why));
  }

  // What follows a missing semicolon is often lines away, so the error points to where it belongs.
  void expect_semicolon(std::string_view after) {
    if (take(";")) return;
    throw InputError(tokens_.end_of_last(),
                     fmt::format("found {}, expected ';' after {}", tokens_.next().description(), after));
  }

  Token word(std::string_view expected) {
    if (tokens_.next().kind != Token::Kind::word) unexpected(expected);
    return tokens_.take();
  }

  Token name() {
    if (tokens_.next().kind != Token::Kind::text) unexpected("the name of a group in double quotes");
    Token found = tokens_.take();
    if (found.text.empty() || found.text[0] == '_' || !std::ranges::all_of(found.text, is_word_letter)) {
      throw InputError(found.location, fmt::format("found the name {}, expected a letter or a digit, and then letters, "
                                                   "digits and underscores",
                                                   quote(found.text)));
    }
    return found;
  }

  double number(std::string_view expected) {
    if (tokens_.next().kind != Token::Kind::number) unexpected(expected);
    return tokens_.take().number;
  }

  Datum scalar(std::string_view expected) {
    Datum datum{.kind = Datum::Kind::text, .location = tokens_.next().location};
    if (tokens_.next().kind == Token::Kind::text) {
      datum.text = tokens_.take().text;
    } else if (!take("NULL")) {
      const std::string hint = tokens_.next().kind == Token::Kind::word
                                   ? suggestion(tokens_.next().text, {"true", "false", "infinity", "NULL"})
                                   : "";
      datum.kind = Datum::Kind::number;
      datum.numbers = {number(std::string(expected) + hint)};
    }
    return datum;
  }

  Datum value() {
    Datum array{.kind = Datum::Kind::array, .location = tokens_.next().location};
    if (!take("[")) return scalar("a number, a string in double quotes or an array");
    do {
      array.numbers.push_back(number("a number in the array"));
    } while (take(","));
    if (!take("]")) unexpected("',' or ']' in the array");
    return array;
  }

  void statement() {
    const Token first = word("a type such as HyPerCol");
    if (take("=")) {
      switch_statement(first);
    } else if (first.text == "ParameterSweep") {
      sweep(first);
    } else {
      group(first);
    }
  }

  void switch_statement(const Token& key) {
    const double setting = number(fmt::format("a number or, if {} is a type, a name before the '='", quote(key.text)));
    expect_semicolon("the value of " + quote(key.text));
    if (key.text == "disable") {
      if (setting != 0) skip_disabled();
    } else if (key.text != "debugParsing" && warned_.insert(key.text).second) {
      file_.warnings.push_back(
          key.location.prefix(fmt::format("{} is outside every group, and has no effect{}", quote(key.text),
                                          suggestion(key.text, {"disable", "debugParsing"}))));
    }
  }

  void skip_disabled() {
    while (tokens_.next().kind != Token::Kind::end) {
      const Token key = tokens_.take();
      if (key.kind != Token::Kind::word || key.text != "disable" || !take("=")) continue;
      const double setting = number("true or false");
      expect_semicolon("the value of 'disable'");
      if (setting == 0) return;
    }
  }

  void group(const Token& type) {
    const Token named = name();
    Group group{std::string(type.text), std::string(named.text), type.location};
    check_new_group(group);
    expect("=", "after the name");
    expect("{", "to open the group");
    if (take("#include")) include(group);
    while (!take("}")) setting(group);
    expect_semicolon("the '}' of " + quote(group.name));
    positions_.emplace(group.name, file_.groups.size());
    file_.groups.push_back(std::move(group));
  }

  void check_new_group(const Group& group) const {
    if (file_.groups.empty() && group.type != "HyPerCol")
      throw InputError(group.location,
                       fmt::format("found {} as the first group, expected HyPerCol", quote(group.type)));
    if (!file_.groups.empty() && group.type == "HyPerCol") {
      throw InputError(group.location, fmt::format("found a second HyPerCol, expected only the one on line {}",
                                                   file_.groups[0].location.line));
    }
    if (const auto other = positions_.find(group.name); other != positions_.end()) {
      throw InputError(group.location, fmt::format("the name {} is already used on line {}", quote(group.name),
                                                   file_.groups[other->second].location.line));
    }
  }

  void include(Group& group) {
    const Token named = name();
    expect_semicolon("the #include");
    const auto position = positions_.find(named.text);
    if (position == positions_.end()) {
      throw InputError(named.location, fmt::format("#include copies an earlier group, and there is none named {}{}",
                                                   quote(named.text), similar_group(named.text)));
    }
    const Group& original = file_.groups[position->second];
    if (original.type != group.type) {
      file_.warnings.push_back(
          named.location.prefix(fmt::format("{} has type {}, and includes a group of type {}", quote(group.name),
                                            quote(group.type), quote(original.type))));
    }
    for (const Setting& setting : original.settings) count(setting, named.location);
    group.settings = original.settings;
  }

  void setting(Group& group) {
    if (tokens_.next().is("#include"))
      throw InputError(tokens_.next().location, "#include must come first in its group");
    const bool replaces = take("@");
    const Token key = word(replaces ? "a key after the '@'" : "a key, or the '}' that closes " + quote(group.name));
    if (tokens_.next().kind == Token::Kind::text)
      unexpected(fmt::format("'=' after {}, or a '}};' before it to close {}", quote(key.text), quote(group.name)));
    expect("=", "after " + quote(key.text));
    Setting setting{std::string(key.text), key.location, value()};
    expect_semicolon("the value of " + quote(key.text));
    if (replaces) {
      check_replacement(group, setting);
    } else if (const Setting* earlier = group.find(setting.key)) {
      throw InputError(key.location,
                       fmt::format("{} is already set on line {}; write @ before it to replace that value",
                                   quote(key.text), earlier->location.line));
    }
    count(setting, key.location);
    group.set(std::move(setting));
    if (std::ssize(group.settings) > params_limits::group_settings) {
      throw InputError(key.location,
                       fmt::format("{} has more than {} settings", quote(group.name), params_limits::group_settings));
    }
  }

  static void check_replacement(const Group& group, const Setting& setting) {
    const Setting* earlier = group.find(setting.key);
    if (earlier == nullptr) {
      std::vector<std::string> keys;
      for (const Setting& other : group.settings) {
        if (other.key.size() <= longest_suggested) keys.push_back(other.key);
      }
      const std::string hint = suggestion(setting.key, keys);
      throw InputError(setting.location,
                       fmt::format("@ replaces a setting, and {} has no {}{}", quote(group.name), quote(setting.key),
                                   hint.empty() ? "; leave out the @ to add it" : hint));
    }
    if (earlier->value.kind != setting.value.kind) {
      throw InputError(
          setting.value.location,
          fmt::format("found {}, expected {} like the {} that it replaces, on line {}", kind_of_datum(setting.value),
                      kind_of_datum(earlier->value), quote(setting.key), earlier->location.line));
    }
  }

  void count(const Setting& setting, const SourceLocation& location) {
    const Datum& datum = setting.value;
    bytes_ += std::ssize(setting.key) + std::ssize(datum.numbers) * Index{sizeof(double)} +
              (datum.text ? std::ssize(*datum.text) : 0);
    if (++settings_ > params_limits::expanded_settings || bytes_ > params_limits::expanded_bytes) {
      throw InputError(location, fmt::format("with what #include copies, the file has more than {} settings or {} MiB",
                                             params_limits::expanded_settings, params_limits::expanded_bytes >> 20));
    }
  }

  void sweep(const Token& keyword) {
    SweptKey swept{.group = std::string(name().text), .location = keyword.location};
    expect(":", "between the group and the key");
    swept.key = word("the key to sweep").text;
    expect("=", "after " + quote(swept.key));
    expect("{", "to open the sweep");
    while (!take("}")) {
      const Datum& added = swept.values.emplace_back(scalar("a number, a string in double quotes or '}'"));
      expect_semicolon("each value of a sweep");
      if (added.kind != swept.values[0].kind) {
        throw InputError(added.location, fmt::format("found {}, expected {} like the sweep's first value",
                                                     kind_of_datum(added), kind_of_datum(swept.values[0])));
      }
    }
    expect_semicolon("the '}' of the sweep");
    if (std::ssize(file_.sweeps) == params_limits::sweeps)
      throw InputError(swept.location, fmt::format("the file has more than {} sweeps", params_limits::sweeps));
    file_.sweeps.push_back(std::move(swept));
  }

  void check_sweep(const SweptKey& sweep) const {
    const SweptKey& first = file_.sweeps[0];
    if (!positions_.contains(sweep.group)) {
      throw InputError(sweep.location,
                       fmt::format("there is no group {} to sweep{}", quote(sweep.group), similar_group(sweep.group)));
    }
    if (sweep.values.empty()) throw InputError(sweep.location, "found a sweep with no values, expected at least one");
    if (sweep.values.size() != first.values.size()) {
      throw InputError(sweep.location, fmt::format("found a sweep of {} values, expected {} as on line {}, since all "
                                                   "sweeps advance together",
                                                   sweep.values.size(), first.values.size(), first.location.line));
    }
    for (const SweptKey* other = &first; other != &sweep; ++other) {
      if (other->group == sweep.group && other->key == sweep.key) {
        throw InputError(sweep.location, fmt::format("{} of {} is already swept on line {}", quote(sweep.key),
                                                     quote(sweep.group), other->location.line));
      }
    }
  }

  std::string similar_group(std::string_view missing) const {
    constexpr std::size_t most_compared = 1000;
    std::vector<std::string> names;
    for (const Group& group : file_.groups) {
      if (names.size() < most_compared && group.name.size() <= longest_suggested) names.push_back(group.name);
    }
    return suggestion(missing, names);
  }

  static constexpr std::size_t longest_suggested = 100;

  Tokens tokens_;
  SourceLocation source_;
  ParamsFile file_;
  std::map<std::string, std::size_t, std::less<>> positions_;  // of the groups, by name
  std::set<std::string_view> warned_;
  Index settings_ = 0;
  Index bytes_ = 0;
};

}  // namespace

const Setting* Group::find(std::string_view key) const {
  const auto found = std::ranges::find(settings, key, &Setting::key);
  return found == settings.end() ? nullptr : &*found;
}

void Group::set(Setting setting) {
  const auto found = std::ranges::find(settings, setting.key, &Setting::key);
  (found == settings.end() ? settings.emplace_back() : *found) = std::move(setting);
}

ParamsFile parse_params_file(const std::string& text, const SourceLocation& source) {
  if (std::ssize(text) > params_limits::file_bytes)
    throw InputError(source, fmt::format("the file is larger than {} MiB", params_limits::file_bytes >> 20));
  return GrammarReader(text, source).read();
}

ParamsFile read_params_file(const std::filesystem::path& path) {
  return parse_params_file(read_text(path, params_limits::file_bytes + 1), SourceLocation::named(path.string()));
}

}  // namespace gsyn::pv
