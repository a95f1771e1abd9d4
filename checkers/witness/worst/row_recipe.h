#pragma once

#include "checkers/witness/worst/row_kernel.h"
#include "numeric/random.h"

namespace tpcheck::witness {

// A row in a few numbers: one spike, perhaps some partners at its end, and a background.
struct RowRecipe {
  int64_t place = 0;    // Of the spike.
  int64_t watched = 0;  // The column whose error counts.
  double spike = 0;
  double background = 0;
  double ripple = 0;  // Is added to the background in even columns, and subtracted in odd ones.
  int64_t partners = 0;
  double partner = 0;
  bool fills_lane = false;  // The partners follow the spike in its lane instead.
  int lean = 0;             // Roundings before the operation take the spike this way, and all others the opposite way.
  Steering steering;
};

enum class Family {
  Extreme,  // The largest result, and others in its binade.
  Faint,    // Terms that are just lost beside the spike's.
  Level,    // Nearly constant.
  Rivals,   // A spike and a few like it, whose errors change their shares the most.
};

// Draws recipes for one site, and makes their rows.
class RowRecipes {
 public:
  // `places` are the columns in which a spike is worth trying.
  RowRecipes(const RowKernel& kernel, const Dial& dial, std::vector<int64_t> places, Random& random);

  RowRecipe drawn(Family family, bool is_steered);
  RowRecipe varied(RowRecipe recipe);
  Twins row(const RowRecipe& recipe) const;

  // A value near this one, at a distance of any scale.
  double nudged(double value);

 private:
  bool coin() { return random_.below(2) == 0; }
  int sign() { return coin() ? 1 : -1; }
  // In [2^-octaves, 1], evenly on a logarithmic scale.
  double share(double octaves) { return std::exp2(-octaves * random_.uniform()); }
  int64_t some_partners();
  double any_end() { return coin() ? range_.lo : range_.hi; }
  double quietest_beside(double spike) const;
  double leaning(double value, int lean) const;

  void draw_extreme(RowRecipe& recipe);
  void draw_faint(RowRecipe& recipe);
  void draw_level(RowRecipe& recipe);
  void draw_rivals(RowRecipe& recipe);

  const RowKernel& kernel_;
  const Dial& dial_;
  std::vector<int64_t> places_;
  Random& random_;
  Range range_;
};

}  // namespace tpcheck::witness
