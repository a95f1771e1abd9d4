#include "checkers/rules/families.h"

namespace tpcheck::rules {

Grid<Outcome> permitted(const op::Quantize&, const Step&) { TPCHECK_UNREACHABLE(); }

}  // namespace tpcheck::rules
