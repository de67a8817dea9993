#include "frontends/petavision/tokens.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <utility>

#include "core/text.hpp"
#include "files/formats/file.hpp"

namespace gsyn::pv {
namespace {

constexpr double params_infinity = std::numeric_limits<float>::max();

bool is_decimal_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool continues_character(char letter) { return (static_cast<unsigned char>(letter) & 0xC0U) == 0x80U; }

template <class Test>
std::size_t end_of_run(std::string_view text, std::size_t from, const Test& test) {
  while (from < text.size() && test(text[from])) ++from;
  return from;
}

std::string_view as_utf8(std::string_view text, const SourceLocation& location) {
  const Encoding encoding = Encoding::of(text);
  if (encoding.is_utf16) throw InputError(location, "the file is UTF-16; expected UTF-8 or ASCII text");
  if (const auto zero = encoding.first_zero)
    throw InputError(location, fmt::format("the file is binary, with a zero at byte {}; expected .params text", *zero));
  return text.substr(encoding.mark_bytes);
}

}  // namespace

std::string Token::description() const {
  if (kind == Kind::end) return "the end of the file";
  return kind == Kind::text ? "the string " + quote(text) : quote(text);
}

bool is_word_letter(char letter) {
  return is_decimal_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z');
}

Tokens::Tokens(std::string_view text, SourceLocation source) : rest_(text), source_(std::move(source)) {
  rest_ = as_utf8(text, here());
  take();
}

Token Tokens::take() {
  end_of_last_ = here();
  skip_blanks();
  return std::exchange(next_, scan());
}

std::string_view Tokens::advance(std::size_t bytes) {
  const std::string_view passed = rest_.substr(0, bytes);
  for (std::size_t i = 0; i < passed.size(); ++i) {
    if (passed[i] == '\n' || (passed[i] == '\r' && !rest_.substr(i).starts_with("\r\n"))) {
      ++line_;
      column_ = 1;
    } else if (!continues_character(passed[i])) {
      ++column_;
    }
  }
  rest_.remove_prefix(passed.size());
  return passed;
}

void Tokens::skip_blanks() {
  while (true) {
    advance(rest_.find_first_not_of(" \t\r\n\f\v"));
    if (!rest_.starts_with('/')) return;
    skip_comment();
  }
}

void Tokens::skip_comment() {
  const SourceLocation location = here();
  const std::string_view comment = advance(rest_.find_first_of("\r\n"));
  if (!comment.starts_with("/*") || comment.find("*/", 2) != std::string_view::npos) return;
  // It is an ordinary comment, such as a row of stars, unless a later line means to close it.
  if (rest_.size() >= unsearched_) return;
  const std::string_view inside = rest_.substr(0, rest_.find("*/"));
  unsearched_ = rest_.size() - inside.size();
  const std::string_view last_line = inside.substr(inside.find_last_of("\r\n") + 1);
  if (unsearched_ == 0 || last_line.find_first_of("/\"") != std::string_view::npos) return;
  throw InputError(location,
                   "this /* comment goes on over several lines, but in a .params file a comment ends with its line; "
                   "start each line with //");
}

Token Tokens::scan() {
  const SourceLocation location = here();
  if (rest_.empty()) return {Token::Kind::end, {}, location};
  const char first = rest_[0];
  if (first == '"') return scan_text();
  if (std::string_view("={}[],;:@").find(first) != std::string_view::npos)
    return {Token::Kind::symbol, advance(1), location};
  if (constexpr std::string_view include = "#include"; rest_.starts_with(include))
    return {Token::Kind::symbol, advance(include.size()), location};
  if (is_decimal_digit(first) || first == '.' || first == '+' || first == '-') return scan_number();
  if (is_word_letter(first) && first != '_') return scan_word();
  refuse_character();
}

Token Tokens::scan_word() {
  const SourceLocation location = here();
  const std::string_view word = advance(end_of_run(rest_, 0, is_word_letter));
  if (word == "true" || word == "false") return {Token::Kind::number, word, location, word == "true" ? 1.0 : 0.0};
  if (word == "infinity") return {Token::Kind::number, word, location, params_infinity};
  return {word == "NULL" ? Token::Kind::symbol : Token::Kind::word, word, location};
}

Token Tokens::scan_number() {
  const SourceLocation location = here();
  // All that could be meant as part of it, so that 1.5f or 1-2 is reported whole.
  const std::string_view written = advance(end_of_run(
      rest_, 0, [](char letter) { return is_word_letter(letter) || letter == '.' || letter == '+' || letter == '-'; }));
  const double sign = written[0] == '-' ? -1 : 1;
  const std::string_view digits = written.substr(written[0] == '-' || written[0] == '+' ? 1 : 0);
  if (digits == "infinity") return {Token::Kind::number, written, location, sign * params_infinity};
  double size = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
  if (error == std::errc::invalid_argument || end != digits.data() + digits.size() ||
      !(is_decimal_digit(digits[0]) || digits[0] == '.')) {
    throw InputError(location, fmt::format("found {}, expected a number such as 12, .5 or 1.5e-3{}", quote(written),
                                           written.starts_with("--") ? "; a comment starts with //" : ""));
  }
  if (error != std::errc())
    throw InputError(location, fmt::format("found {}, expected a number within float64's range", quote(written)));
  return {Token::Kind::number, written, location, sign * size};
}

Token Tokens::scan_text() {
  const SourceLocation location = here();
  const std::size_t end = rest_.find_first_of("\"\r\n", 1);
  if (end == std::string_view::npos || rest_[end] != '"')
    throw InputError(location, "this string has no closing \" on its line");
  return {Token::Kind::text, advance(end + 1).substr(1, end - 1), location};
}

void Tokens::refuse_character() const {
  const auto byte = static_cast<unsigned char>(rest_[0]);
  const std::string_view character = rest_.substr(0, end_of_run(rest_.substr(0, 4), 1, continues_character));
  std::string found = quote(character);
  std::string_view hint;
  if (byte >= 0x80 && character.size() == 1) found = fmt::format("the byte 0x{:02X}", byte);
  if (character == "\xC2\xA0") found = "a no-break space";
  if (character == "#" || character == "%") hint = "; a comment starts with //";
  if (character == "'" || character == "\xE2\x80\x9C" || character == "\xE2\x80\x9D")
    hint = "; a string stands in plain double quotes";
  if (character == "*" || character == "(") hint = "; a .params file has no arithmetic";
  throw InputError(here(), fmt::format("found {}, expected a word, a number, a string or one of = {{ }} [ ] , ; : @{}",
                                       found, hint));
}

}  // namespace gsyn::pv
