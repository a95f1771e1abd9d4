#include "checkers/witness/worst/attention_keys.h"

#include <numeric>
#include <set>

namespace tpcheck::witness {

double held_by(const Socket& socket, double value, Direction direction) {
  const auto held = [&](double x, Direction toward) { return round_to(x, socket.type, toward, true); };
  const double lo = held(socket.range.lo, Direction::Up);
  return std::clamp(held(value, direction), lo, std::max(lo, held(socket.range.hi, Direction::Down)));
}

double far_end(const Socket& socket) { return held_by(socket, far_end(socket.range)); }

KeyMaker::KeyMaker(double query, const Socket& keys, double scale, const std::optional<TensorCore>& unit)
    : query_(query),
      keys_(keys),
      scale_(scale),
      unit_(unit),
      depth_(keys.shape.back()),
      block_(unit ? unit->block : 1) {}

double KeyMaker::continued(double start, const Row& key, size_t count) const {
  if (!unit_) return round_to(start + query_ * key[count - 1], Scalar::F32);
  const size_t first = (count - 1) / block_ * block_;
  return tensor_core_dot(*unit_, Row(count - first, query_), std::span(key).subspan(first, count - first), start);
}

double KeyMaker::computed_dot(const Row& key) const {
  double sum = 0;
  for (size_t done = 0; done < depth_; done += block_) sum = continued(sum, key, std::min(done + block_, depth_));
  return sum;
}

double KeyMaker::ideal_logit(const Row& key) const {
  return std::accumulate(key.begin(), key.end(), 0.0) * query_ * scale_;
}

double KeyMaker::computed_logit(const Row& key) const { return round_to(computed_dot(key) * scale_, Scalar::F32); }

// Elements near `aim` whose products end just beside a point where the sum, or a tensor core's alignment, rounds the
// other way. A type of few bits has those only near zero, so its nearest values are tried too.
Row KeyMaker::candidates(double aim, double sum, double block_start) const {
  constexpr int kNeighbours = 8;
  const double next = sum + query_ * aim;
  Row steps = {power_of_two(spacing_exponent(Scalar::F32, next))};
  if (unit_) {
    const int largest = std::max(exponent_of(block_start), exponent_of(query_) + exponent_of(far_end(keys_)));
    steps.push_back(power_of_two(std::max(largest, unit_->least_exponent) - unit_->fraction_bits));
  }
  std::set<double> found = {aim};
  for (const double step : steps) {
    for (const double part : unit_ ? Row{-0.99, -0.01, 0.01, 0.99} : Row{-0.51, -0.49, 0.49, 0.51}) {
      const double element = ((std::round(next / step) + part) * step - sum) / query_;
      for (const Direction direction : {Direction::Down, Direction::Up})
        found.insert(held_by(keys_, element, direction));
    }
  }
  for (const Direction direction : {Direction::Down, Direction::Up}) {
    double element = aim;
    for (int i = 0; i < kNeighbours && aim != 0; ++i) {
      element = held_by(keys_, std::nextafter(element, direction == Direction::Up ? kInfinity : -kInfinity), direction);
      found.insert(element);
    }
  }
  return {found.begin(), found.end()};
}

// The first `large` products make the sum large, and the others are as small as they can be. Each is chosen for its
// error alone, but for keeping the sum near that of the key `beside`.
Row KeyMaker::leaning(int sign, size_t large, const Row& beside) const {
  Row key(depth_);
  double block_start = 0;
  double sum = 0;
  double ideal = 0;
  double lead = 0;  // Over `beside`.
  for (size_t d = 0; d < depth_; ++d) {
    const double aim = d < large ? far_end(keys_) : held_by(keys_, 0);
    const double ulp = power_of_two(spacing_exponent(Scalar::F32, sum + query_ * aim));
    std::pair<double, double> best = {-kInfinity, aim};
    for (const double element : candidates(aim, sum, block_start)) {
      key[d] = element;
      const double apart = query_ * (element - (beside.empty() ? aim : beside[d])) + lead;
      const double error = continued(block_start, key, d + 1) - (ideal + query_ * element);
      const double worth = sign * error - std::abs(apart * scale_) * ulp / 16;
      if (worth > best.first) best = {worth, element};
    }
    key[d] = best.second;
    sum = continued(block_start, key, d + 1);
    ideal += query_ * key[d];
    if (!beside.empty()) lead += query_ * (key[d] - beside[d]);
    if ((d + 1) % block_ == 0) block_start = sum;
  }
  return key;
}

// The large products stop where the sum enters one of its last binades, or never.
std::array<Row, 2> KeyMaker::opposed() const {
  constexpr int kBinades = 3;
  const double product = std::abs(query_ * far_end(keys_));
  std::set<size_t> counts = {depth_};
  for (int i = 0; i < kBinades && std::isnormal(product); ++i) {
    const double start = power_of_two(exponent_of(product * static_cast<double>(depth_)) - i);
    const auto count = static_cast<size_t>(std::ceil(start / product));
    // One more keeps a sum that rounds down inside the binade.
    counts.insert({std::min(count, depth_), std::min(count + 1, depth_)});
  }
  std::array<Row, 2> best = {Row(depth_, far_end(keys_)), Row(depth_, far_end(keys_))};
  double most = 0;
  for (const size_t large : counts) {
    const Row raised = leaning(scale_ > 0 ? 1 : -1, large, {});
    const Row lowered = leaning(scale_ > 0 ? -1 : 1, large, raised);
    const double gap = ideal_logit(raised) - ideal_logit(lowered);
    const double moved = (computed_logit(raised) - computed_logit(lowered) - gap) / (1 + std::cosh(gap));
    if (!(moved > most)) continue;
    most = moved;
    best = {raised, lowered};
  }
  return best;
}

Row KeyMaker::with_logit(Row key, double logit) const {
  constexpr int kCorrections = 3;
  double left = (logit - computed_logit(key)) / (scale_ * query_);
  // An element that stops at the end of its range leaves the rest to the next, and a rounded one a little.
  for (size_t d = depth_, corrected = 0; d-- > 0 && corrected < kCorrections && std::isfinite(left);) {
    const double wanted = key[d] + left;
    key[d] = held_by(keys_, wanted);
    const bool is_inside = wanted >= keys_.range.lo && wanted <= keys_.range.hi;
    left = is_inside ? (logit - computed_logit(key)) / (scale_ * query_) : wanted - key[d];
    corrected += is_inside ? 1 : 0;
  }
  return key;
}

Row KeyMaker::extreme(int sign) const {
  Row key(depth_, held_by(keys_, sign * scale_ * query_ > 0 ? keys_.range.hi : keys_.range.lo));
  return key;
}

}  // namespace tpcheck::witness
