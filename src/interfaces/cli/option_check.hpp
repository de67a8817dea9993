#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "core/text.hpp"
#include "files/params/key.hpp"

namespace gsyn {

// Arguments are checked by the rules of params keys, so that 010 is ten here too and a misspelling gets a suggestion.
inline CLI::Validator follows(const Key& rule) {
  const auto check = [rule](const std::string& text) -> std::string {
    if (rule.accepts(Value::scalar(text))) return "";
    return fmt::format("found {}; {}", quote(text),
                       rule.choices.empty() ? "expected " + rule.expectation : expected_one_of(text, rule.choices));
  };
  return {check, ""};
}

}  // namespace gsyn
