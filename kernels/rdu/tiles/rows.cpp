// Reductions, scans and the normalising operations, on the vector unit. Proofs rely on exactly this:
//   - a sum that is not `sequential` is a tree that joins neighbours, within a tile and then across tiles;
//   - the maximum is found first and subtracted, and layernorm takes two passes;
//   - a square is fused with its addition, and each division is correctly rounded.
#include "device/arithmetic.h"
#include "kernels/rdu/machine/vector_unit.h"
#include "kernels/rdu/tiles/band.h"
#include "kernels/rdu/tiles/kernels.h"

namespace tpcheck::rdu {
namespace {

template <class Accumulator>
class RowKernel {
 public:
  using T = typename Accumulator::Value;

  RowKernel(Unit& unit, const View& x, Sink result, const op::Accumulation& accumulation)
      : band_(unit, x),
        result_(std::move(result)),
        sums_(unit, accumulation.acc, accumulation.order != op::Order::Sequential, unit.side(), band_.length()),
        shifts_(unit.tile<T>(unit.side(), 1)),
        totals_(unit.tile<T>(unit.side(), 1)) {}

  void reduce(int64_t job, op::Reduce::Kind kind) {
    using enum op::Reduce::Kind;
    select(job);
    switch (kind) {
      case Max: fold(totals_, maximum<T>); break;
      case Min: fold(totals_, minimum<T>); break;
      case Sum: sum(); break;
      case Mean: mean(); break;
      case CumulativeSum: return scan();
      case LogSumExp:
        sum_exponentials();
        apply(Library::Log, totals_[0], band_.rows());
        for (int row = 0; row < band_.rows(); ++row) *totals_[row] += *shifts_[row];
        break;
    }
    store(totals_, band_.results(0, 1), result_);
  }

  void normalize(int64_t job, op::Normalize::Kind kind, T eps) {
    using enum op::Normalize::Kind;
    select(job);
    if (kind == Softmax || kind == LogSoftmax) return softmax(kind == LogSoftmax);
    if (kind == LayerNorm) {
      mean();
      std::swap(shifts_, totals_);
    }
    add([&](Tile<T>& tile) { subtract_shifts(tile); }, true);
    if (kind != L2Norm) divide_by_length();
    for (int row = 0; row < band_.rows(); ++row) *totals_[row] = std::sqrt(*totals_[row] + eps);
    write([](Tile<T>&) {}, std::divides<>());
  }

 private:
  void select(int64_t job) {
    band_.select(job);
    shifts_.clear(band_.rows(), 1);
    totals_.clear(band_.rows(), 1);
  }

  template <class Join>
  void fold(Tile<T>& into, const Join& join) {
    band_.sweep([&](const Tile<T>& tile, const Window& window) {
      tile.each([&](int row, int column) {
        *into[row] = window.column + column == 0 ? tile[row][0] : join(*into[row], tile[row][column]);
      });
    });
  }

  void add_column(const Tile<T>& tile, int column, bool squares) {
    sums_.add([&](const auto& put) {
      for (int row = 0; row < tile.rows; ++row) put(row, tile[row][column], squares ? tile[row][column] : 1);
    });
  }

  // `prepare` turns a tile into its terms, or their roots.
  template <class Prepare>
  void add(const Prepare& prepare, bool squares) {
    sums_.clear();
    band_.sweep([&](Tile<T>& tile, const Window&) {
      prepare(tile);
      for (int column = 0; column < tile.columns; ++column) add_column(tile, column, squares);
    });
    for (int row = 0; row < band_.rows(); ++row) *totals_[row] = sums_.total(row);
  }

  void sum() {
    add([](Tile<T>&) {}, false);
  }

  // Even where f32 does not hold the length.
  void divide_by_length() {
    for (int row = 0; row < band_.rows(); ++row)
      *totals_[row] = static_cast<T>(static_cast<double>(*totals_[row]) / static_cast<double>(band_.length()));
  }

  void mean() {
    sum();
    divide_by_length();
  }

  void scan() {
    sums_.clear();
    band_.sweep([&](Tile<T>& tile, const Window& window) {
      for (int column = 0; column < tile.columns; ++column) {
        add_column(tile, column, false);
        for (int row = 0; row < tile.rows; ++row) tile[row][column] = sums_.total(row);
      }
      store(tile, window, result_);
    });
  }

  void subtract_shifts(Tile<T>& tile) const {
    tile.each([&](int row, int column) { tile[row][column] -= *shifts_[row]; });
  }

  static void exponentiate(Tile<T>& tile) {
    for (int row = 0; row < tile.rows; ++row) apply(Library::Exp, tile[row], tile.columns);
  }

  // A row of -inf totals 0, and one with +inf totals +inf.
  void sum_exponentials() {
    fold(shifts_, maximum<T>);
    for (int row = 0; row < band_.rows(); ++row) *shifts_[row] = std::isinf(*shifts_[row]) ? 0 : *shifts_[row];
    add(
        [&](Tile<T>& tile) {
          subtract_shifts(tile);
          exponentiate(tile);
        },
        false);
  }

  void softmax(bool in_logs) {
    sum_exponentials();
    for (int row = 0; row < band_.rows(); ++row) *totals_[row] = *totals_[row] == 0 ? 1 : *totals_[row];
    if (!in_logs) return write(exponentiate, std::divides<>());
    apply(Library::Log, totals_[0], band_.rows());
    write([](Tile<T>&) {}, std::minus<>());
  }

  // `finish(prepare(x - shift), total)`
  template <class Prepare, class Finish>
  void write(const Prepare& prepare, const Finish& finish) {
    band_.sweep([&](Tile<T>& tile, const Window& window) {
      subtract_shifts(tile);
      prepare(tile);
      tile.each([&](int row, int column) { tile[row][column] = finish(tile[row][column], *totals_[row]); });
      store(tile, window, result_);
    });
  }

  Band<T> band_;
  Sink result_;
  Sums<Accumulator> sums_;
  Tile<T> shifts_;  // One column each.
  Tile<T> totals_;
};

}  // namespace

void run(Stage& stage, const op::Reduce& operation) {
  const View x = stage.operands[0].with(stage.operands[0].layout.with_last(operation.axis));
  const Sink packed = stage.result();
  const Sink result = packed.with(packed.layout.with_last(operation.axis));
  with_accumulator(arithmetic_for(operation, x.type), [&]<class Accumulator>() {
    for_each_band(stage, x, [&](Unit& unit) {
      return [&, kernel = RowKernel<Accumulator>(unit, x, result, operation.accumulation)](int64_t job) mutable {
        kernel.reduce(job, operation.kind);
      };
    });
  });
}

void run(Stage& stage, const op::Normalize& operation) {
  const View& x = stage.operands[0];
  const Sink result = stage.result();
  const Scalar arithmetic = real_arithmetic(operation.accumulation.acc, x.type);
  const double eps = round_to(operation.eps, arithmetic);
  const auto normalize = [&]<class Accumulator>() {
    for_each_band(stage, x, [&](Unit& unit) {
      return [&, kernel = RowKernel<Accumulator>(unit, x, result, operation.accumulation)](int64_t job) mutable {
        kernel.normalize(job, operation.kind, static_cast<typename Accumulator::Value>(eps));
      };
    });
  };
  arithmetic == Scalar::F32 ? normalize.operator()<SingleAccumulator>() : normalize.operator()<RoundedAccumulator>();
}

}  // namespace tpcheck::rdu
