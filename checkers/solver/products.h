#pragma once

#include <vector>

#include "checkers/solver/query.h"

namespace tpcheck::solver {

// Products in linear arithmetic. Z3's own nonlinear procedure works with algebraic numbers, whose growth no count of
// steps can limit. Here a product is a new variable, bounded by ever more planes where a model gets it wrong.
class Products {
 public:
  explicit Products(Query& query) : query_(query) {}

  Term multiply(const Term& x, const Term& y);

  // Rules out the last model if one of its products is wrong by more than about 2^-64, and returns whether one was.
  bool refine();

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
  Term plane_at(const Product& product, double p, double q);

  Query& query_;
  std::vector<Product> products_;
};

}  // namespace tpcheck::solver
