#include "files/params/yaml_brackets.hpp"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

#include "files/formats/file.hpp"

namespace gsyn {
namespace {

// Knows just enough of YAML to pass over comments and scalars, in which brackets are text.
class BracketCounter {
 public:
  explicit BracketCounter(std::string_view text) : text_(text) {}

  std::optional<BracketExcess> find(Index most_depth, Index most_values) {
    for (skip_blanks(); !at_end(); skip_blanks()) {
      const int line = line_;
      const int column = column_;
      take_token();
      if (depth_ > most_depth || std::max(collections_, commas_) > most_values)
        return BracketExcess{line, column,
                             depth_ > most_depth ? BracketExcess::Kind::too_deep : BracketExcess::Kind::too_many};
    }
    // In a short text, yaml-cpp can afford to say what is wrong.
    constexpr Index few_values = 10'000;
    if (depth_ > 0 && commas_ > few_values)
      return BracketExcess{line_, column_, BracketExcess::Kind::long_and_unclosed};
    return std::nullopt;
  }

 private:
  static bool is_among(char letter, std::string_view letters) { return letters.find(letter) != std::string_view::npos; }
  static bool is_blank(char letter) { return letter == ' ' || letter == '\n' || letter == '\t' || letter == '\r'; }

  bool at_end() const { return at_ == text_.size(); }
  char peek(std::size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\n'; }
  bool at_colon() const { return peek() == ':' && (is_blank(peek(1)) || (depth_ > 0 && is_among(peek(1), ",]}"))); }
  bool at_document_mark() const {
    return column_ == 0 && (text_.substr(at_, 3) == "---" || text_.substr(at_, 3) == "...") && is_blank(peek(3));
  }

  void advance() {
    if (at_end()) return;
    ++column_;
    if (text_[at_++] != '\n') return;
    ++line_;
    column_ = 0;
  }

  void skip_spaces() {
    while (!at_end() && is_blank(peek())) advance();
  }

  void skip_line() {
    while (peek() != '\n') advance();
  }

  void skip_blanks() {
    for (skip_spaces(); peek() == '#'; skip_spaces()) skip_line();
  }

  void take_token() {
    const char letter = peek();
    if (depth_ == 0 && at_document_mark()) {
      while (!is_blank(peek())) advance();
      indent_ = -1;
    } else if (at_colon() || (is_among(letter, "-?") && is_blank(peek(1)))) {
      if (depth_ == 0) indent_ = letter == ':' && node_line_ == line_ ? node_column_ : column_;
      if (depth_ == 0) node_line_ = -1;
      advance();
    } else {
      if (depth_ == 0 && node_line_ != line_) std::tie(node_line_, node_column_) = std::pair(line_, column_);
      take_node_part(letter);
    }
  }

  void take_node_part(char letter) {
    const bool follows_json_key = std::exchange(after_json_key_, is_among(letter, "\"']}"));
    if (letter == '[' || letter == '{') {
      ++depth_;
      ++collections_;
      advance();
    } else if (letter == ']' || letter == '}') {
      depth_ = std::max<Index>(depth_ - 1, 0);
      advance();
    } else if (letter == ',' || (letter == ':' && depth_ > 0 && follows_json_key)) {
      commas_ += letter == ',' ? 1 : 0;
      advance();
    } else if (letter == '"' || letter == '\'') {
      skip_quoted(letter);
    } else if (is_among(letter, "&*!")) {
      skip_property();
    } else if (depth_ == 0 && is_among(letter, "|>")) {
      skip_block_scalar();
    } else {
      skip_plain();
    }
  }

  // A doubled single quote reads as two scalars, which does no harm.
  void skip_quoted(char quote) {
    for (advance(); !at_end() && peek() != quote; advance()) {
      if (quote == '"' && peek() == '\\') advance();
    }
    advance();
  }

  // An anchor, an alias or a tag.
  void skip_property() {
    const std::string_view ends = text_.substr(at_, 2) == "!<" ? "" : ",[]{}";
    while (!is_blank(peek()) && !is_among(peek(), ends)) advance();
  }

  void skip_block_scalar() {
    do {
      skip_line();
      skip_spaces();
    } while (!at_end() && column_ > indent_ && !at_document_mark());
  }

  void skip_plain() {
    for (advance(); !at_end() && !at_colon() && !(depth_ > 0 && is_among(peek(), ",[]{}"));) {
      if (!is_blank(peek())) {
        advance();
        continue;
      }
      skip_spaces();
      if (peek() == '#' || (depth_ == 0 && column_ <= indent_) || at_document_mark()) return;
    }
  }

  std::string_view text_;
  std::size_t at_ = 0;
  int line_ = 0;
  int column_ = 0;
  int indent_ = -1;     // of the latest block key or dash; a scalar goes on in lines that are indented further
  int node_line_ = -1;  // where the node began that a colon would make a key
  int node_column_ = 0;
  bool after_json_key_ = false;  // its colon needs no space
  Index depth_ = 0;
  Index collections_ = 0;
  Index commas_ = 0;
};

}  // namespace

std::optional<BracketExcess> find_bracket_excess(std::string text, Index most_depth, Index most_values) {
  // Without its NUL bytes and its byte order mark, UTF-16 or UTF-32 has the same punctuation.
  std::erase(text, '\0');
  text.erase(0, Encoding::of(text).mark_bytes);
  return BracketCounter(text).find(most_depth, most_values);
}

}  // namespace gsyn
