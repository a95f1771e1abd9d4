#include "program/validity.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace tpcheck {
namespace {

constexpr int kRduTile = 32;

// The whole tensor's name, and the shard's number.
std::optional<std::pair<std::string, int>> shard_named(const std::string& name) {
  const size_t mark = name.rfind("_c");
  if (mark == std::string::npos) return std::nullopt;
  uint16_t number = 0;
  const auto [end, error] = std::from_chars(name.data() + mark + 2, name.data() + name.size(), number);
  if (error != std::errc() || end != name.data() + name.size()) return std::nullopt;
  return {{name.substr(0, mark), number}};
}

}  // namespace

void check_placement(const TensorDecl& tensor) {
  if (tensor.placement.space != Space::Sram || tensor.role == Role::State || tensor.role == Role::Computed ||
      tensor.role == Role::Scratch)
    return;
  throw InputError(tensor.location, fmt::format("the {} `{}` cannot be in SRAM, which holds only an Activation or a "
                                                "State: use HBM or DRAM",
                                                role_name(tensor.role), tensor.name));
}

void check_shards(std::span<const Declaration> declarations) {
  std::map<std::string, std::map<int, const Declaration*>> wholes;
  for (const Declaration& declaration : declarations) {
    if (const auto shard = shard_named(declaration.name)) wholes[shard->first][shard->second] = &declaration;
  }
  for (const auto& [whole, shards] : wholes) {
    if (shards.size() < 2 ||
        std::ranges::none_of(shards, [](const auto& entry) { return entry.second->chip.has_value(); }))
      continue;
    for (int expected = 0; const auto& [number, shard] : shards) {
      if (shard->chip != number) {
        throw InputError({}, fmt::format("`{}`: {}, and this shard of `{}` belongs on chip {}", shard->name,
                                         shard->chip ? fmt::format("`chip` is {}", *shard->chip) : "`chip` is missing",
                                         whole, number));
      }
      if (number != expected)
        throw InputError({}, fmt::format("`{}`: the shard `{}_c{}` before it is missing, so chip {} has none",
                                         shard->name, whole, expected, expected));
      ++expected;
    }
  }
}

std::optional<int> tile_of_declarations(const Program& program) {
  std::vector<int> sides;
  for (const TargetSpec& target : program.targets) {
    if (target.rdu) sides.push_back(target.rdu->machine.tile);
  }
  if (sides.size() < program.targets.size()) sides.insert(sides.end(), {kRduTile, kCudaTile});
  bool has_any = false;
  for (const TensorDecl& tensor : program.tensors) {
    if (!tensor.declared) continue;
    has_any = true;
    const Area elements = tensor.declared->elements;
    const Area tiles = tensor.declared->tiles;
    const int side = sides.front();
    std::erase_if(sides, [&](int other) { return elements.in_tiles(other) != tiles; });
    if (!sides.empty()) continue;
    throw InputError(tensor.location,
                     fmt::format("the tile grid of `{0}` is {1} x {2}, which does not match its shape: {3} x {4} "
                                 "elements take {5} x {6} tiles of {7} x {7}",
                                 tensor.name, tiles.rows, tiles.columns, elements.rows, elements.columns,
                                 elements.in_tiles(side).rows, elements.in_tiles(side).columns, side));
  }
  return has_any ? std::optional(sides.front()) : std::nullopt;
}

void check_roles(const Program& program, const std::map<int, Location>& reads) {
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    const TensorDecl& tensor = program.tensors[index];
    if (!tensor.declared || (tensor.role != Role::Output && tensor.role != Role::Computed)) continue;
    if (tensor.node < 0) {
      throw InputError(tensor.location, fmt::format("the {0} `{1}` is never stored: add `{1} = EXPR`",
                                                    role_name(tensor.role), tensor.name));
    }
    if (tensor.role == Role::Output && reads.contains(index)) {
      throw InputError(reads.at(index), fmt::format("the Output `{}` is write-only: read an Activation, and define the "
                                                    "Output from that",
                                                    tensor.name));
    }
    if (tensor.role == Role::Computed && !reads.contains(index) && !program.has_launches()) {
      throw InputError(tensor.location,
                       fmt::format("the Activation `{}` is never read: use it, or make it an Output", tensor.name));
    }
  }
}

}  // namespace tpcheck
