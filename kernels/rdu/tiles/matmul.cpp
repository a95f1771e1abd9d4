// Products of plain values. A block of the result stays in a unit's accumulators while the terms pass through.
#include <fmt/core.h>

#include "device/arithmetic.h"
#include "kernels/rdu/machine/matrix_unit.h"
#include "kernels/rdu/tiles/kernels.h"
#include "kernels/rdu/tiles/product.h"

namespace tpcheck::rdu {
namespace {

using Path = ProductPlan::Path;

constexpr int kMostTilesAcross = 4;

class FloatEngine {
 public:
  using Value = float;

  FloatEngine(Unit& unit, Stage& stage, const ProductPlan& plan, int height, int width)
      : unit_(unit),
        stage_(stage),
        plan_(plan),
        spill_(stage.rdu.machine.spill),
        rounder_(spill_.rounding, unit),
        a_(unit.tile<float>(height, unit.side())),
        b_(unit.tile<float>(unit.side(), width)),
        sums_(unit.tile<float>(height, width)),
        of_tile_(plan.by_tile ? unit.tile<float>(height, width) : Tile<float>()) {
    if (plan.path == Path::Floats && stage.operands[0].layout.shape.back() > spill_.every * unit.side())
      unit.reserve(spill_.space, int64_t{height} * width * format_of(spill_.rounding.type).bytes);
  }

  const Tile<float>& multiply(const ProductJob& job) {
    const Multiplier multiplier = plan_.path == Path::Floats ? Multiplier::Matrix : Multiplier::Vector;
    sums_.clear(job.window.rows, job.window.columns);
    for (int64_t k = job.first, tiles = 1; k < job.end; k += unit_.side(), ++tiles) {
      job.load_terms(k, unit_.side(), a_, b_);
      if (plan_.by_tile) of_tile_.clear(sums_.rows, sums_.columns);
      multiply_add(multiplier, a_, b_, plan_.by_tile ? of_tile_ : sums_);
      if (plan_.by_tile) sums_.each([&](int row, int column) { sums_[row][column] += of_tile_[row][column]; });
      if (plan_.spill && (tiles % spill_.every == 0 || k + unit_.side() >= job.end)) spill();
    }
    return sums_;
  }

 private:
  // The sums leave the accumulators, and come back as they were stored. In f32 that changes nothing.
  void spill() {
    sums_.each(
        [&](int row, int column) { sums_[row][column] = static_cast<float>(rounder_.real(sums_[row][column])); });
    if (const auto change = std::exchange(rounder_.first_change, {}))
      stage_.note(unit_.job(), {"spills", spill_.rounding, change->first, change->second});
  }

  Unit& unit_;
  Stage& stage_;
  const ProductPlan& plan_;
  const Machine::Spill& spill_;
  Rounder rounder_;
  Tile<float> a_;
  Tile<float> b_;
  Tile<float> sums_;
  Tile<float> of_tile_;
};

class ByteEngine {
 public:
  using Value = int32_t;

  ByteEngine(Unit& unit, int height, int width)
      : a_(unit.tile<int32_t>(height, unit.side())),
        b_(unit.tile<int32_t>(unit.side(), width)),
        sums_(unit.tile<int32_t>(height, width)) {}

  const Tile<int32_t>& multiply(const ProductJob& job) {
    sums_.clear(job.window.rows, job.window.columns);
    for (int64_t k = job.first; k < job.end; k += a_.pitch) {
      job.load_terms(k, a_.pitch, a_, b_);
      multiply_add(a_, b_, sums_);
    }
    return sums_;
  }

 private:
  Tile<int32_t> a_;
  Tile<int32_t> b_;
  Tile<int32_t> sums_;
};

template <class Accumulator>
class DeclaredEngine {
 public:
  using Value = typename Accumulator::Value;

  DeclaredEngine(Unit& unit, const Rounding& acc, bool is_pairwise, int64_t terms)
      : a_(unit.tile<Value>()),
        b_(unit.tile<Value>()),
        totals_(unit.tile<Value>()),
        sums_(unit, acc, is_pairwise, unit.side() * unit.side(), terms) {}

  const Tile<Value>& multiply(const ProductJob& job) {
    sums_.clear();
    totals_.resize(job.window.rows, job.window.columns);
    for (int64_t k = job.first; k < job.end; k += a_.pitch) {
      job.load_terms(k, a_.pitch, a_, b_);
      for (int term = 0; term < a_.columns; ++term) {
        sums_.add([&](const auto& put) {
          totals_.each([&](int row, int column) { put(row * a_.pitch + column, a_[row][term], b_[term][column]); });
        });
      }
    }
    totals_.each([&](int row, int column) { totals_[row][column] = sums_.total(row * a_.pitch + column); });
    return totals_;
  }

 private:
  Tile<Value> a_;
  Tile<Value> b_;
  Tile<Value> totals_;
  Sums<Accumulator> sums_;
};

std::string title_of(const ProductPlan& plan, const Split& split) {
  constexpr std::array kPaths = {"bf16 on the matrix unit", "int8 on the matrix unit", "codes on the matrix unit",
                                 "f32 on the vector unit", "as declared on the vector unit"};
  constexpr std::array kAxes = {"", "along K", "by columns", "by rows"};
  std::string path = fmt::format("matmul, {}", kPaths[static_cast<size_t>(plan.path)]);
  if (split.along == Split::Along::Nothing) return path;
  return fmt::format("{}, split {} over {} chips", path, kAxes[static_cast<size_t>(split.along)], split.shares.chips);
}

}  // namespace

void run(Stage& stage, const op::Matmul& operation) {
  const ProductPlan plan(stage.program, stage.id, stage.rdu);
  const View& a = stage.operands[0];
  const Area area = {stage.shape.rbegin()[1], stage.shape.back()};
  const int64_t terms = a.layout.shape.back();
  if (stage.is_rehearsal) stage.demand.kernel = title_of(plan, plan.split(area.rows, area.columns, terms, stage.rdu));

  const Area tiles = area.in_tiles(stage.side());
  const int64_t accumulators = stage.rdu.machine.accumulator_tiles;
  const int64_t across = std::min({tiles.columns, accumulators, int64_t{kMostTilesAcross}});
  const int width = stage.side() * static_cast<int>(across);
  const int height = stage.side() * static_cast<int>(std::min(tiles.rows, accumulators / across));
  switch (plan.path) {
    case Path::Floats:
    case Path::Vector:
      return multiply(stage, plan, height, width,
                      [&](Unit& unit) { return FloatEngine(unit, stage, plan, height, width); });
    case Path::Bytes:
      return multiply(stage, plan, height, width, [&](Unit& unit) { return ByteEngine(unit, height, width); });
    case Path::Codes: return multiply_codes(stage, plan);
    case Path::Declared: break;
  }
  const Rounding& acc = operation.accumulation.acc;
  with_accumulator(arithmetic_for_sum(acc, {a.type, stage.operands[1].type}), [&]<class Accumulator>() {
    multiply(stage, plan, stage.side(), stage.side(),
             [&](Unit& unit) { return DeclaredEngine<Accumulator>(unit, acc, plan.is_pairwise, terms); });
  });
}

}  // namespace tpcheck::rdu
