#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ptx/fuser.h"
#include "ptx/linker.h"

namespace tpcheck::ptx {

struct Address {
  Value base;  // Always of two rows; shared and local addresses use only the low one.
  int64_t offset = 0;
  Space space = Space::Generic;
};

// Decodes one function, statement by statement. Most of its interface is for the decoders of the opcodes, and is about
// the current statement. They must take every modifier: one that is left makes the statement unsupported.
class Decoder {
 public:
  Decoder(Linker& linker, const FunctionSyntax& syntax, const Body& body, uint32_t index,
          const std::set<Fuser::Key>& kept_apart);

  Function decode();

  [[noreturn]] void malformed(const std::string& cause) const;
  [[noreturn]] void unsupported(const std::string& cause = {}) const;
  // Unsupported unless it holds.
  void require(bool condition) const;

  // Modifiers.
  std::string_view opcode() const { return statement_->opcode; }
  bool has(std::string_view modifier) const;
  bool take(std::string_view modifier);
  // The position in `choices` of the first modifier that is one of them.
  std::optional<int> take_any(std::initializer_list<std::string_view> choices);
  int take_one(std::initializer_list<std::string_view> choices);
  void ignore(std::initializer_list<std::string_view> modifiers);
  std::optional<std::string_view> take_if(bool (*matches)(std::string_view));
  std::optional<Type> peek_type() const;
  // All that are left, in order.
  std::vector<Type> types() const;
  Type take_type();
  Space take_space();

  // Operands.
  size_t operands() const { return statement_->operands.size(); }
  const Operand& operand(size_t i) const;
  void expect_operands(size_t count) const;
  Value source(const Operand& operand, const Type& type);
  Value source(size_t i, const Type& type) { return source(operand(i), type); }
  // A 64-bit register that receives a narrower `type` is extended after the statement.
  Value result(const Operand& operand, const Type& type);
  Value result(size_t i, const Type& type) { return result(operand(i), type); }
  // The `count` elements of a vector; with one element, the braces are optional.
  std::vector<Value> sources(size_t i, const Type& type, size_t count);
  std::vector<Value> results(size_t i, const Type& type, size_t count);
  // `d|p`; a missing or ignored part is a temporary.
  std::pair<Value, Value> result_pair(const Type& first, const Type& second);
  // Whether it is a literal, or a register that only the `mov` of one writes. ptxas computes with those itself.
  bool holds_literal(size_t i);
  // An integer that is written out.
  int64_t number(size_t i) const;
  Address address(size_t i, Space space);
  // From what stands between the brackets.
  Address address(Operand inner, Space space);
  // The whole address of a kernel's parameter, which a register may hold in 32 bits.
  Value parameter_address(const Value& address);
  // The variable, in this function or the module, that a name means.
  const Variable* find_variable(std::string_view name) const;
  bool is_kernel_parameter(const Variable& variable) const;
  uint32_t parameter_bytes() const { return total_size(function_.parameters); }
  const Label& label(std::string_view name) const;
  // Where a parameter or local variable lies in the function's local memory.
  Extent local_extent(const Variable& variable);
  Extent reserve_local(uint64_t size, uint32_t alignment);

  Value constant(uint64_t bits, int width = 32);
  Value temporary(int bits = 32);
  // The condition code of `add.cc`.
  const Value& carry() const { return carry_; }

  // The reference is valid until the next instruction is emitted.
  Instruction& emit(Handler handler, const std::vector<Value>& results, const std::vector<Value>& sources);
  Instruction& emit(Flow flow, const std::vector<Value>& results = {}, const std::vector<Value>& sources = {});
  // An instruction that only looks on, so that its reads keep no product from fusing.
  Instruction& emit_aside(Handler handler, const std::vector<Value>& sources);
  Instruction& last() { return linker.kernel.code.back(); }
  // Copies `value`. A temporary that the last instruction computed is used up: that instruction writes `to` instead.
  void assign(const Value& to, const Value& value);
  // Emits an instruction that is a finding when it is reached.
  void emit_fault(FindingKind kind, const std::string& message);
  void emit_return();

  Linker& linker;
  const uint32_t function_index;
  Fuser fuser;

 private:
  struct Symbol {
    const Variable* variable = nullptr;
    uint64_t number = 0;  // Of `%r7`, declared as `%r<N>`.
  };

  void lay_out_parameters();
  void begin(const Statement& statement);
  void decode_statement(const Statement& statement);
  Instruction& append(Handler handler, const std::vector<Value>& results, const std::vector<Value>& sources);
  Symbol find(std::string_view name) const;
  Value new_value(int bits, bool temporary);
  Value register_value(const Symbol& symbol, std::string_view component);
  std::vector<Operand> elements(size_t i, size_t count) const;
  Address address_of(const Variable& variable);
  Value name_value(const Operand& operand, const Type& type);

  const FunctionSyntax& syntax_;
  const Body& body_;
  Function function_;
  const Statement* statement_ = nullptr;
  std::vector<std::string_view> modifiers_;
  Slot guard_;
  std::vector<std::pair<Value, bool>> extensions_;  // Registers to extend, and whether with their sign.

  std::map<std::pair<const Variable*, uint64_t>, Value> registers_;
  std::map<const Variable*, Extent> locals_;
  std::map<std::string_view, bool> holds_literal_;  // By the register's name. Filled when first needed.
  std::vector<bool> temporary_;
  const Value carry_;
};

}  // namespace tpcheck::ptx
