// An output errs by sum (w - p) v, for the kernel's weights w and the ideal ones p. So each head here has keys whose
// weights err apart, and gives the two sides the two ends of the values.
#include <numeric>

#include "checkers/rules/attention_order.h"
#include "checkers/witness/constructions.h"
#include "checkers/witness/worst/attention_head.h"
#include "checkers/witness/worst/last_rounding.h"
#include "checkers/witness/worst/quantizer_factors.h"
#include "reference/attention.h"

namespace tpcheck::witness {
namespace {

using rules::AttentionOrder;
using rules::kBlockKeys;

// Changes some of the values, from the last on, so that the sum of their weighted changes comes near to `distance`.
void nudge(std::span<double> values, std::span<const double> weights, double distance, const Socket& socket) {
  for (size_t key = values.size(); key-- > 0;) {
    if (!std::isfinite(distance / weights[key])) continue;
    const double before = values[key];
    values[key] = held_by(socket, before + distance / weights[key]);
    distance -= (values[key] - before) * weights[key];
  }
}

// Heads whose logits, probabilities and last rounding all err the same way.
class OpposedKeys {
 public:
  OpposedKeys(const AttentionSite& attention, const AttentionOrder& order)
      : attention_(attention),
        unit_(order.unit),
        last_(attention.site),
        probabilities_(std::get<op::Attention>(attention.site.node().operation).probabilities.type) {}

  // A query with a last bit gives the products of few bits something to round.
  std::optional<Head> best() {
    const double end = far_end(attention_.queries);
    for (const double query : {end, held_by(attention_.queries, std::nextafter(end, 0), Direction::TowardZero)}) {
      if (query != 0) try_kinds(KeyMaker(query, attention_.keys, attention_.scale, unit_));
    }
    return best_;
  }

 private:
  // Equal weights move most. Unequal ones leave an output large enough for its last rounding to count. A probability
  // loses most at the first tie above 1/2, which needs a key above it in each block.
  void try_kinds(const KeyMaker& maker) {
    const auto [raised, lowered] = maker.opposed();
    const double top = maker.computed_logit(raised);
    try_keys(maker, {raised, lowered}, false);
    for (const double gap : {1.2, 2.0, 4.0}) try_keys(maker, {raised, maker.with_logit(lowered, top - gap)}, false);
    if (format_of(probabilities_).bytes > 2) return;
    const double unit = power_of_two(-format_of(probabilities_).precision);
    for (const double margin : {0.04, 0.15, 0.5}) {
      const Row up = maker.with_logit(raised, top + std::log(0.5 * (1 + unit * (1 + margin))));
      try_keys(maker, {raised, up}, true);
      for (const double level : {0.5, 0.125}) {
        const Row down = maker.with_logit(lowered, top + std::log(level * (1 + unit * (1 - margin))));
        try_keys(maker, {raised, up, down}, true);
      }
    }
  }

  // The kinds take turns. With `has_leader`, the first of them only starts each block.
  void try_keys(const KeyMaker& maker, const std::vector<Row>& kinds, bool has_leader) {
    Head head = {Row(kinds[0].size(), maker.query()), kinds};
    const int turns = static_cast<int>(kinds.size()) - (has_leader ? 1 : 0);
    int turn = 0;
    for (size_t rank = 0; rank < attention_.visible.size(); ++rank) {
      const bool leads = has_leader && (rank == 0 || attention_.visible[rank] % kBlockKeys == 0);
      head.keys.push_back(leads ? 0 : turn++ % turns + (has_leader ? 1 : 0));
    }
    const Row ideal = weights(
        head, [&](const Row& key) { return maker.ideal_logit(key); }, Scalar::F64);
    const Row computed = weights(
        head, [&](const Row& key) { return maker.computed_logit(key); }, probabilities_);
    for (const double sign : {1, -1}) {
      for (const double lean : last_.exists() ? Row{0, last_.unit(), -last_.unit()} : Row{0})
        try_values(head, ideal, computed, sign, lean);
    }
  }

  template <class Logit>
  static Row weights(const Head& head, const Logit& logit, Scalar type) {
    Row of_kinds(head.kinds.size());
    std::ranges::transform(head.kinds, of_kinds.begin(), logit);
    const double top = std::ranges::max(of_kinds);
    for (double& weight : of_kinds) weight = std::exp(weight - top);
    double divisor = 0;
    for (const int kind : head.keys) divisor += of_kinds[kind];
    Row weights;
    for (const int kind : head.keys) weights.push_back(round_to(of_kinds[kind], type) / divisor);
    return weights;
  }

