#include "checkers/audit/figures.h"

#include <algorithm>
#include <numeric>

#include "numeric/vectorized.h"

namespace tpcheck::auditing {
namespace {

// Sums in a fixed number of lanes run in vectors, and are the same at every vector width.
constexpr int kLanes = 16;
constexpr int kChunk = 1024;
using Lanes = std::array<double, kLanes>;
using Chunk = std::array<double, kChunk>;

double sum_of(const Lanes& lanes) { return std::accumulate(lanes.begin(), lanes.end(), 0.0); }

// Pads with `filler` to whole lanes, and returns that length.
int read_chunk(const Tensor& values, int64_t first, double filler, Chunk& chunk) {
  const auto count = static_cast<int>(std::min<int64_t>(kChunk, values.size() - first));
  const std::byte* bytes = values.bytes().data() + first * sizeof(float);
  if (values.type() != Scalar::F32) {
    for (int i = 0; i < count; ++i) chunk[i] = values.value(first + i);
  } else {
    for (int i = 0; i < count; ++i) {
      float value = 0;
      std::memcpy(&value, bytes + i * sizeof value, sizeof value);
      chunk[i] = value;
    }
  }
  const int padded = (count + kLanes - 1) / kLanes * kLanes;
  std::fill(chunk.begin() + count, chunk.begin() + padded, filler);
  return padded;
}

template <class Body>
void for_each_lane(int count, const Body& body) {
  for (int first = 0; first < count; first += kLanes) {
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) body(first + lane, lane);
  }
}

double sum_values(const Tensor& values, ValueFigures& figures) {
  Lanes lo;
  Lanes hi;
  Lanes squares{};
  lo.fill(kInfinity);
  hi.fill(-kInfinity);
  // By exponent, in several copies, as neighbours often have the same one. Zeros come first, and the rest last.
  constexpr int kBins = std::tuple_size_v<decltype(Histogram::counts)>;
  constexpr int kCopies = 4;
  std::array<int64_t, (kBins + 3) * kCopies> counts{};
  Chunk chunk;
  std::array<int64_t, kChunk> bins;
  for (int64_t first = 0; first < values.size(); first += kChunk) {
    for_each_lane(read_chunk(values, first, kNaN, chunk), [&](int i, int lane) {
      const double x = chunk[i];
      const bool is_finite = std::abs(x) < kInfinity;
      lo[lane] = is_finite && x < lo[lane] ? x : lo[lane];
      hi[lane] = is_finite && x > hi[lane] ? x : hi[lane];
      squares[lane] += is_finite ? x * x : 0;
      const auto field = static_cast<int64_t>(std::bit_cast<uint64_t>(x) >> 52 & 0x7ff);
      const int64_t bin = 1 + std::clamp<int64_t>(field - 1023 - Histogram::kFirstExponent, 0, kBins - 1);
      bins[i] = x == 0 ? 0 : is_finite ? bin : std::abs(x) == kInfinity ? kBins + 1 : kBins + 2;
    });
    for (int64_t i = 0; i < std::min<int64_t>(kChunk, values.size() - first); ++i)
      ++counts[bins[i] * kCopies + i % kCopies];
  }
  const auto total = [&](int bin) {
    return std::accumulate(counts.begin() + bin * kCopies, counts.begin() + (bin + 1) * kCopies, int64_t{0});
  };
  figures = {values.size(), total(kBins + 2), total(kBins + 1), std::ranges::min(lo), std::ranges::max(hi)};
  for (int bin = 0; bin < kBins; ++bin) figures.histogram.counts[bin] = total(1 + bin);
  return sum_of(squares);
}

std::array<double, 3> sum_errors(const Tensor& values, const Tensor& exact) {
  Lanes squares{};
  Lanes largest{};
  Lanes exact_squares{};
  Chunk a;
  Chunk b;
  for (int64_t first = 0; first < values.size(); first += kChunk) {
    read_chunk(values, first, 0, a);
    for_each_lane(read_chunk(exact, first, 0, b), [&](int i, int lane) {
      const double error = std::abs(a[i] - b[i]);
      squares[lane] += error * error;
      largest[lane] = error > largest[lane] ? error : largest[lane];
      exact_squares[lane] += b[i] * b[i];
    });
  }
  return {sum_of(squares), std::ranges::max(largest), sum_of(exact_squares)};
}

int64_t count_sizes(const Tensor& values, double lo, double hi) {
  Lanes counts{};
  Chunk chunk;
  for (int64_t first = 0; first < values.size(); first += kChunk) {
    for_each_lane(read_chunk(values, first, kNaN, chunk), [&](int i, int lane) {
      counts[lane] += std::abs(chunk[i]) > lo && std::abs(chunk[i]) <= hi ? 1 : 0;
    });
  }
  return static_cast<int64_t>(sum_of(counts));
}

}  // namespace

ValueSums::ValueSums(const Tensor& values) : squares_(vectorized<sum_values>()(values, counts_)) {}

void ValueSums::add(const ValueSums& later) {
  const ValueFigures& other = later.counts_;
  counts_.count += other.count;
  counts_.nans += other.nans;
  counts_.infinities += other.infinities;
  counts_.lo = std::min(counts_.lo, other.lo);
  counts_.hi = std::max(counts_.hi, other.hi);
  for (size_t bin = 0; bin < other.histogram.counts.size(); ++bin)
    counts_.histogram.counts[bin] += other.histogram.counts[bin];
  squares_ += later.squares_;
}

ValueFigures ValueSums::figures() const {
  ValueFigures result = counts_;
  const int64_t finite = result.count - result.nans - result.infinities;
  if (finite == 0) result.lo = result.hi = 0;
  result.rms = finite == 0 ? 0 : std::sqrt(squares_ / static_cast<double>(finite));
  return result;
}

ErrorSums::ErrorSums(const Tensor& values, const Tensor& exact) : count_(values.size()) {
  std::tie(squares_, largest_, exact_squares_) = std::tuple_cat(vectorized<sum_errors>()(values, exact));
}

void ErrorSums::add(const ErrorSums& later) {
  count_ += later.count_;
  squares_ += later.squares_;
  largest_ = std::max(largest_, later.largest_);
  exact_squares_ += later.exact_squares_;
}

ErrorFigures ErrorSums::figures() const {
  if (std::isnan(squares_)) return {kInfinity, kInfinity, kInfinity};
  if (squares_ == 0) return {0, largest_, 0};
  return {std::sqrt(squares_ / static_cast<double>(count_)), largest_, std::sqrt(squares_ / exact_squares_)};
}

int64_t count_between(const Tensor& values, double lo, double hi) { return vectorized<count_sizes>()(values, lo, hi); }

}  // namespace tpcheck::auditing
