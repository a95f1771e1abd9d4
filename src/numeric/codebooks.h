#pragma once

#include <cstdint>
#include <vector>

namespace tpcheck {

// The runs of 4 or 8 codes that a format can store: a subset of the lattice of all runs of its levels.
struct Codebook {
  int width = 0;
  std::vector<int8_t> levels;  // Ascending.
  std::vector<int8_t> codes;   // `width` for each entry.
  std::vector<int> numbers;    // For each entry, the number whose digits, lowest first, are the ranks of its levels.

  int size() const { return static_cast<int>(numbers.size()); }
};

const Codebook& iq1_codebook();
const Codebook& iq2_xxs_codebook();
const Codebook& iq2_xs_codebook();
const Codebook& iq2_s_codebook();
const Codebook& iq3_xxs_codebook();
const Codebook& iq3_s_codebook();

}  // namespace tpcheck
