// The largest values of each row. Each pass over a band finds as many more as a tile has columns.
#include <cmath>

#include "device/arithmetic.h"
#include "kernels/rdu/tiles/band.h"
#include "kernels/rdu/tiles/kernels.h"

namespace tpcheck::rdu {
namespace {

template <class T>
struct Entry {
  T value = 0;
  int64_t index = -1;
};

// NaN is above infinity, as NumPy sorts it. Ties go to the lowest index.
template <class T>
bool precedes(const Entry<T>& a, const Entry<T>& b) {
  if (std::isnan(a.value) != std::isnan(b.value)) return std::isnan(a.value);
  return a.value > b.value || (!(a.value < b.value) && a.index < b.index);
}

template <class T>
class Ranking {
 public:
  Ranking(Unit& unit, const View& x)
      : band_(unit, x),
        best_(unit.tile<Entry<T>>()),
        last_(unit.cells<Entry<T>>(unit.side())),
        values_(unit.tile<T>()),
        indices_(unit.tile<int64_t>()) {}

  void rank(int64_t job, const Sink& result, bool gives_indices) {
    band_.select(job);
    const int64_t count = result.layout.shape.back();
    for (int64_t found = 0; found < count; found += best_.pitch) {
      const Window window = band_.results(found, static_cast<int>(std::min<int64_t>(best_.pitch, count - found)));
      best_.clear(window.rows, window.columns);
      band_.sweep([&](const Tile<T>& tile, const Window& at) {
        tile.each([&](int row, int column) {
          const Entry<T> entry = {tile[row][column], at.column + column};
          if (found == 0 || precedes(last_[row], entry)) offer(best_[row], window.columns, entry);
        });
      });
      best_.each([&](int row, int column) {
        last_[row] = best_[row][column];
        values_[row][column] = last_[row].value;
        indices_[row][column] = last_[row].index;
      });
      gives_indices ? store(indices_, window, result) : store(values_, window, result);
    }
  }

 private:
  // The places are in order, and the empty ones come last.
  static void offer(Entry<T>* places, int count, const Entry<T>& entry) {
    int at = count;
    for (; at > 0 && (places[at - 1].index < 0 || precedes(entry, places[at - 1])); --at) {
      if (at < count) places[at] = places[at - 1];
    }
    if (at < count) places[at] = entry;
  }

  Band<T> band_;
  Tile<Entry<T>> best_;
  std::vector<Entry<T>> last_;  // That each row's earlier passes found.
  Tile<T> values_;
  Tile<int64_t> indices_;
};

}  // namespace

void run(Stage& stage, const op::TopK& operation) {
  const View& x = stage.operands[0];
  const Sink result = stage.result();
  with_values(exact_arithmetic(x.type), [&]<class T>() {
    for_each_band(stage, x, [&](Unit& unit) {
      return [&, ranking = Ranking<T>(unit, x)](int64_t job) mutable { ranking.rank(job, result, operation.indices); };
    });
  });
}

}  // namespace tpcheck::rdu
