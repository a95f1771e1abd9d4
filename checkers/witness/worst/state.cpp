#include "checkers/witness/constructions.h"

namespace tpcheck::witness {

Constructions of_state(const Site&) { return {}; }

}  // namespace tpcheck::witness
