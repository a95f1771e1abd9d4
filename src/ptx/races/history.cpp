#include "ptx/races/history.h"

namespace tpcheck::ptx {
namespace {

template <typename Cell>
void split(std::vector<Cell>& cells, uint32_t halvings) {
  cells.resize(cells.size() << halvings);
  for (size_t i = cells.size(); i-- > 0;) cells[i] = cells[i >> halvings];
}

}  // namespace

void History::make_readable(Page& page) { page.readers.resize(page.writes.size()); }

void History::clear() {
  for (Page& each : pages_) {
    each.shift = Page::kUnused;
    each.readers.clear();
  }
}

void History::refine(size_t index, uint32_t shift) {
  Page& target = pages_[index];
  if (target.shift == Page::kUnused && earlier_ != nullptr) target = earlier_->pages_[index];
  if (target.shift <= shift) return;
  if (target.shift == Page::kUnused) {
    target.writes.assign(kPageBytes >> shift, {});
  } else {
    split(target.writes, target.shift - shift);
    split(target.readers, target.shift - shift);
  }
  target.shift = shift;
}

}  // namespace tpcheck::ptx
