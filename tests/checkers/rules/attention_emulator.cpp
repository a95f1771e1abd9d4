#include "tests/checkers/rules/attention_emulator.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

namespace tpcheck::test {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

bool is_half(Scalar type) { return type == Scalar::F16 || type == Scalar::BF16; }
bool is_fp8(Scalar type) { return type == Scalar::E4M3 || type == Scalar::E5M2; }

// A value whose declared rounding was skipped does not suit the tensor cores.
bool fits(const Values& values, Scalar type) {
  return std::all_of(values.begin(), values.end(),
                     [&](double x) { return std::isfinite(x) && round_to(x, type) == x; });
}

// Exponentials relative to `top`: their sum, and the sums of the values that they weight.
struct Partial {
  Values sums;
  double top = -kInfinity;
  double divisor = 0;
};

class Attention {
 public:
  Attention(Arithmetic& math, bool built_in, const op::Attention& operation, const AttentionRow& row)
      : math_(math),
        built_in_(built_in),
        operation_(operation),
        declared_(built_in ? op::Accumulation{} : operation.accumulation),
        acc_(operation.accumulation.acc),
        any_order_(operation.accumulation.order == op::Order::Any),
        row_(row),
        base_two_(math.chooses() &&
                  std::all_of(row.biases.begin(), row.biases.end(),
                              [](double bias) { return bias == -kInfinity || std::abs(bias) < 1e38; })),
        on_tensor_cores_(any_order_ && (is_half(row.value_type) || is_fp8(row.value_type)) && math.coin()),
        divides_by_rounded_(math.chooses()) {
    find_logits();
  }

  Values run() {
    const bool is_empty = *std::max_element(logits_.begin(), logits_.end()) == -kInfinity;
    if (is_empty && operation_.empty_is_any && math_.chooses()) return Values(row_.values[0].size(), kNaN);
    if (declared_.partials && any_order_ && math_.chooses()) return in_rounded_parts(*declared_.partials);
    const bool is_declared = built_in_ && (acc_ != Rounding{} || !any_order_);
    if (is_declared || operation_.accumulation.order == op::Order::Pairwise || (math_.chooses() && math_.coin())) {
      return in_two_passes();
    }
    const size_t block = built_in_ ? 32 : on_tensor_cores_ ? (math_.coin() ? 16 : 64) : math_.coin() ? 1 : 32;
    const size_t length = any_order_ && math_.coin() ? (logits_.size() / block / 3 + 1) * block : logits_.size();
    std::vector<Partial> splits;
    for (size_t first = 0; first < logits_.size(); first += length) {
      splits.push_back(online(first, std::min(first + length, logits_.size()), block));
    }
    return normalised(splits.size() == 1 ? splits[0] : merged(splits));
  }

 private:
  double dot(const Values& query, const Values& key, bool may_use_tensor_cores) {
    if (declared_.in_tensor_core && may_use_tensor_cores && is_fp8(row_.query_type) && is_fp8(row_.key_type) &&
        fits(query, row_.query_type) && fits(key, row_.key_type))
      return math_.fp8_unit_sum(query, key, 0, row_.query_type, row_.key_type, declared_.chunk);
    const Scalar type = is_half(row_.query_type) ? row_.query_type : Scalar::F16;
    const bool is_narrow =
        (is_half(row_.query_type) || is_fp8(row_.query_type)) && (row_.key_type == type || is_fp8(row_.key_type));
    if (may_use_tensor_cores && is_narrow && fits(query, type) && fits(key, type) && math_.coin()) {
      return math_.tensor_core_sum(query, key, 0, type, Scalar::F32);
    }
    Values products(query.size());
    for (size_t d = 0; d < query.size(); ++d) products[d] = math_.f32(query[d] * key[d]);
    return math_.sum(products, {.products = declared_.products}, false);
  }

