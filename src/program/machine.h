#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "numeric/format.h"

// The model of an RDU, as data. docs/rdu.md describes its file.
namespace tpcheck {

enum class Space : uint8_t { Dram, Hbm, Sram };
inline constexpr std::array kSpaces = {Space::Dram, Space::Hbm, Space::Sram};

// "DRAM", "HBM", "SRAM".
std::string_view name_of(Space space);

// A number of bytes in each space.
struct Bytes {
  std::array<int64_t, kSpaces.size()> in = {};

  int64_t& operator[](Space space) { return in[static_cast<size_t>(space)]; }
  int64_t operator[](Space space) const { return in[static_cast<size_t>(space)]; }
};

struct Machine {
  // How the matrix unit adds the terms of a float product.
  enum class Order : uint8_t {
    Ascending,
    ByTile,  // Each tile's terms from zero, and then to the accumulator.
  };
  // The matrix unit's float sums leave its accumulators after `every` tiles of terms, and at the end.
  struct Spill {
    int64_t every = 1;
    Space space = Space::Sram;
    Rounding rounding;
  };
  // Adds the chips' partial sums: in the order of the chips, or in a tree that joins neighbours.
  struct AllReduce {
    bool is_tree = false;
    Rounding rounding;
  };

  std::string name;
  int tile = 0;  // The length of a side.
  int64_t units = 0;
  int accumulator_tiles = 0;  // Of one unit.
  Bytes capacity;             // Of one chip.
  Order order = Order::Ascending;
  Spill spill;
  AllReduce all_reduce;
};

inline constexpr int kWidestTile = 128;
inline constexpr std::string_view kDefaultMachine = "sn40l";

std::vector<std::string> shipped_machines();
// Both throw InputError. What a file leaves out is as in the default machine.
Machine shipped_machine(std::string_view name);
Machine read_machine(const std::filesystem::path& path);

// Some chips of one machine.
struct Rdu {
  Machine machine;
  int chips = 1;
  bool splits_k = true;  // Where the plan permits it. Otherwise a product is split by its result.
};

// Where a program puts a tensor on an RDU. Without a chip, it is on all of them.
struct Placement {
  std::optional<Space> space;
  std::optional<int> chip;
};

}  // namespace tpcheck
