// Fused attention. A unit takes a band of one head's queries, and some columns of the values. Proofs rely on this:
//   - a score adds its products in ascending order, and a logit is one FMA of it, the scale and the mask;
//   - each block of 32 keys is added from zero, and then to the rescaled sum by one FMA;
//   - probabilities are rounded before they are normalised, and the divisor adds the unrounded ones, in 32 lanes.
// Its sums stay in the unit, so nothing spills.
#include "device/arithmetic.h"
#include "kernels/rdu/machine/matrix_unit.h"
#include "kernels/rdu/machine/vector_unit.h"
#include "kernels/rdu/tiles/kernels.h"

namespace tpcheck::rdu {
namespace {

enum Operand { kQueries, kKeys, kValues, kScale, kMask };

constexpr int kKeysInBlock = 32;
constexpr int kMostSlabTiles = 4;
constexpr float kHidden = -std::numeric_limits<float>::infinity();

Multiplier multiplier_for(Scalar a, Scalar b) {
  return holds(Scalar::BF16, a) && holds(Scalar::BF16, b) ? Multiplier::Matrix : Multiplier::Vector;
}

// The logits of a band of queries, for one block of keys at a time.
class Logits {
 public:
  Logits(Unit& unit, const Stage& stage, bool causal)
      : tile(unit.tile<float>(unit.side(), kKeysInBlock)),
        stage_(stage),
        causal_(causal),
        queries_(unit.tile<float>()),
        keys_(unit.tile<float>(unit.side(), kKeysInBlock)),
        biases_(unit.tile<float>(unit.side(), kKeysInBlock)) {}

  void select(int64_t head, const Window& band) {
    const auto of_head = [&](const View& x) { return x.with(x.layout.matrix(stage_.shape, head)); };
    band_ = band;
    q_ = of_head(stage_.operands[kQueries]);
    k_ = of_head(stage_.operands[kKeys]);
    k_.layout = k_.layout.with_last(0);
    const std::array scores = {q_.layout.shape[0], k_.layout.shape[1]};
    lookahead_ = causal_ ? scores[1] - scores[0] : scores[1];
    if (stage_.operands.size() > kMask) {
      mask_ = of_head(stage_.operands[kMask]);
      mask_->layout = mask_->layout.broadcast(scores);
    }
    load(stage_.operands[kScale], {0, 0, 1, 1}, queries_);
    scale_ = queries_[0][0];
  }

  // All later keys are hidden from the whole band.
  int64_t keys() const { return std::min(k_.layout.shape[1], band_.row + band_.rows + lookahead_); }
  bool is_visible(int row, int key) const { return biases_[row][key] != kHidden; }

  void compute(int64_t first_key) {
    const auto count = static_cast<int>(std::min<int64_t>(kKeysInBlock, keys() - first_key));
    tile.clear(band_.rows, count);
    for (int64_t done = 0; done < q_.layout.shape[1]; done += stage_.side()) {
      load(q_, window_in(q_.layout.area(), band_.row, done, band_.rows, stage_.side()), queries_);
      load(k_, {done, first_key, queries_.columns, count}, keys_);
      multiply_add(multiplier_for(q_.type, k_.type), queries_, keys_, tile);
    }
    mask_ ? load(*mask_, {band_.row, first_key, band_.rows, count}, biases_) : biases_.clear(band_.rows, count);
    tile.each([&](int row, int key) {
      float& bias = biases_[row][key];
      if (mask_ && mask_->type == Scalar::Bool) bias = bias != 0 ? 0 : kHidden;
      if (first_key + key > band_.row + row + lookahead_) bias = kHidden;
      tile[row][key] = bias == kHidden ? bias : std::fma(tile[row][key], scale_, bias);
    });
  }

  Tile<float> tile;

 private:
  const Stage& stage_;
  bool causal_;
  Tile<float> queries_;
  Tile<float> keys_;
  Tile<float> biases_;
  Window band_;
  View q_;
  View k_;  // With a column for each key.
  std::optional<View> mask_;
  int64_t lookahead_ = 0;
  float scale_ = 1;
};

class AttentionKernel {
 public:
  AttentionKernel(Unit& unit, const Stage& stage, const op::Attention& operation, int slab)
      : stage_(stage),
        multiplier_(multiplier_for(operation.probabilities.type, stage.operands[kValues].type)),
        logits_(unit, stage, operation.causal),
        rounder_(operation.probabilities, unit),
        values_(unit.tile<float>(kKeysInBlock, slab)),
        sums_(unit.tile<float>(unit.side(), slab)),
        divisors_(unit.tile<float>(unit.side(), kKeysInBlock)),
        tops_(unit.cells<float>(unit.side())),
        rescales_(unit.cells<float>(unit.side())) {
    if (is_online(operation)) {
      of_block_ = unit.tile<float>(unit.side(), slab);
      return;
    }
    declared_.emplace(unit, operation.accumulation.acc, operation.accumulation.order != op::Order::Sequential,
                      unit.side() * slab, stage.operands[kKeys].layout.shape.rbegin()[1]);
  }

