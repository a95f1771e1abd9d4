#include "ptx/races/history.h"

namespace tpcheck::ptx {
namespace {

template <typename Cell>
void split(std::vector<Cell>& cells, uint32_t halvings) {
  cells.resize(cells.size() << halvings);
  for (size_t i = cells.size(); i-- > 0;) cells[i] = cells[i >> halvings];
}

}  // namespace

History History::of_shared(size_t bytes) {
  History history = of_global(bytes, nullptr);
  history.summaries.resize(history.pages_.size());
  return history;
}

History History::of_global(size_t bytes, const History* earlier) {
  History history;
  history.pages_.resize((bytes + kPageBytes - 1) / kPageBytes);
  history.earlier_ = earlier;
  if (earlier != nullptr) history.pending_reads = earlier->pending_reads;
  return history;
}

void History::make_readable(Page& page) { page.readers.resize(page.writes.size()); }

void History::clear() {
  for (Page& each : pages_) {
    each.shift = Page::kUnused;
    each.readers.clear();
  }
  for (Summary& each : summaries) {
    each.writes.clear();
    each.reads.clear();
    each.thread_write = 0;
  }
  pending_reads.clear();
  lost_writes.clear();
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