  void try_values(Head& head, const Row& ideal, const Row& computed, double sign, double lean) {
    constexpr double kMargin = 0.02;
    const Socket& socket = attention_.values;
    const std::array ends = {held_by(socket, socket.range.lo), held_by(socket, socket.range.hi)};
    head.values.clear();
    for (size_t key = 0; key < ideal.size(); ++key)
      head.values.push_back(ends[sign * (computed[key] - ideal[key]) + lean * ideal[key] > 0 ? 1 : 0]);
    const auto mean = [&](const Row& weights) {
      return std::inner_product(weights.begin(), weights.end(), head.values.begin(), 0.0);
    };
    if (!std::isfinite(mean(computed))) return;
    if (last_.exists())
      nudge(head.values, computed, last_.target_near(mean(computed), sign, kMargin).value - mean(computed), socket);
    const double error = std::abs(last_.result(mean(computed)) - mean(ideal));
    if (!(error > error_)) return;
    error_ = error;
    best_ = head;
  }

  const AttentionSite& attention_;
  std::optional<TensorCore> unit_;
  LastRounding last_;
  Scalar probabilities_;
  double error_ = 0;
  std::optional<Head> best_;
};

// The first key has nearly all the weight. The others are so light that each addition to its sum drops nearly half an
// ulp, and each addition to its divisor adds as much.
std::optional<Head> light_keys(const AttentionSite& attention, const AttentionOrder& order) {
  const double query = far_end(attention.queries);
  const double value = far_end(attention.values);
  if (query == 0 || value == 0) return std::nullopt;
  const KeyMaker maker(query, attention.keys, attention.scale, order.unit);
  const double reach = maker.computed_logit(maker.extreme(1)) - maker.computed_logit(maker.extreme(-1));
  // A thread's divisor takes this many keys of each block.
  const double per_thread = order.unit ? 8 : 1;
  const double wanted = (std::ceil(std::exp(-reach) * per_thread / kUlp - 0.53) + 0.53) * kUlp / per_thread;
  if (!(wanted < 1)) return std::nullopt;
  // Small logits are rounded least.
  const Row least = maker.extreme(-1);
  const Row middle(least.size(), held_by(attention.keys, 0));
  const double start = std::max(maker.computed_logit(middle), maker.computed_logit(least) - std::log(wanted));
  const Row heavy = maker.with_logit(middle, start);
  const Row light = maker.with_logit(middle, maker.computed_logit(heavy) + std::log(wanted));
  const double weight = std::exp(maker.computed_logit(light) - maker.computed_logit(heavy));

  const size_t count = attention.visible.size();
  Head head = {
      Row(least.size(), query), {heavy, light}, std::vector(count, 1), Row(count, held_by(attention.values, 0))};
  head.keys[0] = 0;
  head.values[0] = value;
  const double ulp = std::copysign(power_of_two(spacing_exponent(Scalar::F32, value)), value);
  const Row weights(kBlockKeys, weight);
  // In the first block each term meets the heavy one, and a tensor core cuts it to a finer step.
  for (size_t first = 1, end = 0; first < count; first = end) {
    const bool is_alone = first < kBlockKeys;
    end = std::min(first + (is_alone ? 1 : kBlockKeys), count);
    const bool is_cut = is_alone && order.unit;
    const double step = is_cut ? ulp * power_of_two(23 - order.unit->fraction_bits) : ulp;
    const std::span values = std::span(head.values).subspan(first, end - first);
    const double sum = std::accumulate(values.begin(), values.end(), 0.0) * weight;
    const double lost = is_cut ? 0.96 : 0.47;
    nudge(values, weights, (std::ceil(sum / step - lost) + lost) * step - sum, attention.values);
  }
  return head;
}

// The first row of an operand, and the lines of it that err most against another, with large elements of a chosen sign.
class RoundedRow {
 public:
  static std::optional<RoundedRow> of(const Site& site, int operand) {
    const std::optional<Feed> feed = feed_of(site, site.node().operands[operand]);
    std::vector<int64_t> indices(site.shape_of(site.node().operands[operand]).back());
    std::iota(indices.begin(), indices.end(), 0);
    std::optional<FreeSide> factor = feed ? FreeSide::of(site, *feed, indices) : std::nullopt;
    return factor ? std::optional(RoundedRow(std::move(*factor))) : std::nullopt;
  }

