#include "ptx/operand_parser.h"

#include <fmt/core.h>

#include <bit>
#include <charconv>

namespace tpcheck::ptx {
namespace {

using Kind = Operand::Kind;

Operand parse_number(Lexer& lexer) {
  if (!lexer.at(Token::Kind::Number)) lexer.fail_expecting("a number or a name");
  std::string_view text = lexer.peek().text;
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : ' ';
  const bool hexadecimal = prefix == 'x' || prefix == 'f' || prefix == 'd';
  Operand number = {.kind = prefix == 'f' ? Kind::Single : prefix == 'd' ? Kind::Double : Kind::Integer};
  std::from_chars_result read{};
  if (!hexadecimal && text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    read = std::from_chars(text.begin(), text.end(), value);
    number = {.kind = Kind::Double, .bits = std::bit_cast<uint64_t>(value)};
  } else {
    if (text.ends_with('U')) text.remove_suffix(1);
    const int base = hexadecimal ? 16 : prefix == 'b' ? 2 : text[0] == '0' ? 8 : 10;
    read = std::from_chars(text.begin() + (base == 16 || base == 2 ? 2 : 0), text.end(), number.bits, base);
  }
  const bool wrong_length = (prefix == 'f' && text.size() != 10) || (prefix == 'd' && text.size() != 18);
  if (read.ec != std::errc() || read.ptr != text.end() || wrong_length) lexer.fail_expecting("a valid number");
  lexer.next();
  return number;
}

// As in C; 0 for a token that is no binary operator.
int precedence(std::string_view symbol) {
  if (symbol == "*" || symbol == "/" || symbol == "%") return 6;
  if (symbol == "+" || symbol == "-") return 5;
  if (symbol == "<<" || symbol == ">>") return 4;
  return symbol == "&" ? 3 : symbol == "^" ? 2 : symbol == "|" ? 1 : 0;
}

uint64_t combine(const Lexer& lexer, char symbol, uint64_t a, uint64_t b) {
  switch (symbol) {
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    case '&': return a & b;
    case '^': return a ^ b;
    case '|': return a | b;
    case '<': return a << (b & 63);
    case '>': return static_cast<int64_t>(a) >> (b & 63);
    default: break;
  }
  if (b == 0) lexer.fail("a constant is divided by zero");
  if (symbol == '%') return a % b;
  return b == UINT64_MAX ? -a : static_cast<int64_t>(a) / static_cast<int64_t>(b);
}

Operand parse_constant(Lexer& lexer, int depth, int least_precedence = 1);

Operand parse_unary(Lexer& lexer, int depth) {
  if (depth > kMaxNesting) lexer.fail("an expression is nested too deeply");
  if (lexer.take("WARP_SZ")) return {.bits = 32};
  if (lexer.take("(")) {
    Operand inner = parse_constant(lexer, depth + 1);
    lexer.expect(")");
    return inner;
  }
  if (!lexer.at("-") && !lexer.at("+") && !lexer.at("~")) return parse_number(lexer);
  const char symbol = lexer.next().text[0];
  Operand value = parse_unary(lexer, depth + 1);
  if (symbol == '~') value.bits = ~value.bits;
  if (symbol == '-') {
    const uint64_t sign = uint64_t{1} << (value.kind == Kind::Single ? 31 : 63);
    value.bits = value.kind == Kind::Integer ? -value.bits : value.bits ^ sign;
  }
  return value;
}

Operand parse_constant(Lexer& lexer, int depth, int least_precedence) {
  Operand left = parse_unary(lexer, depth);
  while (precedence(lexer.peek().text) >= least_precedence) {
    const std::string_view symbol = lexer.next().text;
    const Operand right = parse_constant(lexer, depth + 1, precedence(symbol) + 1);
    if (left.kind != Kind::Integer || right.kind != Kind::Integer) lexer.fail("expected integers in an expression");
    left.bits = combine(lexer, symbol[0], left.bits, right.bits);
  }
  return left;
}

Operand parse_items(Lexer& lexer, Kind kind, std::string_view closer, int depth) {
  Operand group = {.kind = kind};
  if (kind == Kind::List && lexer.take(closer)) return group;
  do {
    group.items.push_back(parse_operand(lexer, false, depth + 1));
  } while (lexer.take(","));
  lexer.expect(closer);
  return group;
}

Operand parse_single(Lexer& lexer, bool lists, int depth) {
  if (lexer.take("[")) return parse_items(lexer, Kind::Address, "]", depth);
  if (lexer.take("{")) return parse_items(lexer, Kind::Vector, "}", depth);
  if (lists && lexer.take("(")) return parse_items(lexer, Kind::List, ")", depth);
  const bool negated = lexer.take("!");
  if (!negated && (!lexer.at(Token::Kind::Word) || lexer.at("WARP_SZ"))) return parse_constant(lexer, depth);
  Operand name = {.kind = Kind::Name, .negated = negated, .name = lexer.expect(Token::Kind::Word, "a predicate")};
  if (lexer.at(Token::Kind::Dotted)) name.component = lexer.next().text;
  if (lexer.at("+") || lexer.at("-")) name.bits = parse_constant(lexer, depth).bits;
  return name;
}

}  // namespace

uint64_t Operand::literal(const Type& type) const {
  if (type == kPred) return bits != 0 ? UINT32_MAX : 0;
  const bool converts = type == kF32 || type == kF64 || (kind == Kind::Double && type.bits == 32);
  if (!converts || (kind == Kind::Single && type == kF32)) return bits;
  const double value = decode(bits, kind == Kind::Integer  ? Scalar::I64
                                    : kind == Kind::Single ? Scalar::F32
                                                           : Scalar::F64);
  return type.bits == 64 ? std::bit_cast<uint64_t>(value) : std::bit_cast<uint32_t>(static_cast<float>(value));
}

Operand parse_operand(Lexer& lexer, bool lists, int depth) {
  if (depth > kMaxNesting) lexer.fail("an operand is nested too deeply");
  Operand first = parse_single(lexer, lists, depth);
  if (!lexer.take("|")) return first;
  return {.kind = Kind::Pair, .items = {std::move(first), parse_single(lexer, false, depth)}};
}

uint64_t parse_count(Lexer& lexer, uint64_t limit) {
  const Lexer before = lexer;
  const Operand number = parse_number(lexer);
  if (number.kind != Kind::Integer || number.bits > limit)
    before.fail_expecting(fmt::format("an integer up to {}", limit));
  return number.bits;
}

}  // namespace tpcheck::ptx
