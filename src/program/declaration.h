#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "program/program.h"

// A tensor as a file of declarations has it. docs/tensors.md describes that file.
namespace tpcheck {

namespace init {
struct Zero {};
struct External {};
struct Pattern {
  int64_t modulus = 1;
  int64_t shift = 0;
};
struct Values {
  std::vector<int64_t> values;
};
struct FloatValues {
  std::vector<uint64_t> bits;  // Each of an f64.
};
struct ConstF {
  uint64_t bits = 0;
};
struct RandomBf16 {
  uint32_t seed = 0;
  int32_t shift_milli = 0;
};
}  // namespace init

using Init = std::variant<init::Zero, init::External, init::Pattern, init::Values, init::FloatValues, init::ConstF,
                          init::RandomBf16>;

// Rows and columns, of elements or of tiles.
struct Area {
  int64_t rows = 1;
  int64_t columns = 1;

  bool operator==(const Area&) const = default;
  Area in_tiles(int side) const;
  int64_t count() const { return rows * columns; }
};

// The leading axes of a shape count as rows.
Area area_of(const Shape& shape);

struct Declaration {
  std::string name;
  Role role = Role::Input;  // Computed for an Activation.
  Area elements;
  Area tiles;
  Scalar type = Scalar::F32;  // E4M3 for Fp8.
  Space space = Space::Dram;
  Init init;
  std::optional<std::pair<int64_t, int64_t>> range;
  std::optional<int> chip;
};

// As the file spells them: "Activation", "Fp32". The second is empty for a type that it lacks.
std::string_view role_name(Role role);
std::string_view dtype_name(Scalar type);

// A list, or one declaration alone. Throws InputError, with no location, whose cause names the tensor.
std::vector<Declaration> read_declarations(const std::filesystem::path& path);
std::string to_json(std::span<const Declaration> declarations);

}  // namespace tpcheck
