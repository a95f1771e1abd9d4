#include "checkers/fuzz/offspring.h"

#include "checkers/witness/generators.h"
#include "checkers/witness/mutation.h"
#include "checkers/witness/sizes.h"
#include "data/rearranged.h"

namespace tpcheck {
namespace {

class Breeder {
 public:
  Breeder(const Program& program, Script& script, double limit, Random& random)
      : program_(program), script_(script), limit_(limit), random_(random) {}

  void change(const Script& other) {
    switch (random_.below(10)) {
      case 0: script_.choice_seed = random_.bits() >> 32; break;
      case 1: resize(); break;
      case 2: change_tensor([&](int index, const Tensor& values) { return refilled(index, values); }); break;
      case 3:
        change_tensor([&](int index, const Tensor& values) { return crossed(values, refilled(index, values)); });
        break;
      case 4: cross(other); break;
      default: change_tensor([&](int index, const Tensor& values) { return nudged(index, values); });
    }
  }

 private:
  Range range_of(int index) const { return value_range(program_.tensors[index], box_of(script_.sizes)); }

  // A dim moves a little, or anywhere.
  void resize() {
    const Sizes drawn = draw_any_sizes(program_, limit_, random_.bits());
    Sizes wanted = script_.sizes;
    if (!wanted.empty()) {
      const int64_t dim = random_.below(std::ssize(wanted));
      wanted[dim] = random_.below(2) == 0 ? drawn[dim] : wanted[dim] + (random_.below(5) - 2) * program_.dims[dim].step;
    }
    const auto resized = script_.resized(program_, sizes_near(program_, wanted, limit_), [](auto...) { return 0; });
    if (resized) script_ = *resized;
    script_.steps = steps_within(program_, script_.sizes, 4 * limit_, 1, 1 + random_.below(2 * script_.steps));
  }

  void change_tensor(const std::function<Tensor(int, const Tensor&)>& changed) {
    std::vector<std::pair<const int, Tensor>*> all;
    for (const int64_t part : {int64_t{0}, 1 + random_.below(std::ssize(script_.values) - 1)}) {
      for (auto& entry : script_.values[part]) all.push_back(&entry);
    }
    if (all.empty()) return;
    auto& [index, values] = *all[random_.below(std::ssize(all))];
    values = changed(index, values);
  }

  Tensor refilled(int index, const Tensor& values) {
    const TensorDecl& tensor = program_.tensors[index];
    const Fill fill = draw_fill(tensor, range_of(index), random_.bits());
    return filled(fill, tensor, values.shape(), range_of(index), Random(random_.bits()));
  }

  // Some rows of `other`, or a run within each.
  Tensor crossed(const Tensor& values, const Tensor& other) {
    const int64_t row = values.shape().empty() ? 1 : values.shape().back();
    if (values.size() > row && random_.below(2) == 0)
      return assembled(values, row, [&](int64_t i) { return RunSource(random_.below(2) == 0 ? &other : &values, i); });
    const int64_t units = row / unit_of(values);
    const int64_t begin = random_.below(units);
    const int64_t end = begin + 1 + random_.below(units - begin);
    return assembled(values, unit_of(values),
                     [&](int64_t i) { return RunSource(i % units >= begin && i % units < end ? &other : &values, i); });
  }

  void cross(const Script& other) {
    const auto donor = other.resized(program_, script_.sizes, [](auto...) { return 0; });
    if (!donor) return;
    change_tensor([&](int index, const Tensor& values) {
      return crossed(values, donor->values[donor->values[0].contains(index) ? 0 : 1].at(index));
    });
  }

  // A change in each row, or one in all.
  Tensor nudged(int index, const Tensor& values) {
    if (values.encoded() != nullptr) return crossed(values, refilled(index, values));
    LaneAxes axes(values.shape().size(), random_.below(2) == 0 ? 0 : -1);
    if (!axes.empty()) axes.back() = -1;
    return mutated(values, axes, range_of(index), narrow_roundings(program_), random_);
  }

  const Program& program_;
  Script& script_;
  double limit_;
  Random& random_;
};

}  // namespace

Script offspring(const Program& program, Script parent, const Script& other, double limit, Random& random) {
  constexpr std::string_view kRemark = ", then changed";
  if (!parent.origin.ends_with(kRemark)) parent.origin += kRemark;
  Breeder breeder(program, parent, limit, random);
  do breeder.change(other);
  while (random.below(3) == 0);
  return parent;
}

}  // namespace tpcheck
