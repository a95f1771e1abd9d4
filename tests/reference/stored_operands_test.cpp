#include "reference/product/stored_operands.h"

#include <fmt/format.h>
#include <rapidcheck.h>
#include <tbb/global_control.h>

#include <boost/multiprecision/gmp.hpp>

#include "numeric/random.h"
#include "numeric/vectorized.h"
#include "program/parser.h"
#include "reference/evaluate.h"
#include "reference/walk.h"
#include "tests/support/test.h"

namespace tpcheck::reference {
namespace {

// y = expression, of a and b. It has one product.
struct StoredProduct {
  StoredProduct(const std::string& a, const std::string& b, const std::string& expression, uint64_t seed = 0)
      : program(parse_program(
            fmt::format("input a : {} in [-1, 1]\ninput b : {} in [-1, 1]\noutput y : f64 = {}", a, b, expression),
            "test.tp")),
        input(data_case(program, program.largest_sizes(), seed)),
        node(program.tensors.back().node) {
    while (!std::holds_alternative<op::Matmul>(program.nodes[product].operation)) ++product;
  }

  const std::vector<NodeId>& operands() const { return program.nodes[product].operands; }

  int stored_operands() const {
    const StoredOperands stored(program, input, {node});
    return (stored.has(operands()[0]) ? 1 : 0) + (stored.has(operands()[1]) ? 1 : 0);
  }

  Grid<Enclosure> from_tensors() const { return evaluate(program, input, {node}).at(node); }
  // An operand that is asked for has a grid.
  std::map<NodeId, Grid<Enclosure>> from_grids() const {
    return evaluate(program, input, {node, operands()[0], operands()[1]});
  }

  template <class Draw>
  void redraw(const Draw& draw) {
    for (auto& [index, tensor] : input.values) {
      std::vector<double> values(tensor.size());
      std::ranges::generate(values, draw);
      tensor = Tensor::rounded(tensor.type(), tensor.shape(), values);
    }
  }

