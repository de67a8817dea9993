#pragma once

// From the text of equations to the nodes of a program.

#include <memory>

#include "equations/program.hpp"
#include "files/params/value.hpp"

namespace gsyn::equations {

namespace limits {
inline constexpr std::size_t text_bytes = 1 << 16;  ///< of one key
inline constexpr int nesting = 64;
inline constexpr std::size_t parameters = 128;
inline constexpr std::size_t states = 32;
inline constexpr std::size_t channels = 16;
inline constexpr std::size_t names = 256;
inline constexpr std::size_t operations = 4096;  ///< of a step, after its method is applied
}  // namespace limits

struct Token {
  enum class Kind { name, number, mark, statement_end, text_end };

  Kind kind;
  std::string text;
  std::size_t offset;
};

/// One key's text.
class Tokens {
 public:
  /// `subject`, such as "neuron type 'adex': reset", starts every message.
  Tokens(Value value, std::string subject);

  /// The last one stands for all beyond it.
  const Token& operator[](std::size_t i) const { return tokens_[std::min(i, tokens_.size() - 1)]; }
  /// The message with its place, the line and a mark under the column.
  std::string describe(std::size_t offset, const std::string& message) const;
  [[noreturn]] void fail(std::size_t offset, const std::string& message) const;

 private:
  void split();

  Value value_;
  std::string subject_;
  std::vector<Token> tokens_;
};

bool is_name(std::string_view text);
std::vector<std::string> function_names();

/// What all the parsers of one neuron type share.
struct Scope {
  Program* program;
  /// The value of a name, or a failure.
  std::function<Id(const Tokens&, const Token&)> lookup{};
  std::function<bool(const std::string&)> has{};
  int draws = 0;
  int depth = 0;

  Id uniform() { return program->make(Op::uniform, {}, draws++); }
  Id normal() { return program->make(Op::normal, {}, take_block()); }
  /// A draw whose words four neurons share needs a whole block of four draws.
  int take_block() { return (draws = (draws + 7) / 4 * 4) - 4; }
};

/// Reads Python's expressions.
class Parser {
 public:
  Parser(const Tokens& tokens, Scope& scope, std::size_t position = 0)
      : tokens_(tokens), scope_(scope), position_(position) {}

  std::size_t position() const { return position_; }
  const Token& peek(std::size_t ahead = 0) const { return tokens_[position_ + ahead]; }
  const Token& take() { return tokens_[position_++]; }
  bool accept(std::string_view text);
  void expect(std::string_view text);
  /// Passes over empty statements, and tells whether another follows.
  bool has_statement();
  void end_statement() const;
  /// Fails with "found <the next token>, expected …".
  [[noreturn]] void reject(const std::string& expectation) const;

  Id expression();
  /// A product that ends before the token at `end`.
  Id factors(std::size_t end);

 private:
  Term term(Id id) const { return {scope_.program, id}; }
  Term logical(Op op);
  Term inversion();
  Term comparison();
  Term sum();
  Term product(std::size_t end = -1);
  Term signed_power();
  Term atom();
  Term call(const Token& name);
  template <class Parse>
  Term nested(const Parse& parse);

  const Tokens& tokens_;
  Scope& scope_;
  std::size_t position_;
};

}  // namespace gsyn::equations
