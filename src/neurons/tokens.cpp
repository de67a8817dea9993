#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "core/text.hpp"
#include "neurons/syntax.hpp"

namespace gsyn::equations {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }
bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

// The bytes of the Latin or Greek letter or the underscore that the text starts with, or 0.
std::size_t letter_bytes(std::string_view text) {
  const auto first = static_cast<unsigned char>(text.empty() ? ' ' : text[0]);
  if (first < 0x80) return std::isalpha(first) != 0 || first == '_' ? 1 : 0;
  return text.size() > 1 && text.substr(0, 2) >= "Α" && text.substr(0, 2) <= "ω" && is_continuation(text[1]) ? 2 : 0;
}

std::size_t name_bytes(std::string_view text) {
  std::size_t length = letter_bytes(text);
  while (length > 0 && length < text.size()) {
    const std::size_t more = is_digit(text[length]) ? 1 : letter_bytes(text.substr(length));
    if (more == 0) break;
    length += more;
  }
  return length;
}

std::size_t number_bytes(std::string_view text) {
  const auto at = [text](std::size_t i) { return i < text.size() ? text[i] : ' '; };
  if (!is_digit(at(at(0) == '.' ? 1 : 0))) return 0;
  std::size_t length = std::min(text.find_first_not_of("0123456789_."), text.size());
  const std::size_t digit = length + (at(length + 1) == '+' || at(length + 1) == '-' ? 2 : 1);
  if ((at(length) == 'e' || at(length) == 'E') && is_digit(at(digit)))
    length = std::min(text.find_first_not_of("0123456789", digit), text.size());
  return length;
}

std::size_t mark_bytes(std::string_view text) {
  constexpr std::array pairs{"**", "//", "<=", ">=", "==", "!=", "+=", "-=", "*=", "/="};
  if (std::ranges::count(pairs, text.substr(0, 2)) > 0) return 2;
  return std::string_view("+-*/%<>=(),").find(text[0]) != std::string::npos ? 1 : 0;
}

std::string hint_for(std::string_view character) {
  const std::map<std::string_view, const char*> meant{
      {"^", "**"},  {"²", "**2"}, {"−", "-"},   {"–", "-"},   {"·", "*"},
      {"×", "*"},   {"≥", ">="},  {"≤", "<="},  {"[", "("},   {"{", "("},
      {"&", "and"}, {"|", "or"},  {"!", "not"}, {"~", "not"}, {"?", "a if condition else b"}};
  if (meant.contains(character)) return fmt::format("; write {}", meant.at(character));
  if (character == ":") return "; equations have no units, and no if blocks: write a if condition else b";
  if (character == "'") return "; write dx/dt";
  if (character == ".") return "; functions need no module's name";
  return character == "\u00a0" ? ", which is a no-break space" : "";
}

}  // namespace

bool is_name(std::string_view text) {
  constexpr std::array keywords{"and", "or", "not", "if", "else", "unless", "True", "False"};
  return !text.empty() && name_bytes(text) == text.size() && std::ranges::count(keywords, text) == 0;
}

Tokens::Tokens(Value value, std::string subject) : value_(std::move(value)), subject_(std::move(subject)) {
  if (value_.text.size() > limits::text_bytes)
    throw InputError(value_.location,
                     fmt::format("{}: the text passes the limit of {} bytes", subject_, limits::text_bytes));
  split();
}

// A line goes on within brackets, after a backslash, and where an operator ends it or starts the next.
void Tokens::split() {
  using Kind = Token::Kind;
  const std::string_view text = value_.text;
  int brackets = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const auto add = [&](Kind kind, std::size_t length) {
      tokens_.push_back({kind, std::string(rest.substr(0, length)), at});
      at += length;
    };
    if (rest[0] == '#') {
      at = std::min(text.find('\n', at), text.size());
    } else if (rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\r' || rest.starts_with("\\\n")) {
      at += rest[0] == '\\' ? 2 : 1;
    } else if (rest[0] == '\n' || rest[0] == ';') {
      const bool goes_on = rest[0] == '\n' && (tokens_.empty() || brackets > 0 || tokens_.back().text == "\n" ||
                                               (tokens_.back().kind == Kind::mark && tokens_.back().text != ")"));
      add(Kind::statement_end, 1);
      if (goes_on) tokens_.pop_back();
    } else if (const std::size_t name = name_bytes(rest)) {
      add(Kind::name, name);
    } else if (const std::size_t number = number_bytes(rest)) {
      add(Kind::number, number);
    } else if (const std::size_t mark = mark_bytes(rest)) {
      brackets += rest[0] == '(' ? 1 : (rest[0] == ')' ? -1 : 0);
      if (rest[0] != '(' && !tokens_.empty() && tokens_.back().text == "\n") tokens_.pop_back();
      add(Kind::mark, mark);
    } else {
      const std::string_view character(rest.begin(), std::find_if_not(rest.begin() + 1, rest.end(), is_continuation));
      fail(at, "found the character " + quote(character) + hint_for(character));
    }
  }
  tokens_.push_back({Kind::text_end, "", text.find_last_not_of(" \n") + 1});
}

std::string Tokens::describe(std::size_t offset, const std::string& message) const {
  constexpr std::size_t reach = 100;
  const std::string& text = value_.text;
  const std::size_t start = offset == 0 ? 0 : text.rfind('\n', offset - 1) + 1;
  const auto characters = [&](std::size_t from) {
    return std::count_if(text.data() + from, text.data() + offset, std::not_fn(is_continuation));
  };
  std::size_t first = std::max(start, offset - std::min(offset, reach));
  std::size_t end = std::min({text.find('\n', offset), text.size(), offset + reach});
  while (first < offset && is_continuation(text[first])) ++first;
  while (end > offset && is_continuation(text[end])) --end;
  std::string line = text.substr(first, end - first);
  std::ranges::replace_if(
      line, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, ' ');
  return value_.location_of(offset).prefix(fmt::format("{}, line {}, column {}: {}\n    {}\n    {:>{}}", subject_,
                                                       1 + std::count(text.data(), text.data() + offset, '\n'),
                                                       1 + characters(start), message, line, '^',
                                                       1 + characters(first)));
}

void Tokens::fail(std::size_t offset, const std::string& message) const {
  throw InputError::placed_already(describe(offset, message));
}

}  // namespace gsyn::equations
