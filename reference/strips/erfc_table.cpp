#include "reference/strips/erfc_table.h"

#include <numbers>

#include "numeric/library.h"
#include "reference/strips/loops.h"

namespace tpcheck::reference::strips {

const ErfcTable& erfc_table() {
  static const ErfcTable table = [] {
    constexpr auto kCount = static_cast<size_t>(2 * kLargestOfErfc * ErfcTable::kNodesPerUnit) + kLanesOfLibrary;
    ErfcTable made;
    for (size_t i = 0; i < kCount; ++i) {
      const double node = static_cast<double>(i) / ErfcTable::kNodesPerUnit - kLargestOfErfc;
      made.values.push_back(node);
      made.slopes.push_back(-node * node);
    }
    library_values(Library::Erfc, made.values.data(), made.values.data(), kCount);
    library_values(Library::Exp, made.slopes.data(), made.slopes.data(), kCount);
    for (double& slope : made.slopes) slope *= 2 * std::numbers::inv_sqrtpi;
    return made;
  }();
  return table;
}

}  // namespace tpcheck::reference::strips
