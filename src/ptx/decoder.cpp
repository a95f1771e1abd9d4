#include "ptx/decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ptx/instructions/instructions.h"
#include "ptx/passes.h"
#include "ptx/watch.h"

namespace tpcheck::ptx {
namespace {

std::string mnemonic(const Statement& statement) {
  return fmt::format("{}{}{}", statement.opcode, statement.modifiers.empty() ? "" : ".",
                     fmt::join(statement.modifiers, "."));
}

// Labels that only debug information names do not end a straight run of code.
std::vector<bool> branch_targets(const Body& body) {
  std::set<std::string_view> named;
  for (const Statement& statement : body.statements) {
    if (statement.opcode == "bra" && !statement.operands.empty()) named.insert(statement.operands[0].name);
  }
  for (const Scope& scope : body.scopes) {
    for (const auto& [name, label] : scope.labels) named.insert(label.targets.begin(), label.targets.end());
  }
  std::vector<bool> targets(body.statements.size() + 1);
  for (const Scope& scope : body.scopes) {
    for (const auto& [name, label] : scope.labels) {
      if (named.contains(name)) targets[label.statement] = true;
    }
  }
  return targets;
}

}  // namespace

Decoder::Decoder(Linker& linker, const FunctionSyntax& syntax, const Body& body, uint32_t index,
                 const std::set<Fuser::Key>& kept_apart)
    : linker(linker),
      function_index(index),
      fuser(kept_apart),
      syntax_(syntax),
      body_(body),
      temporary_(kFrameHeader),
      carry_(new_value(32, false)) {}

Function Decoder::decode() {
  std::vector<Instruction>& code = linker.kernel.code;
  function_.entry = code.size();
  const Statement boundary = {.opcode = "ret", .line = syntax_.body.line};
  begin(boundary);
  lay_out_parameters();

  const std::vector<bool> is_target = branch_targets(body_);
  std::vector<uint32_t> first_instruction;
  for (const Statement& statement : body_.statements) {
    if (is_target[first_instruction.size()]) fuser.start_run();
    first_instruction.push_back(code.size());
    decode_statement(statement);
  }
  first_instruction.push_back(code.size());
  begin(boundary);
  emit_return();

  // Until now, branches have named statements.
  for (Instruction& instruction : std::span(code).subspan(function_.entry)) {
    for_each_target(linker.kernel, instruction, [&](int64_t& target) { target = first_instruction[target]; });
  }
  find_plain_sums(linker.kernel, function_);
  allocate_rows(linker.kernel, function_, temporary_);
  order_blocks(linker.kernel, function_);
  return function_;
}

void Decoder::lay_out_parameters() {
  const auto declared = [&](const Variable& variable) -> const Variable& {
    return body_.scopes[0].variables.at(variable.name);
  };
  uint64_t end = 0;
  for (const Variable& parameter : syntax_.parameters) {
    if (syntax_.is_kernel) {
      constexpr uint64_t kMaxParameterBytes = 32764;
      const uint64_t offset = align_up(end, parameter.alignment);
      end = offset + parameter.size;
      if (end > kMaxParameterBytes)
        malformed(fmt::format("the parameters take more than {} bytes", kMaxParameterBytes));
      locals_[&declared(parameter)] = {static_cast<uint32_t>(offset), static_cast<uint32_t>(parameter.size)};
    }
    function_.parameters.push_back(local_extent(declared(parameter)));
    if (parameter.space == Space::Register)
      load_local(*this, register_value({&declared(parameter)}, {}), function_.parameters.back());
  }
  for (const Variable& result : syntax_.results) function_.results.push_back(local_extent(declared(result)));
}

void Decoder::emit_return() {
  for (size_t i = 0; i < syntax_.results.size(); ++i) {
    const Variable& result = body_.scopes[0].variables.at(syntax_.results[i].name);
    if (result.space == Space::Register) store_local(*this, register_value({&result}, {}), function_.results[i]);
  }
  emit(syntax_.is_kernel ? Flow::Exit : Flow::Return).immediate = function_index;
}

void Decoder::begin(const Statement& statement) {
  statement_ = &statement;
  modifiers_ = statement.modifiers;
  guard_ = {};
  extensions_.clear();
  linker.kernel.statements.push_back({mnemonic(statement), statement.line, statement.source});
  linker.kernel.statements.back().is_conditional = statement.guard || statement.opcode == "selp";
  linker.kernel.statements.back().is_library = !syntax_.is_kernel && !linker.module.is_users(statement.source);
}

void Decoder::decode_statement(const Statement& statement) {
  begin(statement);
  if (statement.guard) guard_ = name_value(*statement.guard, kPred).low;
  const size_t start = linker.kernel.code.size();
  try {
    if (linker.watches) {
      decode_watched(*this, [&] { decode_opcode(*this); });
    } else {
      decode_opcode(*this);
    }
    if (!modifiers_.empty()) unsupported(fmt::format("its modifier .{}", modifiers_[0]));
    for (const auto& [value, is_signed] : extensions_)
      assign(value.high_word(), is_signed ? sign_word(*this, value) : constant(0));
  } catch (const Unsupported& problem) {
    linker.kernel.code.resize(start);
    return emit_fault(FindingKind::Unsupported, problem.what());
  }
  if (linker.kernel.code.size() > start) last().is_counted = linker.kernel.statements.back().is_conditional;
}

void Decoder::malformed(const std::string& cause) const {
  throw InputError({linker.module.file, statement_->line}, "malformed PTX: " + cause);
}

void Decoder::unsupported(const std::string& cause) const {
  throw Unsupported({}, fmt::format("the PTX instruction {} is not supported{}{}", mnemonic(*statement_),
                                    cause.empty() ? "" : ", because of ", cause));
}

void Decoder::require(bool condition) const {
  if (!condition) unsupported();
}

bool Decoder::has(std::string_view modifier) const {
  return std::count(modifiers_.begin(), modifiers_.end(), modifier) != 0;
}

bool Decoder::take(std::string_view modifier) { return take_any({modifier}).has_value(); }

std::optional<int> Decoder::take_any(std::initializer_list<std::string_view> choices) {
  const auto found = std::find_first_of(modifiers_.begin(), modifiers_.end(), choices.begin(), choices.end());
  if (found == modifiers_.end()) return std::nullopt;
  const auto position = static_cast<int>(std::find(choices.begin(), choices.end(), *found) - choices.begin());
  modifiers_.erase(found);
  return position;
}

int Decoder::take_one(std::initializer_list<std::string_view> choices) {
  const std::optional<int> position = take_any(choices);
  require(position.has_value());
  return *position;
}

void Decoder::ignore(std::initializer_list<std::string_view> modifiers) {
  while (take_any(modifiers)) {
  }
}

std::optional<std::string_view> Decoder::take_if(bool (*matches)(std::string_view)) {
  const auto found = std::find_if(modifiers_.begin(), modifiers_.end(), matches);
  if (found == modifiers_.end()) return std::nullopt;
  const std::string_view modifier = *found;
  modifiers_.erase(found);
  return modifier;
}

std::optional<Type> Decoder::peek_type() const {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = type_named(modifier)) return type;
  }
  return std::nullopt;
}

