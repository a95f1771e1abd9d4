#include "checkers/solver/products.h"

#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

TEST_CASE("a product is refined at its short factor, although the other is beyond every double", "[solver]") {
  Inquiry inquiry = {.effort = 1};
  solver::Query query(solver::Theory::Reals, inquiry, 1);
  solver::Products products(query);
  const solver::Term x = query.variable(query.context().real_sort());
  const solver::Term y = query.variable(query.context().real_sort());
  query.assume(x > query.real(0x1p600) * query.real(0x1p600) && y == 2 && products.multiply(x, y) == 1);
  REQUIRE(query.check() == solver::Outcome::Possible);
  REQUIRE(products.refine_at_short_factors());
  CHECK(query.check() == solver::Outcome::Impossible);
}

}  // namespace
}  // namespace tpcheck::test
