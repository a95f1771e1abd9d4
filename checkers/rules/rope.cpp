// An element is y = x cos(a) + partner sin(a). Its derivative in a is the pair's other result, and neither is larger
// than the pair's norm. u is kHalfUlp and U is kUlp.
#include "reference/rope.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/families.h"
#include "checkers/rules/rounding.h"

namespace tpcheck::rules {
namespace {

using reference::partners;
using reference::Turns;

Mag pair_norm(Mag a, Mag b) { return sqrt(a * a + b * b); }

// The relative error of the angle of pair i, whose frequency is f = base^(-2i / D). The built-in kernel multiplies by f
// rounded to f32. Others have two ways to f, and may then divide by its inverse:
//   - powf, or an exponential of a logarithm. The exponent log f errs by the logarithm, a division and two products,
//     and rounding the base to f32 adds u at most.
//   - The i-th power of the ratio base^(-2 / D), which is within 2 ulps: by i products, or by powf, whose fast
//     logarithm errs absolutely near 1.
// Every way gives 1 for pair 0.
Mag angle_error(int64_t pair, const Enclosure& frequency, const Plan& plan) {
  if (pair == 0) return plan.any_kernel() && plan.fast() ? kFastDivisionError : 0;
  if (!plan.any_kernel()) return compounded(kUlp + 0x1p-50);
  const double least = mignitude(frequency);
  const Mag log_size = Mag(std::max(-std::log(least), std::log(magnitude(frequency)))) * kLibraryMargin;
  const Mag of_division = plan.fast() ? kFastDivisionError : kHalfUlp;
  const Mag slope = (plan.fast() ? kFastLogError + kFastExpSlope : kLogError) + of_division + kUlp;
  const Mag of_steps = Mag(ulps(2) + (plan.fast() ? kFastLogNearOne : kHalfUlp)) * static_cast<double>(pair);
  return expm1(ulps(4) + of_division + kUlp + log_size * slope + of_steps);
}

// For each cell of the frequencies. One cell for all takes the last pair's count and the extreme frequency.
Grid<Mag> angle_errors(const op::Rope& operation, const Grid<Enclosure>& frequencies, const Plan& plan) {
  const int64_t length = frequencies.extents()[0].hi;
  if (frequencies.size() == 1) {
    const Enclosure extreme = point(1) / reference::enclose<double>(operation.base);
    return Grid<Mag>::uniform(frequencies.extents(), angle_error(length / 2, extreme, plan));
  }
  Grid<Mag> errors(frequencies.extents(), frequencies.shape());
  for (int64_t i = 0; i < length; ++i) {
    errors[i] = angle_error(reference::RopePair(operation, i, length).number, frequencies[i], plan);
  }
  return errors;
}

}  // namespace

// An angle that errs by d moves y by at most |y'| d + norm d^2 / 2, and by no more than the chord. Then the sine and
// cosine err, and the two products and their sum round. An angle of zero leaves x as it is.
Grid<Outcome> permitted(const op::Rope& operation, const Step& step) {
  const Grid<Enclosure>& x = step.operands[0].computed;
  const Turns turns(operation, x, step.operands[1].computed, step.extents, step.scope);
  const bool fast = step.plan.any_kernel() && step.plan.fast();
  const auto one = [&](const Enclosure& exact, const Enclosure& own, const Enclosure& partner, const Enclosure& angle,
                       const Enclosure& cosine, const Enclosure& sine, Mag relative) -> Outcome {
    if (!is_finite(exact) || magnitude(angle) > 0x1p127) return unrestricted();
    if (magnitude(angle) == 0) return {exact, {}};
    const Mag a = magnitude(own);
    const Mag b = magnitude(partner);
    const Mag norm = pair_norm(a, b);
    if (norm == 0) return {exact, {}};
    const Mag d = relative * magnitude(angle) + kLeastNormal;
    const Mag derivative = a * magnitude(sine) + b * magnitude(cosine);
    const Mag of_angle = min(derivative * d + norm * d * d * 0.5, norm * min(d, 2));
    const Mag of_functions = fast ? (a + b) * fast_sine_error(d + magnitude(angle)) : 0;
    const Mag terms = min(a * magnitude(cosine) + b * magnitude(sine) + norm * d, norm) + of_functions;
    const Mag rest = of_functions + terms * compounded(ulps(2) + kUlp) + 3 * kLeastNormal;
    const double reach = (norm + rest).value;
    return limited(approximately(exact, Drift::of(of_angle + rest), step.plan), -reach, reach);
  };
  return map_cells(step.extents, one, step.exact, x, partners(operation, x), turns.angles, turns.cosines, turns.sines,
                   angle_errors(operation, turns.frequencies, step.plan));
}

// The errors of a pair turn with it, and an error of the position turns the ideal pair.
Grid<Drift> carried(const op::Rope& operation, const Step& step) {
  const Bound& x = step.operands[0];
  const Bound& positions = step.operands[1];
  const Turns turns(operation, x.computed, positions.computed, step.extents, step.scope);
  const Mag of_position = hull_of(positions.drift.cells()).absolute;
  const auto one = [&](const Drift& own, const Drift& partner, const Enclosure& ideal, const Enclosure& ideal_partner,
                       const Enclosure& frequency, const Enclosure& cosine, const Enclosure& sine) {
    const Mag turned = min(own.absolute * magnitude(cosine) + partner.absolute * magnitude(sine),
                           pair_norm(own.absolute, partner.absolute));
    const Mag chord = of_position.bounded() ? min(of_position * magnitude(frequency), 2) : kUnbounded;
    return Drift::of(turned + pair_norm(magnitude(ideal), magnitude(ideal_partner)) * chord);
  };
  return map_cells(step.extents, one, x.drift, partners(operation, x.drift), x.ideal, partners(operation, x.ideal),
                   turns.frequencies, turns.cosines, turns.sines);
}

}  // namespace tpcheck::rules