std::vector<Type> Decoder::types() const {
  std::vector<Type> all;
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = type_named(modifier)) all.push_back(*type);
  }
  return all;
}

Type Decoder::take_type() {
  const std::optional<Type> type = peek_type();
  require(type && type->bits <= 64);
  take(type->name);
  return *type;
}

Space Decoder::take_space() {
  if (take("global")) return Space::Global;
  if (take("const")) return Space::Const;
  if (take("local")) return Space::Local;
  if (take_any({"shared", "shared::cta", "shared::cluster"})) return Space::Shared;
  return take_any({"param", "param::entry", "param::func"}) ? Space::Param : Space::Generic;
}

Value Decoder::constant(uint64_t bits, int width) {
  return {linker.constant(static_cast<uint32_t>(bits)), width == 64 ? linker.constant(bits >> 32) : Slot(), width};
}

Value Decoder::temporary(int bits) { return new_value(bits, true); }

Value Decoder::new_value(int bits, bool temporary) {
  const auto new_row = [&] {
    temporary_.push_back(temporary);

    return Slot(Bank::Frame, temporary_.size() - 1);
  };
  return {new_row(), bits == 64 ? new_row() : Slot(), bits};
}

Instruction& Decoder::append(Handler handler, const std::vector<Value>& results, const std::vector<Value>& sources) {
  Instruction& instruction = linker.kernel.code.emplace_back();
  const auto add = [&](const std::vector<Value>& values) {
    for (const Value& value : values) {
      instruction.slots.push_back(value.low);
      if (value.high) instruction.slots.push_back(value.high);
    }
  };
  instruction.slots.reserve(2 * (results.size() + sources.size()));
  add(results);
  instruction.results = instruction.slots.size();
  add(sources);
  instruction.run = handler;
  instruction.guard = guard_;
  instruction.guard_negated = statement_->guard && statement_->guard->negated;
  instruction.short_results = !results.empty() && results[0].bits > 1 && results[0].bits <= 16;
  instruction.statement = linker.kernel.statements.size() - 1;
  return instruction;
}

Instruction& Decoder::emit(Handler handler, const std::vector<Value>& results, const std::vector<Value>& sources) {
  Instruction& instruction = append(handler, results, sources);
  fuser.note_reads(instruction);
  fuser.note_writes(instruction);
  return instruction;
}

Instruction& Decoder::emit_aside(Handler handler, const std::vector<Value>& sources) {
  return append(handler, {}, sources);
}

Instruction& Decoder::emit(Flow flow, const std::vector<Value>& results, const std::vector<Value>& sources) {
  emit(nullptr, results, sources).flow = flow;
  if (flow == Flow::Branch || flow == Flow::BranchTable) fuser.note_branch();
  return last();
}

void Decoder::assign(const Value& to, const Value& value) {
  TPCHECK_ASSERT(bool(to.high) == bool(value.high));
  const bool fresh = value.low.bank() == Bank::Frame && temporary_[value.low.index()] &&
                     last().results == (value.high ? 2 : 1) && last().result(0) == value.low;
  if (!fresh) copy_of(*this, value);
  last().slots[0] = to.low;
  if (to.high) last().slots[1] = to.high;
  last().short_results = to.bits > 1 && to.bits <= 16;
  fuser.note_writes(last());
}

void Decoder::emit_fault(FindingKind kind, const std::string& message) {
  const Handler raise = [](Warp& warp, const Instruction& instruction) {
    warp.fault(instruction, first_lane(warp.active), static_cast<FindingKind>(instruction.variant),
               warp.kernel->messages[instruction.immediate]);
  };
  emit(raise, {}, {}).variant = static_cast<uint8_t>(kind);
  last().immediate = static_cast<int64_t>(linker.kernel.messages.size());
  linker.kernel.messages.push_back(message);
}

}  // namespace tpcheck::ptx