  // In base 2, the product with the scale may stay unrounded, as it does in an FMA with the maximum.
  void find_logits() {
    const double scale = base_two_ ? math_.f32(row_.scale * single(log2e)) : row_.scale;
    const bool scales_query = math_.chooses() && std::abs(scale) <= 1;
    const bool fuses = math_.coin();
    Values query = row_.query;
    for (double& x : query) x = scales_query ? math_.f32(x * scale) : x;
    for (size_t key = 0; key < row_.keys.size(); ++key) {
      const double bias = base_two_ ? math_.f32(row_.biases[key] * single(log2e)) : row_.biases[key];
      if (bias == -kInfinity) {
        logits_.push_back(bias);
        continue;
      }
      const double scaled = dot(query, row_.keys[key], !scales_query) * (scales_query ? 1 : scale);
      const bool stays_fused = base_two_ && fuses && bias == 0 && std::abs(scaled) < kLargestStableShift;
      logits_.push_back(stays_fused ? scaled : math_.f32((fuses || built_in_ ? scaled : math_.f32(scaled)) + bias));
    }
  }

  double top_of(size_t first, size_t last) const {
    const double top = *std::max_element(&logits_[first], logits_.data() + last);
    return base_two_ && std::abs(top) < kLargestStableShift ? round_to(top, Scalar::F32) : top;
  }

  double exponential(double logit, double top) {
    if (logit == -kInfinity) return 0;
    const double gap = math_.f32(logit - top);
    if (built_in_) return math_.exp2(math_.f32(gap * single(log2e)));
    return base_two_ ? math_.exp2(gap) : math_.exp(gap);
  }

  // Of a key, and not of a factor that rescales a sum.
  double numerator(double logit, double top) {
    if (!math_.approximates_in_half() || logit == -kInfinity) return exponential(logit, top);
    return base_two_ ? math_.coarse_exp2(logit - top) : math_.coarse_exp(logit - top);
  }

  double rounded(double p) { return math_.round(p, operation_.probabilities); }
  double rescaled(double sum, double factor) { return math_.accumulate(sum * factor, 0, acc_); }

  Values column(size_t first, size_t last, size_t e) const {
    Values values;
    for (size_t key = first; key < last; ++key) values.push_back(logits_[key] == -kInfinity ? 0 : row_.values[key][e]);
    return values;
  }

  // f32 probabilities as 16-bit terms, the smallest first.
  double split_product(Values p, const Values& v, Scalar type) {
    const double scale = type == Scalar::F16 ? 0x1p14 : 1;
    std::vector<Values> terms(type == Scalar::F16 ? 2 : 3);
    for (double& rest : p) {
      rest = round_to(rest, Scalar::F32) * scale;
      for (Values& term : terms) rest -= term.emplace_back(round_to(rest, type));
    }
    double sum = 0;
    for (size_t i = terms.size(); i-- > 0;) sum = math_.tensor_core_sum(terms[i], v, sum, type, Scalar::F32);
    return sum / scale;
  }

  // start * factor + p . v
  double add_block(double start, double factor, const Values& p, const Values& v) {
    const Scalar of_p = operation_.probabilities.type;
    if (declared_.in_tensor_core && is_fp8(row_.value_type) && is_fp8(of_p) && fits(v, row_.value_type) &&
        fits(p, of_p)) {
      if (!declared_.chunk)
        return math_.fp8_unit_sum(p, v, rescaled(start, factor), of_p, row_.value_type, std::nullopt);
      return math_.f32(start * factor + math_.fp8_unit_sum(p, v, 0, of_p, row_.value_type, declared_.chunk));
    }
    const Scalar type = is_half(row_.value_type) ? row_.value_type : Scalar::F16;
    const bool may_use_unit = on_tensor_cores_ && fits(v, type) && fits(p, Scalar::F64) && acc_ == Rounding{};
    const bool is_rounded = operation_.probabilities.type == type;
    if (may_use_unit && is_rounded && !built_in_) {
      return math_.tensor_core_sum(p, v, rescaled(start, factor), type, Scalar::F32);
    }
    std::optional<double> block;
    if (may_use_unit && is_rounded) block = math_.tensor_core_sum(p, v, 0, type, Scalar::F32);
    if (may_use_unit && operation_.probabilities == Rounding{} && *std::max_element(p.begin(), p.end()) < 2) {
      block = split_product(p, v, type);
    }
    double sum = built_in_ ? 0 : rescaled(start, factor);
    for (size_t i = 0; i < p.size() && !block; ++i)
      sum = math_.accumulate(sum, math_.product(p[i] * v[i], declared_), acc_);
    return built_in_ || block ? math_.accumulate(start * factor, block.value_or(sum), acc_) : sum;
  }

