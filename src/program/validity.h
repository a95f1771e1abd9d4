#pragma once

#include <map>
#include <span>

#include "program/declaration.h"

// The rules that tensor declarations must keep. Each throws InputError, whose cause names the tensor.
namespace tpcheck {

// Only a state or a computed tensor is in SRAM.
void check_placement(const TensorDecl& tensor);

// Of one file: the shards `NAME_c0`, `NAME_c1`, ... are on the chips of their numbers, and none is missing.
void check_shards(std::span<const Declaration> declarations);

// The side of the tiles that every declaration counts: that of one of the program's targets, or 32 beside CUDA's 16.
std::optional<int> tile_of_declarations(const Program& program);

// Each Output and Activation of a file is defined. No Output is read, and each Activation is. `reads` has the place at
// which each tensor is first read.
void check_roles(const Program& program, const std::map<int, Location>& reads);

inline constexpr int kCudaTile = 16;

}  // namespace tpcheck
