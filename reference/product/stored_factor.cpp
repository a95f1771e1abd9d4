#include "reference/product/stored_factor.h"

#include "core/error.h"
#include "numeric/interval.h"
#include "reference/product/point_lines.h"
#include "reference/tensor_doubles.h"

namespace tpcheck::reference {
namespace {

class StoredBand : public Band {
 public:
  StoredBand(const Tensor& tensor, int64_t first, int64_t line_step, int64_t term_step, int64_t lines, int64_t terms)
      : tensor_(tensor),
        first_(first),
        line_step_(line_step),
        term_step_(term_step),
        lines_(lines),
        pitch_((runs_along_lines() ? std::min(terms, kTermsOfRun) : lines) + kPadding),
        buffer_(new_cells<double>(pitch_ * (runs_along_lines() ? lines : std::min(terms, kTermsOfRun)))),
        facts_(lines),
        quanta_(lines),
        no_widths_(lines) {}

  MatrixView<double> read(CellPart part, int64_t first_term, int64_t terms) override {
    TPCHECK_ASSERT(part != CellPart::Radius);
    const bool along = runs_along_lines();
    const int64_t runs = along ? lines_ : terms;
    const int64_t length = along ? terms : lines_;
    const int64_t step = along ? line_step_ : term_step_;
    const int64_t bytes = length * format_of(tensor_.type()).bytes;
    const int64_t first = index(0, first_term);
    for (int64_t run = 0; run < runs; ++run) {
      // The processor does not foresee the step to a later run.
      const std::byte* const ahead = address_of(tensor_, first + std::min(run + kRunsAhead, runs - 1) * step);
      for (int64_t i = 0; i < bytes; i += kCacheLine) __builtin_prefetch(ahead + i);
      const std::span values(&buffer_[run * pitch_], length);
      decode_run(tensor_, first + run * step, values);
      if (part != CellPart::Middle) {
        make_sizes(values);
      } else if (along) {
        add_to_line(values, run, facts_);
      } else {
        add_to_each_line(values, facts_);
      }
    }
    return {buffer_.get(), along ? 1 : pitch_, along ? pitch_ : 1};
  }

  LineFacts facts() override {
    for (int64_t line = 0; line < lines_; ++line)
      quanta_[line] = facts_.lowest_bit[line] < kInfinity ? quantum_of(facts_.lowest_bit[line]) : kZeroQuantum;
    return {quanta_.data(), facts_.squares.data(), no_widths_.data(), facts_.irregular.data()};
  }

  Enclosure cell(int64_t line, int64_t term) const override { return point(tensor_.value(index(line, term))); }

  double middle(int64_t line, int64_t term) const override {
    const double value = tensor_.value(index(line, term));
    return std::abs(value) <= kLargestRegular ? value : 0;
  }

 private:
  static constexpr int64_t kCacheLine = 64;
  // Runs a power of two apart would all fall in a few sets of the cache.
  static constexpr int64_t kPadding = kCacheLine / sizeof(double);
  static constexpr int64_t kRunsAhead = 4;

  bool runs_along_lines() const { return term_step_ == 1; }
  int64_t index(int64_t line, int64_t term) const { return first_ + line * line_step_ + term * term_step_; }

  const Tensor& tensor_;
  int64_t first_, line_step_, term_step_, lines_, pitch_;
  std::shared_ptr<double[]> buffer_;
  PointLines facts_;
  std::vector<double> quanta_, no_widths_;
};

class StoredFactor : public Factor {
 public:
  StoredFactor(TensorView view, Side side) : view_(std::move(view)), side_(side) {}

  const Shape& shape() const override { return view_.shape; }
  bool is_wide() const override { return false; }

  std::unique_ptr<Band> band(int64_t matrix, int64_t first_line, int64_t lines) const override {
    const auto& [tensor, shape, strides, first] = view_;
    const int64_t terms = shape[term_axis(shape, side_)];
    const int64_t line_step = strides[line_axis(shape, side_)];
    const int64_t corner = first + strided_offset(shape, strides, matrix * shape[line_axis(shape, side_)] * terms);
    return std::make_unique<StoredBand>(*tensor, corner + first_line * line_step, line_step,
                                        strides[term_axis(shape, side_)], lines, terms);
  }

 private:
  TensorView view_;
  Side side_;
};

}  // namespace

bool suits_factor(const TensorView& view, int64_t readings) {
  constexpr int64_t kShortest = 32;
  const Scalar type = view.tensor->type();
  const bool decodes_in_vectors = type == Scalar::F32 || type == Scalar::F16 || type == Scalar::BF16;
  if (readings > (decodes_in_vectors ? 8 : 1)) return false;
  const auto has_runs = [&](int back) {
    return view.strides.rbegin()[back] == 1 && view.shape.rbegin()[back] >= kShortest;
  };
  return decodes_to_doubles(*view.tensor) && (has_runs(0) || has_runs(1));
}

std::shared_ptr<const Factor> factor_of(TensorView view, Side side) {
  return std::make_shared<const StoredFactor>(std::move(view), side);
}

}  // namespace tpcheck::reference
