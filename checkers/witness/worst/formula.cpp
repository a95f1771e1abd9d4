#include "checkers/witness/constructions.h"

namespace tpcheck::witness {

Constructions of_formula(const Site&) { return {}; }

}  // namespace tpcheck::witness
