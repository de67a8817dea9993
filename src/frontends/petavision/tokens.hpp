#pragma once

#include <string>
#include <string_view>

#include "core/error.hpp"
#include "core/index.hpp"

namespace gsyn::pv {

struct Token {
  /// NULL and #include are symbols, and true, false and infinity are numbers.
  enum class Kind { word, number, text, symbol, end };

  Kind kind = Kind::end;
  std::string_view text{};  ///< as written, but without a string's quotes
  SourceLocation location{};
  double number = 0;

  bool is(std::string_view symbol) const { return kind == Kind::symbol && text == symbol; }
  /// For the "found ..." of a message.
  std::string description() const;
};

/// An ASCII letter, a digit or an underscore.
bool is_word_letter(char letter);

/// Cuts the text of a .params file into tokens, one ahead of the parser. The text must outlast them.
class Tokens {
 public:
  Tokens(std::string_view text, SourceLocation source);

  const Token& next() const { return next_; }
  Token take();
  /// Just behind the token that was taken last.
  const SourceLocation& end_of_last() const { return end_of_last_; }

 private:
  SourceLocation here() const { return source_.at(line_, column_); }
  std::string_view advance(std::size_t bytes);
  void skip_blanks();
  void skip_comment();
  Token scan();
  Token scan_word();
  Token scan_number();
  Token scan_text();
  [[noreturn]] void refuse_character() const;

  std::string_view rest_;
  SourceLocation source_;
  Index line_ = 1;
  Index column_ = 1;  // in characters
  // The bytes at the end that no search for a "*/" has passed, so that none is searched twice.
  std::size_t unsearched_ = std::string_view::npos;
  Token next_;
  SourceLocation end_of_last_;
};

}  // namespace gsyn::pv
