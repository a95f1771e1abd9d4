#pragma once

#include "checkers/witness/worst/attention_keys.h"

namespace tpcheck::witness {

// One query, and the keys that it sees. Each is one of a few kinds.
struct Head {
  Row query;
  std::vector<Row> kinds;
  std::vector<int> keys;
  Row values;                   // One for all columns of each key,
  std::vector<Row> value_rows;  // or a row for each kind.
};

// An Attention node whose q, k and v a case can choose.
struct AttentionSite {
  const Site& site;
  Socket queries;
  Socket keys;
  Socket values;
  double scale = 1;
  std::vector<int64_t> visible;   // To the last query.
  std::map<int, Tensor> assumed;  // For the mask and the scale.

  static std::optional<AttentionSite> of(const Site& site);

  // Gives this head to every query.
  Construction construction(std::string origin, const Head& head) const;
};

}  // namespace tpcheck::witness
