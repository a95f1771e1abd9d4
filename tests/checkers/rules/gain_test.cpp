#include "checkers/rules/gain.h"

#include <fmt/format.h>

#include "numeric/random.h"
#include "tests/checkers/rules/subject.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

// From below, by power iteration.
double stretch_of(const Grid<Enclosure>& matrix, Random& random) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  std::vector<double> x(columns);
  for (double& value : x) value = random.normal();
  double stretch = 0;
  for (int turn = 0; turn < 200; ++turn) {
    std::vector<double> back(columns);
    double before = 0;
    double after = 0;
    for (int64_t i = 0; i < rows; ++i) {
      double y = 0;
      for (int64_t j = 0; j < columns; ++j) y += matrix[i * columns + j].lo * x[j];
      for (int64_t j = 0; j < columns; ++j) back[j] += matrix[i * columns + j].lo * y;
      after += y * y;
    }
    for (const double value : x) before += value * value;
    stretch = std::sqrt(after / before);
    for (int64_t j = 0; j < columns; ++j) x[j] = back[j] / std::sqrt(after) / stretch;
  }
  return stretch;
}

TEST_CASE("the spectral norm bounds a matrix's stretch, and is near it", "[gain]") {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const Shape shape = {2 + random.below(40), 2 + random.below(40)};
    const double mean = seed % 3 == 0 ? 1 : 0;
    const double scale = power_of_two(static_cast<int>(random.below(41)) - 20);
    Grid<Enclosure> matrix(extents_of(shape), shape);
    for (int64_t i = 0; i < matrix.size(); ++i) matrix[i] = point((mean + random.normal()) * scale);
    const double stretch = stretch_of(matrix, random);
    CHECK(rules::spectral_norm(matrix).value >= stretch * (1 - 1e-12));
    CHECK(rules::spectral_norm(matrix).value <= stretch * 1.06);
  }
}

// A Hadamard matrix over 8, which is orthogonal.
std::string rotation() {
  std::vector<std::string> rows;
  for (unsigned i = 0; i < 64; ++i) {
    std::vector<double> row(64);
    for (unsigned j = 0; j < 64; ++j) row[j] = std::popcount(i & j) % 2 == 0 ? 0.125 : -0.125;
    rows.push_back(fmt::format("[{}]", fmt::join(row, ", ")));
  }
  return fmt::format("param w : f32[64, 64] = [{}]\n", fmt::join(rows, ", "));
}

TEST_CASE("a row keeps its norm through real weights and an activation", "[gain]") {
  const std::string product = GENERATE(as<std::string>(), "matmul(tanh(matmul(n, w)), w)",
                                       "matmul(max(matmul(n, w), 0), w)", "matmul(w, gelu(matmul(w, transpose(n))))");
  const Subject subject(rotation() + "input x : f32[2, 64] in [-1, 1]\nn : bf16 = l2norm(x, eps = 1e-6)\n" +
                        "output y : f32 = " + product);
  // Intervals alone give 6 or more, and 0.03.
  CHECK(subject.proved_range().hi < 1.02);
  CHECK(subject.proved_error() < 0.0046);
  for (uint64_t seed = 0; seed < 10; ++seed) CHECK(subject.breach(subject.random_case(seed), seed).empty());
}

}  // namespace
}  // namespace tpcheck::test
