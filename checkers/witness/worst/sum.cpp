#include "checkers/witness/constructions.h"

namespace tpcheck::witness {

Constructions of_sum(const Site&) { return {}; }

}  // namespace tpcheck::witness
