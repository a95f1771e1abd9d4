#pragma once

#include <fmt/format.h>

#include <string>

#include "core/overloaded.h"
#include "program/parser.h"
#include "tests/support/test.h"

namespace tpcheck::test {

inline Program parse(const std::string& text, const ParseOptions& options = {}) {
  return parse_program(text, "folder/test.tp", options);
}

// The tree under a node, as nested calls.
inline std::string tree(const Program& program, NodeId id) {
  const Node& node = program.nodes[id];
  std::vector<std::string> parts;
  parts.reserve(node.operands.size());
  for (const NodeId operand : node.operands) parts.push_back(tree(program, operand));
  const auto call = [&](const std::string& detail) {
    return fmt::format("{}{}({})", name_of(node.operation), detail, fmt::join(parts, ", "));
  };
  return std::visit(
      Overloaded{
          [&](const op::Leaf& leaf) { return program.tensors[leaf.tensor].name; },
          [&](const op::Literal& literal) { return fmt::format("{}", literal.value.nearest); },
          [&](const op::DimValue& value) { return program.dims[value.dim].name; },
          [&](const op::Slice& slice) {
            return call(fmt::format("<{}, {}, {}>", slice.axis, slice.start.text(), slice.step));
          },
          [&](const op::Reduce& reduce) { return call(fmt::format("<{}>", reduce.axis)); },
          [&](const op::Transpose& transpose) { return call(fmt::format("<{}>", fmt::join(transpose.axes, ", "))); },
          [&](const op::Convert& convert) { return call(convert.stored ? "!" : ""); },
          [&](const auto&) { return call(""); },
      },
      node.operation);
}

inline const TensorDecl& named(const Program& program, const std::string& name) {
  const auto index = program.find_tensor(name);
  INFO(name);
  REQUIRE(index);
  return program.tensors[*index];
}

// What the output y stores.
inline std::string tree_of_y(const Program& program) {
  return tree(program, program.nodes[named(program, "y").node].operands[0]);
}

// "LINE:COLUMN: cause" of the Error that `action` throws.
template <class Error = InputError, class Action>
std::string error_from(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::to_string(error.location.line) + ":" + std::to_string(error.location.column) + ": " + error.what();
  }
  return "no error";
}

// Checks that the message begins with `place` and holds `cause`.
template <class Error = InputError>
void check_refused(const std::string& text, const std::string& place, const std::string& cause,
                   const ParseOptions& options = {}) {
  const std::string message = error_from<Error>([&] { parse(text, options); });
  INFO(text.substr(0, 400) << "\n" << message);
  CHECK(message.starts_with(place));
  CHECK(contains(message, cause));
}

}  // namespace tpcheck::test
