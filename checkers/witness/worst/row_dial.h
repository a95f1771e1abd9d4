#pragma once

#include <functional>

#include "checkers/witness/site.h"

// The elementwise arithmetic before and after an operation on rows, followed on the host one element at a time.
namespace tpcheck::witness {

// One element's ideal, and what the built-in kernels make of it.
struct Twin {
  double ideal = 0;
  double computed = 0;

  double error() const { return std::abs(computed - ideal); }
};

// A node that is a formula of sockets and fixed values, such as x + r or x * 0.125, and so can be set to a value.
class Dial {
 public:
  // Is told what each socket must hold.
  using Listener = std::function<void(const Socket&, double)>;

  // For rows of this `length`. Given a `shape`, sockets of any other are held at the far end of their range.
  static std::optional<Dial> of(const Site& site, NodeId id, int64_t length, const std::optional<Shape>& shape = {});

  // The value nearest to `wanted` that the node takes in this column.
  Twin set(double wanted, int64_t column, const Listener& listener = {}) const;

  Range range() const { return range_; }
  bool is_free() const { return range_.lo < range_.hi && finest_.has_value(); }
  bool differs_by_column() const { return differs_by_column_; }
  // The type of most bits among its free sockets, and the narrowest that it rounds to, if it rounds.
  Scalar finest() const { return finest_.value_or(Scalar::F32); }
  std::optional<Scalar> coarsest() const { return coarsest_; }

 private:
  static std::optional<Dial> within_depth(const Site& site, NodeId id, int64_t length,
                                          const std::optional<Shape>& shape, int depth);
  static std::optional<Dial> of_source(const Site& site, NodeId id, int64_t length, const std::optional<Shape>& shape);
  void summarize_operands();

  const Node* node_ = nullptr;
  std::vector<Dial> operands_;
  std::optional<Socket> socket_;
  std::vector<double> fixed_;  // For each column, or one for all.
  Range range_;
  bool differs_by_column_ = false;
  std::optional<Scalar> finest_;
  std::optional<Scalar> coarsest_;
};

// The roundings, weights and biases that follow a site on the way to its subject.
class Tail {
 public:
  Tail(const Site& site, int64_t length);

  // The other operands of its arithmetic. Each is set to one value for all columns.
  const std::vector<Dial>& weights() const { return weights_; }
  Twin apply(Twin value, int64_t column, std::span<const double> settings) const;
  // Whether it rounds to fewer bits than f32 has.
  bool is_coarse() const;

 private:
  struct Link {
    const Node* node;
    int side;  // Of the operand that comes from the site.
  };

  std::vector<Link> links_;
  std::vector<Dial> weights_;
};

// As a conversion rounds, with no largest value. A stochastic one is taken to go to the farther neighbour.
double rounded_as(double value, const Rounding& rounding);

}  // namespace tpcheck::witness
