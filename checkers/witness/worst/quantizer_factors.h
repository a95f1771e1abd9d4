#pragma once

#include "checkers/witness/worst/quantizer_menus.h"

// One side of a dot product: a line of elements of an operand.
namespace tpcheck::witness {

struct Line {
  std::vector<Pick> picks;
  std::vector<int> menus;  // Of each run of elements that share a scale.
  std::vector<bool> is_anchor;

  static Line constant(size_t length, double value) { return {std::vector<Pick>(length, {value, value, value})}; }
};

struct Dot {
  double ideal = 0;
  double computed = 0;  // Exactly, from the computed factors.
};

Dot dot_of(const Line& a, const Line& b);

// Asks for the greatest `error` (computed - ideal) + `size` computed.
struct DotAim {
  double error = 0;
  double size = 0;
  size_t turn = SIZE_MAX;  // From this element on, `size` has the other sign.

  double size_at(size_t element) const { return element < turn ? size : -size; }
};

// An operand that does not vary.
class FixedSide {
 public:
  static std::optional<FixedSide> of(const Site& site, const Feed& feed);

  Pick at(int64_t index) const;
  Line line(std::span<const int64_t> indices) const;

 private:
  explicit FixedSide(const Feed& feed) : feed_(feed), level_(feed.stages.size()) {}
  double computed(int64_t index, size_t stage) const;

  Feed feed_;
  Tensor ideal_;
  Tensor base_;   // The tensor, or what the last quantizer made of it,
  size_t level_;  // and that one's stage.
};

// An operand whose tensor a case chooses.
class FreeSide {
 public:
  // For these elements of the operand.
  static std::optional<FreeSide> of(const Site& site, const Feed& feed, std::span<const int64_t> indices);

  // The line that serves the aim best in a dot product with `other`.
  Line reply(const Line& other, DotAim aim) const;
  // Changes a few elements, so that the computed dot product moves by `distance`, to within `tolerance`.
  void nudge(Line& line, const Line& other, double distance, double tolerance, DotAim aim) const;
  // Adds the tensor that has this line, and those that the feed assumes. A line that is a whole row fills every row.
  void write(const Line& line, Construction& construction) const;

  Reach reach() const { return reach_of(menus_); }
  // Whether the picks' values are the operand's, and not only in proportion to them.
  bool is_direct() const { return direct_ == feed_.stages.size(); }

 private:
  // Neighbours in the line that share a scale.
  struct Run {
    size_t begin;
    size_t end;
    std::vector<Feed::Source> spares;  // Other elements with that scale, which take the anchors of a short run.
  };

  FreeSide(const Site& site, const Feed& feed, std::span<const int64_t> indices);
  void find_runs(std::span<const int64_t> indices);
  MenuRequest request(const Site& site) const;
  Feed::Source source(int64_t index, size_t from) const;
  double fill_run(const Run& run, const Menu& menu, const Line& other, DotAim aim, Line& line) const;
  bool is_whole_row() const;
  Tensor values(const Line& line) const;
  Tensor blocks(const Line& line) const;

  Feed feed_;
  const TensorDecl* tensor_;
  Shape shape_;
  Range range_;
  size_t direct_;                      // The stages before the first indirect one.
  std::vector<Feed::Source> sources_;  // Each with the gain of the stages from that one on.
  std::vector<Run> runs_;
  std::vector<Menu> menus_;
};

}  // namespace tpcheck::witness
