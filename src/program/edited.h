#pragma once

#include <filesystem>
#include <span>

#include "program/lexer.h"

namespace tpcheck {

// A program's text with one statement changed.
struct Edit {
  int line = 0;           // 0 for a statement that is added.
  std::string statement;  // As it then reads; empty if it is removed.
  std::string program;
};

// `text` in place of tokens [begin, end) of a statement. It has any space that it needs before it.
struct Splice {
  size_t statement = 0;
  size_t begin = 0;
  size_t end = 0;
  std::string text;
};

// The statements of a program that parses, as tokens that can be replaced. Each keeps its line.
class Editor {
 public:
  Editor(std::string_view text, const std::filesystem::path& path);

  // Without their End tokens.
  const std::vector<std::vector<Token>>& statements() const { return statements_; }

  Edit replaced(size_t statement, size_t begin, size_t end, const std::string& text) const;
  // The program after splices that do not overlap. Those at one place keep their order.
  std::string spliced(std::vector<Splice> splices) const;
  Edit with_added(const std::string& statement) const;

 private:
  std::vector<std::vector<Token>> statements_;
};

// Whether the operation of this name takes `acc` and `order`.
bool accumulates(const std::string& operation);

// The token that closes the bracket at `open`.
size_t closing(std::span<const Token> tokens, size_t open);

// The tokens of [begin, end) that are in no bracket. The one that opens it stands for each bracket.
std::vector<size_t> outer_places(std::span<const Token> tokens, size_t begin, size_t end);

}  // namespace tpcheck
