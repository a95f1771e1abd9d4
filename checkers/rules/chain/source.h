#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "checkers/rules/element.h"

// The values that a chain starts from, and how their ranges are cut. A part of a source is a part of its ideal's range.
namespace tpcheck::rules {

// Numbers the values of a type in order, from 0 at zero.
int64_t ordinal(double value, Scalar type);
double value_at(int64_t ordinal, Scalar type);
double steps_between(double lo, double hi, Scalar type);

// Where in a part to take a sample.
enum class Spot { Low, Middle, High };

class Source {
 public:
  // `type`, if there is one, holds every computed value.
  Source(const Element& whole, std::optional<Scalar> type);

  const Element& whole() const { return whole_; }
  // Where the source has no error, a type that holds its values. Its parts then go down to single ones.
  std::optional<Scalar> type() const { return type_; }

  // Whether it varies in a type of 8 or 16 bits.
  bool is_coarse() const { return type_ && format_of(*type_).bytes <= 2 && !is_point(whole_.ideal); }

  Element element(const Enclosure& part) const;
  // How many values a part has; infinite for a range of reals.
  double count(const Enclosure& part) const;
  // Two parts that cover it; none where it is too small to gain by that.
  std::optional<std::pair<Enclosure, Enclosure>> halves(const Enclosure& part) const;
  // A sliver of a part, which reaches at least `width` to each side, relatively. A coarse one is a single value.
  Enclosure sliver(const Enclosure& part, Spot spot, double width) const;

 private:
  bool is_divisible() const;
  Enclosure reals(double lo, double hi) const;
  double snapped(double x, Direction direction) const;
  std::optional<std::pair<Enclosure, Enclosure>> positive_halves(double lo, double hi) const;

  Element whole_;
  std::optional<Scalar> type_;
};

// All the sources of a chain, for one element of its result or for several that are alike.
using Sources = std::vector<Source>;

// Whether the sources have so few values together that a search can take them one by one.
bool can_sweep(const std::vector<Sources>& cells);

// A part of each source of one cell.
struct Box {
  size_t cell = 0;
  std::vector<Enclosure> parts;
};

}  // namespace tpcheck::rules
