#include "frontends/petavision/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/text.hpp"
#include "frontends/petavision/vocabulary.hpp"

namespace gsyn::pv {
namespace {

std::string folded(std::string text) {
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '_'; });
  std::ranges::transform(text, text.begin(),
                         [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  return text;
}

std::string first_few(const std::set<std::string>& names) {
  constexpr Index most = 100;
  const Index more = std::max<Index>(std::ssize(names) - most, 0);
  return fmt::format("{}{}", fmt::join(names.begin(), std::prev(names.end(), more), ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

bool is_set(const Setting& setting) {
  return !setting.value.text.value_or("").empty() ||
         std::ranges::any_of(setting.value.numbers, [](double number) { return number != 0; });
}

// A former key changes nothing at its neutral value, or where its successor says the same.
bool takes_effect(const FormerKey& former, const Setting& setting, const Group& group) {
  const Datum& value = setting.value;
  const auto is_neutral = [neutral = former.neutral](double number) {
    return neutral && (number == *neutral || (is_infinite(number) && is_infinite(*neutral) && number * *neutral > 0));
  };
  if (std::ranges::all_of(value.numbers, is_neutral) && value.text.value_or("").empty()) return false;
  const Setting* successor = group.find(former.successor);
  return successor == nullptr || successor->value.numbers != value.numbers || successor->value.text != value.text;
}

}  // namespace

void Findings::require_none() const {
  std::string all;
  for (const auto& [line, text] : errors) all += (all.empty() ? "" : "\n") + text;
  if (!all.empty()) throw InputError::placed_already(all);
}

std::vector<std::string> Findings::notes(const SourceLocation& file) const {
  std::vector<std::string> all;
  all.reserve(warnings.size() + 2);
  for (const auto& [line, text] : warnings) all.push_back(text);
  if (!harmless_keys.empty())
    all.push_back(file.prefix("these keys do not affect the result, and are left aside: " + first_few(harmless_keys)));
  if (!idle_keys.empty())
    all.push_back(file.prefix("these keys do not apply where they stand, as in PetaVision: " + first_few(idle_keys)));
  return all;
}

const Setting* Settings::find(std::string_view key) const {
  asked_.emplace(key);
  return group_->find(key);
}

const SourceLocation& Settings::location(std::string_view key) const {
  const Setting* setting = group_->find(key);
  return setting != nullptr ? setting->location : group_->location;
}

const Datum* Settings::given(std::string_view key, bool required, Datum::Kind kind) const {
  const Setting* setting = find(key);
  if (setting == nullptr && required) {
    std::vector<std::string> present;
    for (const Setting& other : group_->settings) {
      if (!is_known_key(other.key)) present.push_back(other.key);
    }
    const std::string* near = nearest_name(key, present);
    fail(key, "this key is missing" + (near != nullptr ? "; is " + quote(*near) + " meant to be it?" : ""));
  }
  if (setting == nullptr) return nullptr;
  const Datum& value = setting->value;
  const bool is_text = value.kind == Datum::Kind::text;
  if (is_text != (kind == Datum::Kind::text))
    fail(key, is_text ? "found a string, expected a number" : "found a number, expected a string in quotes");
  if (kind == Datum::Kind::number && value.numbers.size() != 1) fail(key, "found an array, expected one number");
  return &value;
}

double Settings::number(std::string_view key, std::optional<double> fallback) const {
  constexpr double largest = std::numeric_limits<float>::max();
  const Datum* value = given(key, !fallback, Datum::Kind::number);
  return value != nullptr ? std::clamp(value->numbers[0], -largest, largest) : *fallback;
}

double Settings::positive(std::string_view key, double fallback) const {
  const double found = number(key, fallback);
  if (found <= 0) refuse(key, fmt::format("found {:g}, expected a number above 0", found));
  return found;
}

double Settings::fraction(std::string_view key, double fallback) const {
  const double found = number(key, fallback);
  if (found < 0 || found >= 1) refuse(key, fmt::format("found {:g}, expected a number of 0 or more, below 1", found));
  return found;
}

Index Settings::whole(std::string_view key, std::optional<Index> fallback, Index least, Index most) const {
  if (fallback && !has(key)) return *fallback;
  const double rounded = std::nearbyint(number(key));
  if (rounded < static_cast<double>(least) || rounded > static_cast<double>(most))
    fail(key, fmt::format("found {:g}, expected a whole number from {} to {}", rounded, least, most));
  return static_cast<Index>(rounded);
}

std::vector<double> Settings::numbers(std::string_view key) const {
  const Datum* value = given(key, false, Datum::Kind::array);
  return value != nullptr ? value->numbers : std::vector<double>{};
}

std::string Settings::text(std::string_view key, const std::optional<std::string>& fallback) const {
  const Datum* value = given(key, !fallback, Datum::Kind::text);
  return value != nullptr ? value->text.value_or("") : *fallback;
}

std::string Settings::choice(std::string_view key, const std::vector<std::string>& choices,
                             const std::optional<std::string>& fallback) const {
  std::string found = text(key, fallback);
  if (found.empty() && fallback) found = *fallback;
  const auto match = std::ranges::find(choices, folded(found), folded);
  if (match == choices.end())
    fail(key, fmt::format("{} is not supported; {}", quote(found), expected_one_of(found, choices)));
  return *match;
}

std::pair<std::int64_t, std::string> Settings::message(std::string_view key, const std::string& text) const {
  return {location(key).line, location(key).prefix(fmt::format("{} {}: {}{}{}", type(), quote(name()), key,
                                                               key.empty() ? "" : ": ", text))};
}

void Settings::refuse(std::string_view key, const std::string& text) const {
  findings_->errors.insert(message(key, text));
}

void Settings::fail(std::string_view key, const std::string& text) const {
  refuse(key, text);
  throw Abandoned();
}

void Settings::warn(std::string_view key, const std::string& text) const {
  findings_->warnings.insert(message(key, text));
}

void Settings::differs(std::string_view key, const std::string& fault) const {
  warn(key, "the result may differ from that of PetaVision, which " + fault);
}

void Settings::refuse_unsupported() const {
  for (const Setting& setting : group_->settings) {
    if (const char* advice = unsupported_key(setting.key); advice != nullptr && is_set(setting))
      refuse(setting.key, std::string("this is not supported") + advice);
    if (const FormerKey* former = former_key(setting.key); former != nullptr && takes_effect(*former, setting, *group_))
      refuse(setting.key, fmt::format("this key of earlier versions is not supported; use {}", former->successor));
  }
  if (const Setting* flag = group_->find("triggerFlag")) {
    const Setting* trigger = group_->find("triggerLayerName");
    if (is_set(*flag) != (trigger != nullptr && is_set(*trigger)))
      refuse(flag->key, "it contradicts triggerLayerName, which alone says whether there is a trigger");
  }
}

void Settings::review(bool unknown_is_error) const {
  for (const Setting& setting : group_->settings) {
    const std::string& key = setting.key;
    if (is_harmless_key(key) || unsupported_key(key) != nullptr || former_key(key) != nullptr) {
      findings_->harmless_keys.insert(key);
    } else if (is_known_key(key)) {
      if (asked_.contains(key)) continue;
      // pv.params has these in every group, with or without checkpoints.
      key == "initializeFromCheckpointFlag" || key == "writeCompressedCheckpoints"
          ? findings_->harmless_keys.insert(key)
          : findings_->idle_keys.insert(name() + "." + key);
    } else {
      std::string hint = suggestion(key, {asked_.begin(), asked_.end()});
      if (hint.empty()) hint = suggestion(key, known_keys());
      unknown_is_error ? refuse(key, "unknown key, and errorOnUnusedParam is set" + hint)
                       : warn(key, "unknown key, which has no effect" + hint);
    }
  }
}

}  // namespace gsyn::pv
