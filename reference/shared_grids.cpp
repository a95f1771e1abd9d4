#include "reference/shared_grids.h"

#include <list>
#include <map>
#include <mutex>

namespace tpcheck {
namespace {

// Less is not worth a lock.
constexpr int64_t kFewestCells = 2 * kTaskCells;

// It holds the grid, so that no other takes the address of its cells.
struct Entry {
  Entry(const SharedGrids* owner, Grid<Enclosure> grid) : owner(owner), grid(std::move(grid)) {}

  const SharedGrids* owner;
  Grid<Enclosure> grid;
  std::mutex mutex;
  std::map<std::pair<std::type_index, int>, std::any> results;
};

std::mutex mutex;
std::list<std::shared_ptr<Entry>> entries;

std::shared_ptr<Entry> entry_of(const Grid<Enclosure>& grid) {
  if (grid.size() < kFewestCells) return nullptr;
  const std::scoped_lock lock(mutex);
  const auto found = std::ranges::find_if(entries, [&](const auto& entry) {
    return &entry->grid[0] == &grid[0] && entry->grid.shape() == grid.shape() &&
           entry->grid.extents() == grid.extents();
  });
  return found != entries.end() ? *found : nullptr;
}

}  // namespace

SharedGrids::~SharedGrids() {
  const std::scoped_lock lock(mutex);
  entries.remove_if([&](const auto& entry) { return entry->owner == this; });
}

void SharedGrids::add(const Grid<Enclosure>& grid) const {
  const std::scoped_lock lock(mutex);
  if (grid.size() >= kFewestCells) entries.push_back(std::make_shared<Entry>(this, grid));
}

std::any derived_once(const Grid<Enclosure>& grid, std::pair<std::type_index, int> key,
                      const std::function<std::any()>& make) {
  const std::shared_ptr<Entry> entry = entry_of(grid);
  if (!entry) return make();
  const std::scoped_lock lock(entry->mutex);
  std::any& result = entry->results[key];
  if (!result.has_value()) result = make();
  return result;
}

}  // namespace tpcheck
