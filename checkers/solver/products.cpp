#include "checkers/solver/products.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include "numeric/format.h"

namespace tpcheck::solver {
namespace {

constexpr double kLargest = 0x1p400;  // Doubles still hold the products of such numbers.
constexpr double kLargestCorner = 0x1p32;
constexpr double kNearlyEqual = 0x1p-4;
constexpr int kRatioBits = 8;

// The points of a mesh have exponents that are multiples of `stride`, or else `bits` significant bits.
struct Mesh {
  int stride = 1;
  int bits = 1;
};

// A plane through a point of a coarse mesh rules out much at once, and keeps Z3's numbers short.
constexpr std::array<Mesh, 12> kMeshes = {
    {{32, 1}, {8, 1}, {4, 1}, {1, 1}, {1, 2}, {1, 3}, {1, 5}, {1, 8}, {1, 12}, {1, 16}, {1, 24}, {1, 32}}};

// Zero, and the points of `mesh` on either side of an x that is not negative.
std::array<double, 3> points_around(double x, const Mesh& mesh) {
  if (x == 0) return {};
  const int exponent = std::ilogb(x);
  if (mesh.stride > 1) {
    const int below = static_cast<int>(std::floor(static_cast<double>(exponent) / mesh.stride)) * mesh.stride;
    return {0, std::ldexp(1, below), std::ldexp(1, below + mesh.stride)};
  }
  const double spacing = std::ldexp(1, exponent + 1 - mesh.bits);
  return {0, std::floor(x / spacing) * spacing, std::ceil(x / spacing) * spacing};
}

}  // namespace

Term Products::multiply(const Term& x, const Term& y) {
  if (x.simplify().is_numeral() || y.simplify().is_numeral()) return (x * y).simplify();
  // Looking through a flush, and then at earlier products, lets all products of the same values share their planes.
  if (x.is_ite() && x.arg(1).is_numeral()) return ite(x.arg(0), x.arg(1) * y, multiply(x.arg(2), y));
  if (y.is_ite() && y.arg(1).is_numeral()) return multiply(y, x);
  for (const Product& known : products_) {
    if ((eq(known.x, x) && eq(known.y, y)) || (eq(known.x, y) && eq(known.y, x))) return known.value;
  }
  const Product& product = products_.emplace_back(Product{x, y, query_.variable(x.get_sort())});
  query_.assume(plane_at(product, 0, 0));
  return product.value;
}

void Products::add_corners(const Term& x, const Term& y, const Enclosure& of_x, const Enclosure& of_y) {
  if (x.simplify().is_numeral() || y.simplify().is_numeral()) return;
  const auto ends = [](const Enclosure& range) {
    return std::set{round_to(range.lo, Scalar::TF32, Direction::Down), round_to(range.hi, Scalar::TF32, Direction::Up)};
  };
  for (const double p : ends(of_x)) {
    for (const double q : ends(of_y)) {
      if (std::abs(p) < kLargestCorner && std::abs(q) < kLargestCorner)
        query_.assume(plane_at({x, y, multiply(x, y)}, p, q));
    }
  }
}

// xy - (qx + py - pq) = (x - p)(y - q), whose sign is known in each quadrant around (p, q).
Term Products::plane_at(const Product& product, double p, double q) {
  const auto& [x, y, value] = product;
  const Term x0 = query_.real(p);
  const Term y0 = query_.real(q);
  const Term plane = y0 * x + x0 * y - x0 * y0;
  return implies((x >= x0 && y >= y0) || (x <= x0 && y <= y0), value >= plane) &&
         implies((x >= x0 && y <= y0) || (x <= x0 && y >= y0), value <= plane) &&
         implies(value == plane, x == x0 || y == y0);
}

Products::Reading Products::read(const Product& product) const {
  const double x = query_.value(product.x);
  const double y = query_.value(product.y);
  const double value = query_.value(product.value);
  const auto flip = [](bool negative, const Term& term) { return negative ? -term : term; };
  const bool negative = (x < 0) != (y < 0);
  Reading reading{{flip(x < 0, product.x), flip(y < 0, product.y), flip(negative, product.value)},
                  std::abs(x),
                  std::abs(y),
                  negative ? -value : value};
  if (reading.x < reading.y) {
    std::swap(reading.x, reading.y);
    std::swap(reading.terms.x, reading.terms.y);
  }
  return reading;
}

bool Products::refine_by_planes(const Reading& product) {
  const double excess = product.value - product.x * product.y;
  for (const Mesh& mesh : kMeshes) {
    bool refined = false;
    for (const double p : points_around(product.x, mesh)) {
      for (const double q : points_around(product.y, mesh)) {
        // The model is on the wrong side of the plane only if its excess outweighs the plane's own distance.
        const double distance = (product.x - p) * (product.y - q);
        if (distance * excess > 0 || std::abs(excess) < std::abs(distance)) continue;
        refined |= query_.rule_out_by(plane_at(product.terms, p, q));
      }
    }
    if (refined) return true;
  }
  return false;
}

// Factors that are at most c times those of another product make one that is at most c^2 times it. That holds at every
// scale, where planes would have to be added binade by binade.
bool Products::refine_by_order(const Reading& a, const Reading& b) {
  const double ratio = std::max(a.x / b.x, a.y / b.y);
  if (a.y == 0 || b.y == 0 || !(ratio > 1 / kLargest && ratio < kLargest)) return false;
  for (const Mesh& mesh : kMeshes) {
    if (mesh.bits > 1) break;
    const double scale = points_around(ratio, mesh).back();
    if (a.value <= scale * scale * b.value) continue;
    const Term c = query_.real(scale);
    return query_.rule_out_by(
        implies(a.terms.x >= 0 && a.terms.y >= 0 && a.terms.x <= c * b.terms.x && a.terms.y <= c * b.terms.y,
                a.terms.value <= c * c * b.terms.value));
  }
  return false;
}

// The same for factors that are nearly equal, as an ideal and its rounding are, with a ratio for each.
bool Products::refine_by_ratio(const Reading& a, const Reading& b) {
  const auto is_near_one = [](double ratio) { return std::abs(ratio - 1) < kNearlyEqual; };
  if (!is_near_one(a.x / b.x) || !is_near_one(a.y / b.y)) return false;
  for (const Mesh& mesh : kMeshes) {
    if (mesh.bits > kRatioBits) break;
    const auto above = [&](double ratio) {
      const std::array<double, 3> points = points_around(std::abs(ratio - 1), mesh);
      return ratio >= 1 ? 1 + points[2] : 1 - points[1];
    };
    const double of_x = above(a.x / b.x);
    const double of_y = above(a.y / b.y);
    if (a.value <= of_x * of_y * b.value) continue;
    const Term c = query_.real(of_x);
    const Term d = query_.real(of_y);
    return query_.rule_out_by(
        implies(a.terms.x >= 0 && a.terms.y >= 0 && a.terms.x <= c * b.terms.x && a.terms.y <= d * b.terms.y,
                a.terms.value <= c * d * b.terms.value));
  }
  return false;
}

bool Products::refine_at_short_factors() {
  const auto if_short = [&](const Term& factor) {
    const double x = query_.value(factor);
    return std::isfinite(x) && x == round_to(x, Scalar::TF32) ? x : 0;
  };
  bool refined = false;
  for (const Product& product : products_) {
    refined |= query_.rule_out_by(plane_at(product, if_short(product.x), if_short(product.y)));
  }
  return refined;
}

bool Products::refine() {
  std::vector<Reading> readings;
  for (const Product& product : products_) {
    Reading reading = read(product);
    if (reading.x < kLargest) readings.push_back(std::move(reading));
  }
  bool refined = false;
  for (const Reading& a : readings) {
    for (const Reading& b : readings) {
      if (&a != &b) refined |= refine_by_order(a, b) || (has_twins_ && refine_by_ratio(a, b));
    }
  }
  if (refined) return true;
  for (const Reading& product : readings) refined |= refine_by_planes(product);
  return refined;
}

}  // namespace tpcheck::solver
