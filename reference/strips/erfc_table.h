#pragma once

#include <vector>

namespace tpcheck::reference::strips {

// SLEEF's erfc, and the size of its slope, at evenly spaced nodes from -kLargestOfErfc to kLargestOfErfc. A short
// series from the nearest is several times as fast as SLEEF itself.
struct ErfcTable {
  static constexpr int kNodesPerUnit = 256;

  std::vector<double> values;
  std::vector<double> slopes;
};

const ErfcTable& erfc_table();

}  // namespace tpcheck::reference::strips