  void attend(int64_t head, const Window& window, const Sink& result) {
    const View& all = stage_.operands[kValues];
    const View v = all.with(all.layout.matrix(stage_.shape, head));
    logits_.select(head, window);
    sums_.clear(window.rows, window.columns);
    divisors_.clear(window.rows, kKeysInBlock);
    std::ranges::fill(tops_, kHidden);
    if (declared_) find_maxima();
    for (int64_t first = 0; first < logits_.keys(); first += kKeysInBlock) {
      logits_.compute(first);
      load(v, {first, window.column, logits_.tile.columns, window.columns}, values_);
      weigh();
      declared_ ? add_as_declared() : add_block();
    }
    normalise();
    store(sums_, window, result.with(result.layout.matrix(stage_.shape, head)));
  }

 private:
  void raise_tops() {
    logits_.tile.each([&](int row, int key) { tops_[row] = std::fmax(tops_[row], logits_.tile[row][key]); });
  }

  // With the maxima known, nothing is rescaled, so the keys can be added in any declared way.
  void find_maxima() {
    declared_->clear();
    for (int64_t first = 0; first < logits_.keys(); first += kKeysInBlock) {
      logits_.compute(first);
      raise_tops();
    }
  }

  // Turns the logits into rounded probabilities, short of their divisor.
  void weigh() {
    Tile<float>& weights = logits_.tile;
    const auto shift = [&](int row) { return tops_[row] == kHidden ? 0 : tops_[row]; };
    rescales_ = tops_;
    raise_tops();
    for (int row = 0; row < weights.rows; ++row) rescales_[row] -= shift(row);
    apply(Library::Exp, rescales_.data(), weights.rows);
    weights.each([&](int row, int key) { weights[row][key] -= shift(row); });
    for (int row = 0; row < weights.rows; ++row) apply(Library::Exp, weights[row], weights.columns);
    divisors_.each([&](int row, int key) {
      divisors_[row][key] =
          std::fma(divisors_[row][key], rescales_[row], key < weights.columns ? weights[row][key] : 0);
    });
    weights.each([&](int row, int key) { weights[row][key] = static_cast<float>(rounder_.real(weights[row][key])); });
  }

  // A hidden key's value may be anything, and zero times that is not zero unless it is finite.
  void add_block() {
    const Tile<float>& weights = logits_.tile;
    of_block_.clear(sums_.rows, sums_.columns);
    bool is_finite = true;
    values_.each([&](int key, int column) { is_finite &= std::isfinite(values_[key][column]); });
    if (is_finite) {
      multiply_add(multiplier_, weights, values_, of_block_);
    } else {
      weights.each([&](int row, int key) {
        for (int column = 0; column < values_.columns && logits_.is_visible(row, key); ++column)
          of_block_[row][column] = std::fma(weights[row][key], values_[key][column], of_block_[row][column]);
      });
    }
    sums_.each([&](int row, int column) {
      sums_[row][column] = std::fma(sums_[row][column], rescales_[row], of_block_[row][column]);
    });
  }

  void add_as_declared() {
    for (int key = 0; key < values_.rows; ++key) {
      declared_->add([&](const auto& put) {
        sums_.each([&](int row, int column) {
          put(row * sums_.pitch + column, logits_.tile[row][key],
              logits_.is_visible(row, key) ? values_[key][column] : 0);
        });
      });
    }
  }

  // A row with no visible key is zeros.
  void normalise() {
    for (int row = 0; row < sums_.rows; ++row) {
      float* lanes = divisors_[row];
      for (int apart = 1; apart < kKeysInBlock; apart *= 2) {
        for (int lane = 0; lane < kKeysInBlock; lane += 2 * apart) lanes[lane] += lanes[lane + apart];
      }
      for (int column = 0; column < sums_.columns; ++column) {
        const double sum = declared_ ? declared_->total(row * sums_.pitch + column) : sums_[row][column];
        sums_[row][column] = lanes[0] == 0 ? 0 : static_cast<float>(sum / lanes[0]);
      }
    }
  }

  const Stage& stage_;
  Multiplier multiplier_;  // Of probabilities and values.
  Logits logits_;
  Rounder rounder_;
  Tile<float> values_;
  Tile<float> sums_;
  Tile<float> divisors_;
  std::vector<float> tops_;
  std::vector<float> rescales_;
  Tile<float> of_block_;
  std::optional<Sums<RoundedAccumulator>> declared_;
};

}  // namespace

void run(Stage& stage, const op::Attention& operation) {
  const Sink result = stage.result();
  const Area area = {stage.shape.rbegin()[1], stage.shape.back()};
  const Area tiles = area.in_tiles(stage.side());
  const int slab = stage.side() * static_cast<int>(std::min<int64_t>(tiles.columns, kMostSlabTiles));
  const int64_t slabs = count_parts(area.columns, slab);
  const int64_t work = stage.operands[kKeys].layout.shape.rbegin()[1] * slab;
  stage.spread(element_count(stage.shape) / area.count() * tiles.rows * slabs, work, [&](Unit& unit) {
    return [&, kernel = AttentionKernel(unit, stage, operation, slab)](int64_t job) mutable {
      const Window window =
          window_in(area, job / slabs % tiles.rows * stage.side(), job % slabs * slab, stage.side(), slab);
      kernel.attend(job / slabs / tiles.rows, window, result);
    };
  });
}

}  // namespace tpcheck::rdu
