#include "checkers/audit/stage.h"

#include <fmt/core.h>

#include <algorithm>

#include "data/encoded.h"
#include "program/parser.h"
#include "reference/evaluate.h"
#include "reference/walk.h"

namespace tpcheck::auditing {
namespace {

constexpr int64_t kValuesOfHeadPart = 1 << 22;

[[noreturn]] void refuse_unread(const Model& model, const std::string& name) {
  throw Unsupported({}, fmt::format("models/{} has no use for the tensor {}", model.program, model.weight(name).name));
}

std::vector<std::string> names_from(const Model& model, const std::string& prefix) {
  std::vector<std::string> names;
  std::ranges::copy_if(model.names, std::back_inserter(names),
                       [&](const auto& name) { return name.starts_with(prefix); });
  return names;
}

}  // namespace

std::vector<Call> body_of(const Model& model) {
  std::vector<Call> calls = {{"embedding", "embed(x)", names_from(model, "position_embd.")}};
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    const std::string name = fmt::format("blk.{}", layer);
    calls.push_back({name, fmt::format("block(x, {})", layer), names_from(model, name + ".")});
  }
  calls.push_back({"output_norm", "finish(x)", names_from(model, "output_norm.")});
  std::set<std::string> used = {kEmbedding, kOutput};
  for (const Call& call : calls) used.insert(call.tensors.begin(), call.tensors.end());
  for (const std::string& name : model.names) {
    if (!used.contains(name)) refuse_unread(model, name);
  }
  return calls;
}

std::vector<Call> head_of(const Model& model) {
  const int64_t each = std::max<int64_t>(kValuesOfHeadPart / model.width / 256, 1) * 256;
  std::vector<Call> calls;
  for (int64_t first = 0; first < model.vocabulary; first += each)
    calls.push_back({"logits", "logits(x)", {kOutput}, {{first, std::min(each, model.vocabulary - first)}}});
  return calls;
}

Tensor embedded(const Setup& setup, const Precision& precision) {
  return as_floats(values_of(setup.model.served(
      kEmbedding, precision, [&](const StoredTensor& table) { return rows_at(table, setup.tokens); })));
}

Stage::Stage(const Setup& setup, const Precision& precision, const Call& call)
    : setup_(setup), call_(call), catalog_(std::make_shared<Catalog>()) {
  const Model& model = setup.model;
  const auto part = [&](const StoredTensor& all) {
    return call.rows ? rows_of(all, call.rows->first, call.rows->second) : all;
  };
  catalog_->metadata = model.metadata;
  for (const std::string& name : call.tensors) {
    catalog_->add(name, model.served(name, precision, part));
    ideals_[name] = model.ideal(name, part);
  }
  catalog_->add("output_norm.weight", model.served("output_norm.weight", precision));
  if (model.rope_factors) catalog_->add("rope_freqs.weight", *model.rope_factors);
  const std::map<std::string, std::string_view> files = {
#include "models.inc"
  };
  const ParseOptions options = {.checkpoint = "the model", .served = catalog_, .texts = files};
  try {
    program = parse_program(fmt::format("import \"{}\"\ninput x : f32[{}, {}]\noutput out : f32 = {}", model.program,
                                        setup.tokens.size(), model.width, call.expression),
                            "audit", options);
  } catch (const InputError& error) {
    throw Unsupported({},
                      fmt::format("{} does not fit models/{}: {}", call.name, to_string(error.location), error.what()));
  }
  input = program.find_tensor("x").value();
  output = program.tensors[program.find_tensor("out").value()].node;
  for (const std::string& name : call.tensors) {
    const auto is_it = [&](const TensorDecl& tensor) {
      return tensor.loaded() != nullptr && tensor.loaded()->name == name;
    };
    if (std::ranges::none_of(program.tensors, is_it)) refuse_unread(model, name);
  }
  if (!call.rows &&
      shape_at(program.nodes[output].shape, program.largest_sizes()) != Shape{std::ssize(setup.tokens), model.width})
    throw Unsupported({}, fmt::format("{} changes the shape of the hidden state", call.name));
}

Stage::~Stage() {
  for (const std::string& name : call_.tensors) setup_.model.release(name);
}

Stage::Values Stage::run(const Tensor& x, Detail detail) const {
  Case given = constant_part(program, program.largest_sizes());
  given.values[input] = x;
  given.choice_seed = setup_.seed;
  const std::unique_ptr<Target> target = setup_.target_for(program);
  RunResult result = target->start(given)->step({}, detail);
  if (!result.findings.empty()) throw Unsupported({}, fmt::format("in {}, {}", call_.name, result.findings[0].message));
  for (NodeId id = 0; id < std::ssize(program.nodes); ++id) {
    if (const auto* leaf = std::get_if<op::Leaf>(&program.nodes[id].operation))
      result.values[id] = given.values.at(leaf->tensor);
  }
  return std::move(result.values);
}

// What does not depend on the input has one grid, which serves them all.
std::vector<Grid<Enclosure>> Stage::ideals(const std::vector<Grid<Enclosure>>& inputs) const {
  using Grids = std::vector<Grid<Enclosure>>;
  const Scope scope = {box_of(program.largest_sizes())};
  const auto evaluate = [&](NodeId id, const std::map<NodeId, Grids>& values) -> Grids {
    const Node& node = program.nodes[id];
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) {
      if (leaf->tensor == input) return inputs;
      const data::Load& load = *program.tensors[leaf->tensor].loaded();
      const auto own = ideals_.find(load.name);
      const bool is_served =
          own == ideals_.end() || own->second.bytes.bytes().data() == served(load.name).bytes.bytes().data();
      return {reference::enclose(is_served            ? load.stored
                                 : own->second.blocks ? values_of(own->second)
                                                      : own->second.bytes)};
    }
    size_t count = 1;
    for (const NodeId operand : node.operands) count = std::max(count, values.at(operand).size());
    Grids results(count);
    parallel_for(std::ssize(results), 1, [&](int64_t i, int64_t) {
      Grids operands;
      for (const NodeId operand : node.operands) operands.push_back(values.at(operand)[i % values.at(operand).size()]);
      results[i] = reference::evaluate(program, node, operands, scope);
    });
    return results;
  };
  return walk<Grids>(program, {output}, evaluate).at(output);
}

const std::string* Stage::weight_at(NodeId node) const {
  if (std::holds_alternative<op::Transpose>(program.nodes[node].operation)) node = program.nodes[node].operands[0];
  const auto* leaf = std::get_if<op::Leaf>(&program.nodes[node].operation);
  const data::Load* load = leaf == nullptr ? nullptr : program.tensors[leaf->tensor].loaded();
  return load != nullptr && ideals_.contains(load->name) ? &load->name : nullptr;
}

std::vector<int> Stage::activations() const {
  std::vector<int> own;
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    const TensorDecl& tensor = program.tensors[index];
    if (tensor.role == Role::Output || (tensor.role == Role::Computed && tensor.name.starts_with("block.") &&
                                        std::ranges::count(tensor.name, '.') == 1))
      own.push_back(index);
  }
  return own;
}

std::string Stage::name_of(NodeId node) const {
  for (const int index : activations()) {
    const TensorDecl& tensor = program.tensors[index];
    if (tensor.node >= node && tensor.role != Role::Output)
      return call_.name + tensor.name.substr(tensor.name.find('.'));
  }
  return call_.name.starts_with("blk.") ? call_.name + ".out" : call_.name;
}

}  // namespace tpcheck::auditing