  Partial online(size_t begin, size_t end, size_t block) {
    const double unit = base_two_ ? 1 : ln2;
    const bool is_modest = std::abs(top_of(begin, end)) < kLargestStableShift;
    const bool has_range =
        format_of(acc_.type).highest > 1e38 && format_of(declared_.products.value_or(acc_).type).highest > 1e38;
    const double lag = has_range && math_.chooses() ? 7.9 * unit : 0;
    const double headroom = lag == 0 && is_modest && math_.chooses() ? 2.9 * unit : 0;
    const bool descends = any_order_ && math_.chooses();
    const bool renormalises = block >= 32 && end - begin >= 32 && math_.chooses();
    const size_t blocks = (end - begin + block - 1) / block;
    Partial partial = {Values(row_.values[0].size())};
    for (size_t number = 0; number < blocks; ++number) {
      const size_t first = begin + (descends ? blocks - 1 - number : number) * block;
      const size_t last = std::min(first + block, end);
      const double own_top = top_of(first, last);
      const bool is_raised = headroom > 0 && std::abs(own_top) < kLargestStableShift;
      const double highest = is_raised ? round_to(own_top + headroom, Scalar::F32) : own_top;
      const double top = highest - partial.top > lag ? highest : partial.top;
      const double factor = exponential(partial.top, top);
      Values p;
      partial.divisor = math_.f32(partial.divisor * factor);
      for (size_t key = first; key < last; ++key) {
        const double exact = numerator(logits_[key], top);
        p.push_back(rounded(exact));
        partial.divisor = math_.f32(partial.divisor + (divides_by_rounded_ ? p.back() : exact));
      }
      for (size_t e = 0; e < partial.sums.size(); ++e) {
        double& sum = partial.sums[e];
        sum = add_block(sum, factor, p, column(first, last, e));
        if (renormalises && last - first == block && partial.divisor > 0) {
          sum = rescaled(math_.divide(sum, partial.divisor), partial.divisor);
        }
      }
      partial.top = top;
    }
    return partial;
  }

  // Directly, or as flash-decoding does: each split is normalised, and weighted by its log-sum-exp.
  Partial merged(std::vector<Partial> splits, bool may_take_logs = true) {
    const bool by_logs = may_take_logs && math_.chooses() && std::abs(top_of(0, logits_.size())) < 10000;
    Partial all = {Values(row_.values[0].size())};
    for (Partial& split : splits) {
      if (by_logs && split.divisor > 0) {
        const double log = math_.log(split.divisor);
        split = {normalised(split), math_.f32(split.top + (base_two_ ? log * log2e : log)), 1};
      }
      all.top = std::max(all.top, split.top);
    }
    for (const Partial& split : splits) {
      const double factor = exponential(split.top, all.top);
      all.divisor = math_.f32(all.divisor + split.divisor * factor);
      for (size_t e = 0; e < all.sums.size(); ++e)
        all.sums[e] = math_.accumulate(all.sums[e], split.sums[e] * factor, acc_);
    }
    return all;
  }

  // Each split is normalised and stored. They are merged all at once, or in turn into a running result that is stored
  // too.
  Values in_rounded_parts(const Rounding& partials) {
    const size_t length = std::min<size_t>(op::kShortestPart, (logits_.size() + 15) / 16) * (math_.coin() ? 1 : 4);
    const bool in_turn = math_.coin();
    const auto stored = [&](const Partial& part) {
      Partial result = {normalised(part), part.top, part.divisor};
      for (double& x : result.sums) x = math_.round(x, partials) * part.divisor;
      return result;
    };
    std::vector<Partial> splits;
    for (size_t first = 0; first < logits_.size(); first += length) {
      splits.push_back(stored(online(first, std::min(first + length, logits_.size()), 32)));
      if (splits.back().divisor == 0 && splits.size() > 1) splits.pop_back();
      if (in_turn && splits.size() > 1) splits = {stored(merged(splits, false))};
    }
    return normalised(merged(splits, !in_turn));
  }

