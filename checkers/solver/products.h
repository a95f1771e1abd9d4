#pragma once

#include <vector>

#include "checkers/solver/query.h"
#include "numeric/enclosure.h"

namespace tpcheck::solver {

// Products in linear arithmetic. Z3's own nonlinear procedure works with algebraic numbers, whose growth no count of
// steps can limit. Here a product is a new variable, bounded by ever more planes where a model gets it wrong.
class Products {
 public:
  explicit Products(Query& query) : query_(query) {}

  Term multiply(const Term& x, const Term& y);
  // Bounds xy at once by the planes through the corners of the factors' ranges.
  void add_corners(const Term& x, const Term& y, const Enclosure& of_x, const Enclosure& of_y);

  // Rules out the last model if one of its products is wrong by more than about 2^-64, and returns whether one was.
  bool refine();
  // The same by planes through factors of few bits, which are exact if those are fixed.
  bool refine_at_short_factors();
  // Says that products come in nearly equal pairs: an ideal one, and its rounding.
  void expect_twins() { has_twins_ = true; }

 private:
  struct Product {
    Term x;
    Term y;
    Term value;
  };

  // A product in the last model, with factors that are not negative there, the larger first.
  struct Reading {
    Product terms;
    double x = 0;
    double y = 0;
    double value = 0;
  };

  Reading read(const Product& product) const;
  bool refine_by_planes(const Reading& product);
  bool refine_by_order(const Reading& a, const Reading& b);
  bool refine_by_ratio(const Reading& a, const Reading& b);
  Term plane_at(const Product& product, double p, double q);

  Query& query_;
  std::vector<Product> products_;
  bool has_twins_ = false;
};

}  // namespace tpcheck::solver
