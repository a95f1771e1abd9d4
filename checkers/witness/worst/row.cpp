#include "checkers/witness/constructions.h"

namespace tpcheck::witness {

Constructions of_row(const Site&) { return {}; }

}  // namespace tpcheck::witness