  bool errs() const { return reach_.error > 0; }
  const FreeSide& factor() const { return factor_; }

  // The products with `other` have the sign `first` in the first half, and `second` in the rest.
  Line line(const Line& other, double sign, double first, double second) const {
    const double lean = errs() ? reach_.error / reach_.size / 4 : 1;
    return factor_.reply(other, {sign, first * lean, first == second ? SIZE_MAX : other.picks.size() / 2});
  }

 private:
  explicit RoundedRow(FreeSide factor) : factor_(std::move(factor)), reach_(factor_.reach()) {}

  FreeSide factor_;
  Reach reach_;
};

Row ideals_of(const Line& line) {
  Row row;
  for (const Pick& pick : line.picks) row.push_back(pick.ideal);
  return row;
}

// Where q, k or v is rounded or quantized on its way: two opposite keys, so that the query's errors part their logits
// as well as their own do. The ideal favours one as much as the kernel favours the other.
std::optional<Head> rounded_operands(const AttentionSite& attention) {
  const std::optional<RoundedRow> q = RoundedRow::of(attention.site, reference::kQueries);
  const std::optional<RoundedRow> k = RoundedRow::of(attention.site, reference::kKeys);
  const std::optional<RoundedRow> v = RoundedRow::of(attention.site, reference::kValues);
  if (!q || !k || !v || !(q->errs() || k->errs() || v->errs())) return std::nullopt;
  const double sign = attention.scale > 0 ? 1 : -1;
  const Line even = Line::constant(attention.keys.shape.back(), far_end(attention.queries));
  Line raised = k->line(even, sign, 1, -1);
  Line lowered = k->line(even, -sign, -1, 1);
  Line apart = raised;
  for (size_t d = 0; d < apart.picks.size(); ++d)
    apart.picks[d] = {0, raised.picks[d].ideal - lowered.picks[d].ideal,
                      raised.picks[d].computed - lowered.picks[d].computed};
  const Line query = q->line(apart, sign, 1, -1);
  const auto lead = [&] {
    const Dot first = dot_of(query, raised);
    const Dot second = dot_of(query, lowered);
    return (first.ideal + first.computed - second.ideal - second.computed) / 2;
  };
  const double tolerance = 0.05 / std::abs(attention.scale);
  k->factor().nudge(lowered, query, lead(), tolerance, {-sign, 0});
  k->factor().nudge(raised, query, -lead(), tolerance, {sign, 0});

  const Line ones = Line::constant(attention.values.shape.back(), 1);
  Head head = {.query = ideals_of(query),
               .kinds = {ideals_of(raised), ideals_of(lowered)},
               .value_rows = {ideals_of(v->line(ones, 1, 1, 1)), ideals_of(v->line(ones, 1, -1, -1))}};
  for (size_t rank = 0; rank < attention.visible.size(); ++rank) head.keys.push_back(static_cast<int>(rank % 2));
  return head;
}

// A user's kernel may add in either way.
std::vector<AttentionOrder> likely_orders(const AttentionSite& attention) {
  const Site& site = attention.site;
  std::vector<AttentionOrder> orders = rules::attention_orders(site.plan, site.node(), {site.box()});
  if (orders.empty() || (site.plan.any_kernel() && orders[0].unit)) orders.emplace_back();
  return orders;
}

}  // namespace

Constructions of_attention(const Site& site) {
  if (!std::holds_alternative<op::Attention>(site.node().operation)) return {};
  const std::optional<AttentionSite> attention = AttentionSite::of(site);
  if (!attention) return {};
  Constructions constructions;
  const auto add = [&](const char* origin, const std::optional<Head>& head) {
    if (head) constructions.push_back(attention->construction(origin, *head));
  };
  add("keys whose roundings part their logits", rounded_operands(*attention));
  for (const AttentionOrder& order : likely_orders(*attention)) {
    add("keys whose weights round apart", OpposedKeys(*attention, order).best());
    if (!LastRounding(site).exists())
      add("one heavy key, and light ones that its sums drop", light_keys(*attention, order));
  }
  return constructions;
}

}  // namespace tpcheck::witness
