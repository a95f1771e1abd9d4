#pragma once

#include <utility>

#include "kernels/rdu/machine/stage.h"
#include "kernels/rdu/machine/vector_unit.h"
#include "kernels/rdu/product_plan.h"

// What all products share: blocks of the result, each chip's share of the terms, and the all-reduce.
namespace tpcheck::rdu {

// One block of one matrix of the result, over some of its terms.
struct ProductJob {
  View a;  // Each with two axes.
  View b;
  Window window;
  int64_t first = 0;
  int64_t end = 0;

  // Loads up to `count` terms from k on.
  template <class T>
  void load_terms(int64_t k, int count, Tile<T>& left, Tile<T>& right) const {
    const auto depth = static_cast<int>(std::min<int64_t>(count, end - k));
    load(a, {window.row, k, window.rows, depth}, left);
    load(b, {k, window.column, depth, window.columns}, right);
  }
};

// Adds the chips' partial sums of one block, in the machine's order and precision. Integers wrap at the end.
template <class T>
class AllReduce {
 public:
  using Accumulator = std::conditional_t<std::is_integral_v<T>, WholeAccumulator, RoundedAccumulator>;

  AllReduce(Unit& unit, const Machine::AllReduce& how, int chips, int height, int width)
      : sums(unit, std::is_integral_v<T> ? Rounding{Scalar::I64} : how.rounding, how.is_tree, height * width, chips),
        totals_(unit.tile<typename Accumulator::Value>(height, width)) {}

  void add(const Tile<T>& partial) {
    totals_.resize(partial.rows, partial.columns);
    sums.add([&](const auto& put) {
      partial.each([&](int row, int column) { put(row * totals_.pitch + column, partial[row][column], 1); });
    });
  }

  void finish(const Window& window, const Sink& result) {
    totals_.each([&](int row, int column) { totals_[row][column] = sums.total(row * totals_.pitch + column); });
    store(totals_, window, result);
    sums.clear();
  }

  Sums<Accumulator> sums;

 private:
  Tile<typename Accumulator::Value> totals_;
};

// `make(unit)` gives an engine, whose `multiply(job)` returns a tile of sums. A block has this height and width.
template <class Make>
void multiply(Stage& stage, const ProductPlan& plan, int height, int width, const Make& make) {
  const View& a = stage.operands[0];
  const View& b = stage.operands[1];
  const Sink result = stage.result();
  const Area area = {stage.shape.rbegin()[1], stage.shape.back()};
  const Area blocks = {count_parts(area.rows, height), count_parts(area.columns, width)};
  const int64_t terms = a.layout.shape.back();
  const Split split = plan.split(area.rows, area.columns, terms, stage.rdu);
  const Shares shares = split.along == Split::Along::Terms ? split.shares : Shares{terms, 1};
  const int64_t work = 1 + terms * std::min<int64_t>(area.rows, height) * width / 64;
  stage.spread(element_count(stage.shape) / area.count() * blocks.count(), work, [&](Unit& unit) {
    auto engine = make(unit);
    using T = typename decltype(engine)::Value;
    std::optional<AllReduce<T>> all_reduce;
    if (shares.chips > 1) all_reduce.emplace(unit, stage.rdu.machine.all_reduce, shares.chips, height, width);
    return [&, engine = std::move(engine), all_reduce = std::move(all_reduce)](int64_t index) mutable {
      const int64_t matrix = index / blocks.count();
      const int64_t block = index % blocks.count();
      ProductJob job = {a.with(a.layout.matrix(stage.shape, matrix)), b.with(b.layout.matrix(stage.shape, matrix)),
                        window_in(area, block / blocks.columns * height, block % blocks.columns * width, height, width),
                        0, terms};
      const Sink sink = result.with(result.layout.matrix(stage.shape, matrix));
      if (!all_reduce) return store(engine.multiply(job), job.window, sink);
      for (; job.first < terms; job.first += shares.each) {
        job.end = std::min(job.first + shares.each, terms);
        all_reduce->add(engine.multiply(job));
      }
      all_reduce->finish(job.window, sink);
      if (const auto change = std::exchange(all_reduce->sums.accumulator.first_change, {}); change && plan.all_reduce)
        stage.note(index, {"all-reduces", *plan.all_reduce, change->first, change->second});
    };
  });
}

// The product of two tensors of integer codes and scales.
void multiply_codes(Stage& stage, const ProductPlan& plan);

}  // namespace tpcheck::rdu
