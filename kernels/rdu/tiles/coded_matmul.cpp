// Quantized rows by a quantized activation. The matrix unit gives the exact dot of each run of codes. The vector unit
// scales it, takes the run's offset away, and adds that in f32. No stored block sum is read.
#include "data/block_groups.h"
#include "data/scaled_codes.h"
#include "kernels/rdu/machine/matrix_unit.h"
#include "kernels/rdu/tiles/product.h"

namespace tpcheck::rdu {
namespace {

constexpr int kStepsOfLowWord = 128;

// A tensor's values as `scale * code - offset`. A code of two words is 128 times the first, plus the second.
struct Unpacked {
  explicit Unpacked(const Tensor& values) {
    const auto add_word = [&](std::span<const std::byte> bytes) {
      words.emplace_back(Scalar::I8, values.shape(), bytes.first(values.size()), nullptr);
    };
    const auto* scaled = std::get_if<ScaledCodes>(&values.encoded()->encoding);
    if (scaled == nullptr) {
      groups = groups_of(values);
      add_word(std::as_bytes(std::span(groups.codes)));
      return;
    }
    const ScaledLayout layout(*scaled, values.shape());
    const std::span<const std::byte> bytes = values.in_memory().bytes();
    add_word(bytes);
    if (scaled->code == ScaledCodes::Code::TwoInt8) add_word(bytes.subspan(layout.low_words_at));
    for (int64_t i = 0; i < layout.scale_count; ++i)
      groups.scales.push_back(layout.scale(bytes.data(), i) / static_cast<float>(weight_of(0)));
    groups.offsets.resize(groups.scales.size());
  }

  int64_t weight_of(size_t word) const { return word + 1 < words.size() ? kStepsOfLowWord : 1; }
  bool has_offsets() const { return groups.form.has_minimum || groups.form.delta != 0; }

  BlockGroups groups;
  std::vector<Tensor> words;
};

// What one run of a line needs besides its codes.
struct Factors {
  float scale = 0;
  float offset = 0;
  int64_t code_sum = 0;
};

class CodeEngine {
 public:
  using Value = float;

  CodeEngine(Unit& unit, const ProductPlan& plan, const std::optional<Unpacked>& a, const std::optional<Unpacked>& b)
      : plan_(plan),
        a_(a),
        b_(b),
        left_(unit.tile<int32_t>()),
        right_(unit.tile<int32_t>()),
        of_words_(unit.tile<int32_t>()),
        dots_(unit.tile<int64_t>()),
        sums_(unit.tile<float>()),
        rows_(unit.cells<Factors>(unit.side())),
        columns_(unit.cells<Factors>(unit.side())) {}

  const Tile<float>& multiply(ProductJob job) {
    const Window& window = job.window;
    const Layout lines_of_b = job.b.layout.with_last(0);
    const bool has_offsets = a_->has_offsets() || b_->has_offsets();
    sums_.clear(window.rows, window.columns);
    for (int64_t k = job.first; k < job.end; k += plan_.code_run) {
      for (int row = 0; row < window.rows; ++row)
        rows_[row] = factors_at(*a_, job.a.layout.row_start(window.row + row) + k);
      for (int column = 0; column < window.columns; ++column)
        columns_[column] = factors_at(*b_, lines_of_b.row_start(window.column + column) + k);
      integer_dots(job, k, has_offsets);
      sums_.each([&](int row, int column) {
        const Factors& x = plan_.activations_first ? rows_[row] : columns_[column];
        const Factors& w = plan_.activations_first ? columns_[column] : rows_[row];
        const float product = w.scale * static_cast<float>(dots_[row][column]);
        float& sum = sums_[row][column];
        sum = has_offsets ? sum + std::fma(x.scale, product, -w.offset * (x.scale * static_cast<float>(x.code_sum)))
                          : std::fma(x.scale, product, sum);
      });
    }
    return sums_;
  }

 private:
  static Factors factors_at(const Unpacked& tensor, int64_t index) {
    const int64_t group = index / tensor.groups.form.length;
    return {tensor.groups.scales[group], tensor.groups.offsets[group]};
  }

  // Only the weights have offsets, and then they have one word.
  void integer_dots(ProductJob& job, int64_t k, bool has_offsets) {
    dots_.clear(sums_.rows, sums_.columns);
    for (size_t i = 0; i < a_->words.size(); ++i) {
      for (size_t j = 0; j < b_->words.size(); ++j) {
        const int64_t weight = a_->weight_of(i) * b_->weight_of(j);
        job.a.buffer = &a_->words[i];
        job.b.buffer = &b_->words[j];
        job.load_terms(k, plan_.code_run, left_, right_);
        of_words_.clear(sums_.rows, sums_.columns);
        multiply_add(left_, right_, of_words_);
        dots_.each([&](int row, int column) { dots_[row][column] += weight * of_words_[row][column]; });
        if (has_offsets && plan_.activations_first)
          left_.each([&](int row, int term) { rows_[row].code_sum += weight * left_[row][term]; });
        if (has_offsets && !plan_.activations_first)
          right_.each([&](int term, int column) { columns_[column].code_sum += weight * right_[term][column]; });
      }
    }
  }

  const ProductPlan& plan_;
  const std::optional<Unpacked>& a_;  // Neither is there in a rehearsal.
  const std::optional<Unpacked>& b_;
  Tile<int32_t> left_;
  Tile<int32_t> right_;
  Tile<int32_t> of_words_;
  Tile<int64_t> dots_;
  Tile<float> sums_;
  std::vector<Factors> rows_;
  std::vector<Factors> columns_;
};

}  // namespace

void multiply_codes(Stage& stage, const ProductPlan& plan) {
  std::optional<Unpacked> a;
  std::optional<Unpacked> b;
  if (!stage.is_rehearsal) {
    a.emplace(*stage.operands[0].buffer);
    b.emplace(*stage.operands[1].buffer);
  }
  multiply(stage, plan, stage.side(), stage.side(), [&](Unit& unit) { return CodeEngine(unit, plan, a, b); });
}

}  // namespace tpcheck::rdu
