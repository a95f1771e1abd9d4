#include <fmt/core.h>

#include <bit>

#include "ptx/operand_parser.h"

// Parses the initial values of a variable.
namespace tpcheck::ptx {
namespace {

constexpr size_t kMaxInitialValues = 1 << 22;  // Each takes some hundreds of bytes of memory.

// `generic(name)+offset`, or a plain operand.
InitialValue parse_initial_address(Lexer& lexer) {
  InitialValue initial;
  const bool generic = lexer.take("generic");
  if (generic) lexer.expect("(");
  initial.value = parse_operand(lexer);
  if (generic) lexer.expect(")");
  if (generic && lexer.at("+")) initial.value.bits += parse_operand(lexer).bits;
  if (!initial.value.is_literal() && initial.value.kind != Operand::Kind::Name) lexer.fail("expected an initial value");
  return initial;
}

// Fills the `size` bytes at `offset`, which are an array of the variable's extents from `axis` on.
void parse_initial_values(Lexer& lexer, const Variable& variable, size_t axis, uint64_t offset, uint64_t size,
                          std::vector<InitialValue>& values) {
  if (axis > kMaxNesting) lexer.fail("an initializer is nested too deeply");
  if (values.size() == kMaxInitialValues)
    lexer.fail(fmt::format("`{}` passes the limit of {} initial values", variable.name, kMaxInitialValues));
  if (!lexer.take("{")) {
    InitialValue initial = parse_initial_address(lexer);
    if (lexer.take("(")) {  // `0xff00(name)` picks one byte.
      const int byte = std::countr_zero(initial.value.bits) / 8 % 8;
      initial = parse_initial_address(lexer);
      initial.byte = byte;
      lexer.expect(")");
    }
    initial.offset = offset;
    return values.push_back(std::move(initial));
  }
  uint64_t stride = axis < variable.extents.size() ? variable.width * variable.type.bytes() : variable.type.bytes();
  for (size_t inner = axis + 1; inner < variable.extents.size(); ++inner) stride *= variable.extents[inner];
  for (uint64_t used = 0; !lexer.take("}"); used += stride) {
    if (used != 0) lexer.expect(",");
    if (stride == 0 || used + stride > size) lexer.fail(fmt::format("`{}` has too many initial values", variable.name));
    parse_initial_values(lexer, variable, axis + 1, offset + used, stride, values);
  }
}

}  // namespace

std::vector<InitialValue> parse_initializer(const ModuleSyntax& module, const Variable& variable) {
  std::vector<InitialValue> values;
  if (variable.initializer.text.empty()) return values;
  Lexer lexer(variable.initializer.text, module.file, variable.initializer.line);
  parse_initial_values(lexer, variable, 0, 0, variable.size != 0 ? variable.size : kMaxVariableBytes, values);
  lexer.expect(";");
  return values;
}

}  // namespace tpcheck::ptx
