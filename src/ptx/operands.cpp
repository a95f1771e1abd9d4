#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "ptx/decoder.h"
#include "ptx/instructions/instructions.h"

// The part of Decoder that turns operands into rows.
namespace tpcheck::ptx {

using Kind = Operand::Kind;

const Operand& Decoder::operand(size_t i) const {
  if (i >= operands()) malformed(fmt::format("{} has too few operands", opcode()));
  return statement_->operands[i];
}

void Decoder::expect_operands(size_t count) const {
  if (operands() == count) return;
  if (!modifiers_.empty()) unsupported(fmt::format("its modifier .{}", modifiers_[0]));
  malformed(fmt::format("{} takes {} operands, not {}", opcode(), count, operands()));
}

Decoder::Symbol Decoder::find(std::string_view name) const {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  for (int scope = statement_->scope; scope >= 0; scope = body_.scopes[scope].parent) {
    const auto& variables = body_.scopes[scope].variables;
    for (size_t split = digits; split <= name.size(); ++split) {
      const auto found = variables.find(name.substr(0, split));
      if (found == variables.end()) continue;
      uint64_t number = UINT64_MAX;
      std::from_chars(name.begin() + split, name.end(), number);
      if (split == name.size() && found->second.numbered == 0) return {&found->second};
      if (number < found->second.numbered) return {&found->second, number};
    }
  }
  const auto found = linker.module.variable_index.find(name);
  return {found != linker.module.variable_index.end() ? &linker.module.variables[found->second] : nullptr};
}

const Variable* Decoder::find_variable(std::string_view name) const { return find(name).variable; }

const Label& Decoder::label(std::string_view name) const {
  for (int scope = statement_->scope; scope >= 0; scope = body_.scopes[scope].parent) {
    const auto found = body_.scopes[scope].labels.find(name);
    if (found != body_.scopes[scope].labels.end()) return found->second;
  }
  malformed(fmt::format("the label `{}` is not defined", name));
}

Value Decoder::register_value(const Symbol& symbol, std::string_view component) {
  const Variable& variable = *symbol.variable;
  const size_t element = component.empty() ? 0 : std::string_view(".x.y.z.w.r.g.b.a").find(component);
  if (variable.type.bits > 64) unsupported("a register of 128 bits");
  if (variable.width > 1 && component.empty()) unsupported(fmt::format("the vector register {}", variable.name));
  if (!component.empty() && (variable.width == 1 || element == std::string_view::npos))
    unsupported(fmt::format("the selector {}", component));
  const auto [entry, added] = registers_.try_emplace({&variable, symbol.number * 4 + element / 2 % 4});
  if (added) entry->second = new_value(variable.type.bits, false);
  return entry->second;
}

Extent Decoder::reserve_local(uint64_t size, uint32_t alignment) {
  const uint64_t offset = align_up(function_.local_bytes, std::max(alignment, LocalMemory::kPiece));
  if (offset + size > kMaxLocalBytes)
    malformed(fmt::format("{} needs more than {} bytes of local memory", syntax_.name, kMaxLocalBytes));
  function_.local_bytes = offset + size;
  function_.local_alignment = std::max(function_.local_alignment, alignment);
  return {static_cast<uint32_t>(offset), static_cast<uint32_t>(size)};
}

Extent Decoder::local_extent(const Variable& variable) {
  const auto [entry, added] = locals_.try_emplace(&variable);
  if (added) entry->second = reserve_local(variable.size, variable.alignment);
  return entry->second;
}

bool Decoder::is_kernel_parameter(const Variable& variable) const {
  const auto parameter = body_.scopes[0].variables.find(variable.name);
  return syntax_.is_kernel && parameter != body_.scopes[0].variables.end() && &parameter->second == &variable;
}

Address Decoder::address_of(const Variable& variable) {
  if (variable.space == Space::Shared) return {constant(0, 64), linker.use_shared(variable), Space::Shared};
  if (variable.space == Space::Local || variable.space == Space::Param) {
    if (is_kernel_parameter(variable))
      return {constant(window_address(kParameterWindow), 64), local_extent(variable).offset, Space::Param};
    return {{kLocalBegin, constant(0).low, 64}, local_extent(variable).offset, Space::Local};
  }
  const auto index = linker.module.variable_index.find(variable.name);
  if (variable.external || index == linker.module.variable_index.end() ||
      &linker.module.variables[index->second] != &variable) {
    unsupported(fmt::format("the variable {}, which the module does not define at its top level", variable.name));
  }
  return {constant(linker.use_variable(index->second), 64), 0, Space::Global};
}

Value Decoder::parameter_address(const Value& address) {
  return {address.low, constant(window_address(kParameterWindow) >> 32).low, 64};
}

Value Decoder::name_value(const Operand& operand, const Type& type) {
  const Symbol symbol = find(operand.name);
  const int width = type.bits == 64 ? 64 : 32;
  if (symbol.variable == nullptr) {
    const auto function = linker.module.function_index.find(operand.name);
    if (function != linker.module.function_index.end()) return constant(linker.use_function(function->second), width);
    const Value special = special_register(*this, operand);
    return type == kPred ? Value{special.low, {}, 1} : special;
  }
  if (symbol.variable->space != Space::Register) {
    const Address address = address_of(*symbol.variable);
    require(width == 64 || address.space != Space::Global);
    const Value sum = add_wide(*this, address.base, constant(address.offset + operand.bits, 64));
    return width == 64 ? sum : sum.low_word();
  }
  const Value value = register_value(symbol, operand.component);
  if (operand.bits != 0) unsupported("an offset from a register");
  if (value.bits < type.bits || (value.bits == 1) != (type == kPred)) {
    malformed(fmt::format("the register {} is .{}, where .{} is needed", operand.name, symbol.variable->type.name,
                          type.name));
  }
  return value;
}

Value Decoder::source(const Operand& operand, const Type& type) {
  if (operand.is_literal()) return constant(operand.literal(type), type.bits == 64 ? 64 : 32);
  if (operand.kind == Kind::Vector && operand.items.size() == 1) return source(operand.items[0], type);
  if (operand.kind != Kind::Name || (operand.negated && type != kPred))
    malformed(fmt::format("expected a register or a number in {}", opcode()));
  const Value value = name_value(operand, type);
  if (operand.negated) return complement(*this, value);
  return type.bits == 64 || !value.high ? value : value.low_word();
}

bool Decoder::holds_literal(size_t i) {
  if (holds_literal_.empty()) {
    for (const Statement& statement : body_.statements) {
      const std::vector<Operand>& all = statement.operands;
      if (all.empty() || all[0].kind == Kind::Address) continue;
      const bool moves_literal = statement.opcode == "mov" && all.size() == 2 && all[1].is_literal();
      const bool is_first = !holds_literal_.contains(all[0].name);
      if (all[0].kind == Kind::Name) holds_literal_[all[0].name] = is_first && moves_literal;
      for (const Operand& item : all[0].items) holds_literal_[item.name] = false;
    }
  }
  const auto found = holds_literal_.find(operand(i).name);
  return operand(i).is_literal() || (found != holds_literal_.end() && found->second);
}

Value Decoder::result(const Operand& operand, const Type& type) {
  if (operand.kind == Kind::Vector && operand.items.size() == 1) return result(operand.items[0], type);
  if (operand.kind == Kind::Name && operand.name == "_") return temporary(type.bits);
  const Variable* variable = operand.kind == Kind::Name ? find_variable(operand.name) : nullptr;
  if (variable == nullptr && operand.kind == Kind::Name) malformed(fmt::format("`{}` is not declared", operand.name));
  if (variable == nullptr || variable->space != Space::Register || operand.negated) {
    malformed(fmt::format("the result of {} must be a register", opcode()));
  }
  const Value value = name_value(operand, type);
  if (value.low == guard_) {
    // The statement's later instructions must still see the old guard.
    guard_ = {};
    guard_ = copy_of(*this, value).low;
  }
  if (!value.high || type.bits == 64) return value;
  extensions_.emplace_back(value, type.is_signed());
  return value.low_word();
}

std::vector<Operand> Decoder::elements(size_t i, size_t count) const {
  const Operand& whole = operand(i);
  std::vector<Operand> items = whole.kind == Kind::Vector ? whole.items : std::vector{whole};
  const Variable* variable = whole.kind == Kind::Name && whole.component.empty() ? find_variable(whole.name) : nullptr;
  if (variable != nullptr && variable->space == Space::Register && variable->width > 1) {
    items.assign(variable->width, whole);
    for (size_t k = 0; k < items.size(); ++k) items[k].component = std::string_view(".x.y.z.w").substr(2 * k, 2);
  }
  if (items.size() != count) {
    if (!modifiers_.empty()) unsupported(fmt::format("its modifier .{}", modifiers_[0]));
    malformed(fmt::format("operand {} of {} must have {} elements, not {}", i + 1, opcode(), count, items.size()));
  }
  return items;
}

std::vector<Value> Decoder::sources(size_t i, const Type& type, size_t count) {
  std::vector<Value> values;
  for (const Operand& item : elements(i, count)) values.push_back(source(item, type));
  return values;
}

std::vector<Value> Decoder::results(size_t i, const Type& type, size_t count) {
  std::vector<Value> values;
  for (const Operand& item : elements(i, count)) values.push_back(result(item, type));
  return values;
}

std::pair<Value, Value> Decoder::result_pair(const Type& first, const Type& second) {
  const Operand& pair = operand(0);
  if (pair.kind != Kind::Pair) return {result(pair, first), temporary(second.bits)};
  return {result(pair.items[0], first), result(pair.items[1], second)};
}

int64_t Decoder::number(size_t i) const {
  if (operand(i).kind != Kind::Integer) malformed(fmt::format("operand {} of {} must be a number", i + 1, opcode()));
  return static_cast<int64_t>(operand(i).bits);
}

Address Decoder::address(size_t i, Space space) {
  if (operand(i).kind != Kind::Address || operand(i).items.size() != 1)
    malformed(fmt::format("operand {} of {} must be an address", i + 1, opcode()));
  return address(operand(i).items[0], space);
}

Address Decoder::address(Operand inner, Space space) {
  const auto offset = static_cast<int64_t>(std::exchange(inner.bits, 0));
  // Only a kernel's parameters have addresses in the parameter space. A function's are in local memory.
  const Space actual = space != Space::Param ? space : syntax_.is_kernel ? Space::Global : Space::Local;
  if (inner.kind == Kind::Integer) return {constant(0, 64), offset, actual};
  const Variable* variable = inner.kind == Kind::Name ? find_variable(inner.name) : nullptr;
  if (variable == nullptr) malformed(fmt::format("`{}` in an address is not declared", inner.name));
  if (variable->space == Space::Register) {
    const Value base = name_value(inner, kB32);
    if (space == Space::Param && syntax_.is_kernel) return {parameter_address(base), offset, actual};
    return {{base.low, base.high ? base.high : constant(0).low, 64}, offset, actual};
  }
  Address address = address_of(*variable);
  if (space != Space::Generic && space != variable->space && space != address.space) {
    malformed(fmt::format("{} is in another state space", inner.name));
  }
  address.offset += offset;
  return address;
}

}  // namespace tpcheck::ptx
