#pragma once

#include <any>
#include <typeindex>

#include "numeric/enclosure.h"
#include "reference/grid.h"

// All the tiles of a product may read one operand. What they derive from it is then found once.
namespace tpcheck {

// Marks grids as shared while it lives.
class SharedGrids {
 public:
  SharedGrids() = default;
  SharedGrids(const SharedGrids&) = delete;
  SharedGrids& operator=(const SharedGrids&) = delete;
  ~SharedGrids();

  void add(const Grid<Enclosure>& grid) const;
};

std::any derived_once(const Grid<Enclosure>& grid, std::pair<std::type_index, int> key,
                      const std::function<std::any()>& make);

// `make()`, which must depend only on the grid and on `variant`, and be cheap to copy.
template <class Make>
auto derived(const Grid<Enclosure>& grid, const Make& make, int variant = 0) {
  return std::any_cast<decltype(make())>(derived_once(grid, {typeid(Make), variant}, std::cref(make)));
}

}  // namespace tpcheck