  Values in_two_passes() {
    Partial partial = {.top = top_of(0, logits_.size())};
    const bool normalises_first = math_.chooses();
    Values p;
    for (const double logit : logits_) p.push_back(numerator(logit, partial.top));
    partial.divisor = math_.sum(p, {});
    if (partial.divisor == 0) return Values(row_.values[0].size());
    for (size_t key = 0; key < p.size(); ++key) {
      p[key] =
          rounded(normalises_first ? math_.divide(exponential(logits_[key], partial.top), partial.divisor) : p[key]);
    }
    const op::Order order = built_in_ && any_order_ ? op::Order::Pairwise : operation_.accumulation.order;
    for (size_t e = 0; e < row_.values[0].size(); ++e) {
      Values terms = column(0, p.size(), e);
      for (size_t key = 0; key < p.size(); ++key) terms[key] = math_.f32(terms[key] * p[key]);
      partial.sums.push_back(math_.sum(terms, {.acc = acc_, .order = order, .products = declared_.products}, false));
    }
    return normalises_first ? partial.sums : normalised(partial);
  }

  Values normalised(const Partial& partial) {
    Values result = partial.sums;
    const bool by_inverse = math_.coin();
    for (double& sum : result) {
      if (partial.divisor == 0) continue;
      sum = by_inverse ? math_.f32(sum * math_.divide(1, partial.divisor)) : math_.divide(sum, partial.divisor);
    }
    return result;
  }

  Arithmetic& math_;
  bool built_in_;
  const op::Attention& operation_;
  op::Accumulation declared_;  // For its coarser arithmetic, which the built-in kernels do not use.
  Rounding acc_;
  bool any_order_;
  const AttentionRow& row_;
  bool base_two_;
  bool on_tensor_cores_;
  bool divides_by_rounded_;
  Values logits_;
};

// The angle of a pair, where `share` is 2 / D.
double angle_of(Arithmetic& math, bool built_in, double base, int pair, double share, double position) {
  const double exponent = math.f32(pair * math.f32(share));
  if (built_in || pair == 0 || math.coin()) {
    return math.f32(position * round_to(std::pow(base, -pair * share), Scalar::F32));
  }
  base = math.f32(base);
  const auto power = [&](double x, double y) { return math.apply(op::Function::Power, x, y); };
  if (math.coin()) {
    if (math.coin()) return math.f32(position * math.exp(math.f32(-exponent * math.log(base))));
    return math.coin() ? math.divide(position, power(base, exponent)) : math.f32(position * power(base, -exponent));
  }
  const double ratio =
      round_to(std::pow(base, -math.f32(share)), Scalar::F32, math.coin() ? Direction::Up : Direction::Down);
  if (math.coin()) return math.f32(position * power(ratio, pair));
  for (int i = 0; i < pair; ++i) position = math.f32(position * ratio);
  return position;
}

}  // namespace

Values emulate_attention(Arithmetic& math, bool built_in, const op::Attention& operation, const AttentionRow& row) {
  return Attention(math, built_in, operation, row).run();
}

Values emulate_rope(Arithmetic& math, bool built_in, const op::Rope& operation, Values row, double position) {
  const int pairs = static_cast<int>(row.size()) / 2;
  for (int pair = 0; pair < pairs; ++pair) {
    const double angle = angle_of(math, built_in, operation.base.nearest, pair, 1.0 / pairs, position);
    const double sine = angle == 0 ? 0 : math.apply(op::Function::Sin, angle, 0);
    const double cosine = angle == 0 ? 1 : math.apply(op::Function::Cos, angle, 0);
    double& a = row[operation.interleaved ? 2 * pair : pair];
    double& b = row[operation.interleaved ? 2 * pair + 1 : pair + pairs];
    const double first = math.f32(math.f32(a * cosine) - math.f32(b * sine));
    b = math.f32(math.f32(a * sine) + math.f32(b * cosine));
    a = first;
  }
  return row;
}

}  // namespace tpcheck::test