  Program program;
  Case input;
  NodeId node;
  NodeId product = 0;
};

bool have_same_cells(const Grid<Enclosure>& a, const Grid<Enclosure>& b) {
  return std::ranges::equal(a.cells(), b.cells(), [](const Enclosure& x, const Enclosure& y) {
    return x.lo == y.lo && x.hi == y.hi && x.quantum == y.quantum && x.specials == y.specials;
  });
}

// They add the lines' squares in different orders.
bool are_nearly_same(const Enclosure& x, const Enclosure& y) {
  const auto is_near = [&](double p, double q) { return p == q || std::abs(p - q) <= (x.hi - x.lo) / 16; };
  return x.specials == y.specials && is_near(x.lo, y.lo) && is_near(x.hi, y.hi);
}

TEST_CASE("a product of stored tensors holds the rational one, and is exact where doubles are", "[product]") {
  using Rational = boost::multiprecision::mpq_rational;
  REQUIRE(rc::check([](uint64_t seed) {
    Random random(seed);
    const int64_t terms = random.below(8) == 0 ? 261 : 32 + random.below(9);
    const bool is_transposed = random.below(2) == 0;
    const int64_t columns = is_transposed ? 3 : 33;
    StoredProduct subject(fmt::format("f64[2, {}]", terms),
                          is_transposed ? fmt::format("f64[3, {}]", terms) : fmt::format("f64[{}, 33]", terms),
                          is_transposed ? "matmul(a, transpose(b))" : "matmul(a, b)");
    const bool few_bits = random.below(3) == 0;
    const int spread = std::array{0, 30, 700}[random.below(3)];
    const int shift = few_bits || spread > 30 ? 0 : std::array{0, -520, -1040}[random.below(3)];
    subject.redraw([&] {
      const int exponent =
          static_cast<int>(random.below(2 * spread + 1)) - spread + shift * static_cast<int>(random.below(2));
      return few_bits ? static_cast<double>(random.below(200) - 100) : std::ldexp(random.normal(), exponent);
    });
    RC_ASSERT(subject.stored_operands() == 2);
    const Grid<Enclosure> product = subject.from_tensors();
    const auto grids = subject.from_grids();
    for (int64_t cell = 0; cell < product.size(); ++cell) {
      Rational sum = 0;
      double size = 0;
      for (int64_t k = 0; k < terms; ++k) {
        const double a = grids.at(subject.operands()[0])[cell / columns * terms + k].lo;
        const double b = grids.at(subject.operands()[1])[k * columns + cell % columns].lo;
        sum += Rational(a) * Rational(b);
        size += std::abs(a * b);
      }
      const Enclosure& x = product[cell];
      RC_ASSERT((x.lo == -kInfinity || Rational(x.lo) <= sum));
      RC_ASSERT((x.hi == kInfinity || sum <= Rational(x.hi)));
      RC_ASSERT((few_bits ? is_point(x) : size > 1e300 || x.hi - x.lo <= size * 1e-7 + 1e-150));
      RC_ASSERT((spread > 30 || x.quantum == grids.at(subject.node)[cell].quantum));
    }
  }));
}

TEST_CASE("stored operands give what their grids give, in any layout, tile, thread and vector", "[product]") {
  struct Form {
    std::string a, b, expression;
    int stored;
  };
  for (const Form& form : std::vector<Form>{
           {"bf16[130, 300]", "bf16[300, 270]", "matmul(a, b)", 2},
           {"f32[3, 513]", "f16[1100, 513]", "matmul(a, transpose(f32(b)))", 2},
           {"f32[40, 600]", "f32[40, 50]", "matmul(transpose(a), b)", 2},
           {"f32[5, 1, 70, 33]", "f32[3, 33, 65]", "matmul(a, b)", 2},
           {"f32[90, 4, 40]", "f32[80, 4, 40]", "matmul(transpose(a, [1, 0, 2]), transpose(b, [1, 2, 0]))", 2},
           {"f32[100, 64]", "e4m3[64, 200]", "matmul(a * 0.1, f32(b)) + 1", 1},
           {"f32[100, 64]", "f32[64, 200]", "matmul(a, exp(b))", 1},
           {"f32[50, 2, 64]", "f32[64, 64]", "matmul(a, b)", 1},
           {"f32[64]", "f32[64, 700]", "matmul(a, b)", 1},
           {"f32[200, 1]", "f32[1, 200]", "matmul(a, b)", 0},
           {"f32[200, 200]", "f32[200, 200]", "matmul(a, b) + a", 1},
       }) {
    for (const bool has_specials : {false, true}) {
      INFO(form.expression << " of " << form.a << ", with specials: " << has_specials);
      StoredProduct subject(form.a, form.b, form.expression);
      Random random(1);
      if (has_specials) {
        subject.redraw([&] {
          return random.below(700) > 0 ? random.normal() : std::array{kInfinity, -kInfinity, kNaN}[random.below(3)];
        });
      }
      CHECK(subject.stored_operands() == form.stored);
      const Grid<Enclosure> product = subject.from_tensors();
      CHECK(std::ranges::equal(product.cells(), subject.from_grids().at(subject.node).cells(), are_nearly_same));
      const tbb::global_control one_thread(tbb::global_control::max_allowed_parallelism, 1);
      limit_vector_width(VectorWidth::Avx2);
      const Grid<Enclosure> narrower = subject.from_tensors();
      limit_vector_width(VectorWidth::Portable);
      const Grid<Enclosure> scalar = subject.from_tensors();
      limit_vector_width(VectorWidth::Avx512);
      CHECK(have_same_cells(narrower, product));
      // The scalar product is not fused, which matters only where a term is not exact.
      CHECK((form.stored == 1 || have_same_cells(scalar, product)));
    }
  }
}

}  // namespace
}  // namespace tpcheck::reference
