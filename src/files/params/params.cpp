#include "files/params/params.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "files/params/paths.hpp"

namespace gsyn {
namespace {

// Other YAML readers take 010 for eight and 1e-3 for text, so the resolved params spell numbers plainly.
void normalise(const Key& key, Value& value) {
  if (key.kind == Key::Kind::integer) value.text = std::to_string(*value.integer());
  if (key.kind == Key::Kind::boolean) value.text = *value.boolean() ? "true" : "false";
  if (key.kind == Key::Kind::number && value.number()) {
    value.text = fmt::format("{}", *value.number());
    const std::size_t exponent = value.text.find('e');
    if (exponent != std::string::npos && value.text.find('.') == std::string::npos) value.text.insert(exponent, ".0");
  }
}

}  // namespace

std::string unknown_key_message(const Entry& entry, const std::vector<std::string>& names) {
  const std::string start = "unknown key " + quote(entry.key) + "; ";
  if (entry.value.is(Value::Kind::nothing)) {
    if (entry.key.find(':') != std::string::npos) return start + "a colon needs a space after it";
    if (Value::scalar(entry.key).number()) return start + "a decimal needs a point, and a list needs [brackets]";
  }
  return start + expected_one_of(entry.key, names);
}

Params::Params(const Value& map, Keys keys, std::string subject, SourceLocation location, ParamsScope& scope)
    : keys_(std::move(keys)), subject_(std::move(subject)), location_(std::move(location)), scope_(&scope) {
  if (!map.is(Value::Kind::map) && !map.is(Value::Kind::nothing)) {
    throw InputError(map.location,
                     fmt::format("{}: found {}, expected a mapping of keys", subject_, map.description()));
  }
  for (const Entry& entry : map.entries) {
    if (find_key(entry.key) == nullptr) {
      throw InputError(entry.location, subject_ + ": " + unknown_key_message(entry, names_of(keys_)));
    }
    given_.insert(entry.key);
  }
  values_ = Value::map(location_);
  for (const Key& key : keys_) {
    if (const Entry* written = map.entry(key.name)) {
      if (!key.accepts(written->value)) reject(key.name, written->value);
      normalise(key, values_.set(key.name, written->value));
    } else if (key.has_fallback) {
      values_.set(key.name, Value::scalar(key.default_text, location_));
    } else if (key.required()) {
      throw InputError(location_,
                       fmt::format("{}: the key '{}' is missing; expected {}", subject_, key.name, key.expectation));
    }
  }
}

const Key* Params::find_key(std::string_view name) const {
  const auto found = std::find_if(keys_.begin(), keys_.end(), [name](const Key& key) { return key.name == name; });
  return found == keys_.end() ? nullptr : &*found;
}

const Value& Params::value(std::string_view key) const {
  const Entry* found = values_.entry(key);
  if (found == nullptr) throw std::logic_error(fmt::format("{} reads the absent key '{}'", subject_, key));
  return found->value;
}

std::filesystem::path Params::file(const std::string& key) {
  if (text(key).empty() || text(key).find('\0') != std::string::npos) reject(key, value(key));
  std::filesystem::path path = path_of(value(key), scope_->folder);
  scope_->files.push_back(path);
  resolve(key, Value::scalar(std::filesystem::absolute(path).string()));
  if (std::error_code unreadable;
      !scope_->data.contains(text(key)) && std::filesystem::is_regular_file(path, unreadable))
    scope_->data.emplace(text(key), std::make_shared<const DataFiles>(std::vector{path}));
  return path;
}

void Params::stream(std::string_view key) const {
  // The files of a folder or a list are checked one by one, as they are read.
  if (scope_->data.count(text(key)) == 1 && std::filesystem::is_regular_file(text(key)))
    scope_->streamed.push_back(scope_->data.find(text(key))->second);
}

std::shared_ptr<const DataFiles> Params::add_files(std::string_view key,
                                                   std::vector<std::filesystem::path> paths) const {
  const bool is_folder = std::filesystem::is_directory(text(key));
  return scope_->data
      .emplace(text(key), std::make_shared<const DataFiles>(std::move(paths), is_folder ? text(key) : ""))
      ->second;
}

std::size_t Params::lookup(std::string_view key, const std::string& what, const Names& names) const {
  const std::optional<std::size_t> found = names.find(text(key));
  if (!found) {
    fail(key, fmt::format("there is no {} {}; {}", what, quote(text(key)), expected_one_of(text(key), names.all())));
  }
  return *found;
}

Index Params::integer_in(std::string_view key, const Value& part, Index least, Index most) const {
  const Key range = Key::integer("", "", least, most);
  if (range.accepts(part)) return *part.integer();
  if (!part.number()) reject(key, part);
  throw InputError(part.location,
                   fmt::format("{}: {}: found {}, expected {}", subject_, key, part.description(), range.expectation));
}

Params Params::item(const std::string& key, std::size_t i) const {
  Value map = Value::map(location_);
  map.set(key, value(key).items.at(i));
  return {map, {*find_key(key)}, subject_, location_, *scope_};
}

void Params::resolve(const std::string& key, Value value) {
  value.location = location(key);
  values_.set(key, std::move(value));
  std::sort(values_.entries.begin(), values_.entries.end(),
            [this](const Entry& a, const Entry& b) { return find_key(a.key) < find_key(b.key); });
}

void Params::fail(std::string_view key, const std::string& message) const {
  throw InputError(location(key), fmt::format("{}: {}: {}", subject_, key, message));
}

void Params::reject(std::string_view key, const Value& part) const {
  const Key& rule = *find_key(key);
  std::string expected = "expected " + rule.expectation;
  if (rule.kind == Key::Kind::number && part.number() && *part.number() > 0 && rule.most_number > 1)
    expected += " within float32's range";
  expected += suggestion(part.text, rule.choices);
  throw InputError(part.location, fmt::format("{}: {}: found {}, {}", subject_, key, part.description(), expected));
}

void Params::warn(std::string_view key, const std::string& message) const {
  if (warned_.insert(message).second) scope_->warnings.push_back(location(key).prefix(subject_ + ": " + message));
}

void Params::check_later(std::string_view key, std::function<void()> check) const {
  scope_->data_checks.emplace_back([where = location(key), about = subject_ + ": " + std::string(key),
                                    check = std::move(check)] { with_location(where, about, check); });
}

}  // namespace gsyn
