#pragma once

#include "checkers/witness/site.h"

// Keys whose scores against one query have a chosen error, or a chosen value.
namespace tpcheck::witness {

using Row = std::vector<double>;

// The nearest value that the socket's node can have.
double held_by(const Socket& socket, double value, Direction direction = Direction::Nearest);
// Of its ends, the one of the larger magnitude.
double far_end(const Socket& socket);

class KeyMaker {
 public:
  // Every element of the query is `query`.
  KeyMaker(double query, const Socket& keys, double scale, const std::optional<TensorCore>& unit);

  double query() const { return query_; }
  double ideal_logit(const Row& key) const;
  double computed_logit(const Row& key) const;

  // Two keys of nearly equal logits: the kernel rounds the first one's up, and the second one's down.
  std::array<Row, 2> opposed() const;
  // The key with its last elements changed, so that its computed logit comes as near to `logit` as it can.
  Row with_logit(Row key, double logit) const;
  // The key of the greatest or least logit.
  Row extreme(int sign) const;

 private:
  // The computed sum of the first `count` products, from `start`, that of the whole blocks before them.
  double continued(double start, const Row& key, size_t count) const;
  double computed_dot(const Row& key) const;
  Row candidates(double aim, double sum, double block_start) const;
  Row leaning(int sign, size_t large, const Row& beside) const;

  double query_;
  Socket keys_;
  double scale_;
  std::optional<TensorCore> unit_;
  size_t depth_;
  size_t block_;  // The products between two roundings.
};

}  // namespace tpcheck::witness
