// The worst input of an elementwise formula. First-order terms say where its error can be greatest, and a search on the
// host finds values there whose roundings all lean one way. Each element of the result then tries one of them.
#include <numeric>

#include "checkers/rules/chain/partition.h"
#include "checkers/rules/chain/sampling.h"
#include "checkers/witness/constructions.h"
#include "core/arithmetic.h"
#include "data/rearranged.h"

namespace tpcheck::witness {
namespace {

using rules::Sample;

// In cells, for an effort of 1.
constexpr double kBoundingEffort = 3e5;
constexpr double kSamplingEffort = 1e6;

constexpr int64_t kMostCells = 256;
constexpr int64_t kMostSamples = 2048;
// The target's library functions err in their own way, so it should try this many samples, in at most so many cases.
constexpr int64_t kSamplesForLibrary = 64;
constexpr int64_t kMostCases = 8;

rules::Source source_in(Range range, Scalar type) {
  const Enclosure values = range.lo == range.hi ? point(range.lo) : between(range.lo, range.hi);
  return {{values, values, {}}, type};
}

// A literal's own rounding counts, as it can turn a comparison.
rules::Source fixed_source(double value, Scalar type) {
  const Enclosure ideal = point(value);
  const Enclosure computed = point(round_to(value, type));
  return {{ideal, computed, Drift::of(farthest(computed, ideal))}, std::nullopt};
}

class FormulaSite {
 public:
  explicit FormulaSite(const Site& site) : site_(site), chain_(site.plan, site.id), shape_(site.shape_of(site.id)) {}

  Constructions constructions() {
    if (chain_.links.empty() || !find_sources()) return {};
    std::vector<rules::Sources> cells = cells_of_sources();
    rules::FirstOrder first_order(site_.plan, chain_, site_.box());
    const rules::Partition bound = rules::partition(first_order, cells, rules::least_error(rules::can_sweep(cells)),
                                                    kBoundingEffort * site_.effort);

    const int64_t room = std::min(element_count(shape_), kMostSamples);
    const auto is_library = [&](const rules::Chain::Link& link) {
      return rules::is_transcendental(site_.program().nodes[link.id]);
    };
    const bool is_guess = site_.plan.any_kernel() || std::ranges::any_of(chain_.links, is_library);
    const int64_t cases = is_guess ? std::clamp<int64_t>(kSamplesForLibrary / room, 1, kMostCases) : 1;
    // Where the ideal is undefined, no error is measured.
    const auto error = [](double computed, double ideal) {
      return std::isfinite(ideal) ? rules::sampled_error(computed, ideal) : -1;
    };
    rules::Hunt hunt = {error,
                        {bound.worst},
                        bound.score * 0.995,
                        static_cast<size_t>(room * cases),
                        site_.seed,
                        kSamplingEffort * site_.effort};
    std::vector<Sample> samples = rules::worst_samples(site_.program(), chain_, cells, hunt);
    if (pin_shared_sources(samples.front(), cells, hunt))
      samples = rules::worst_samples(site_.program(), chain_, cells, hunt);

    Constructions all;
    for (int64_t first = 0; first < std::ssize(samples); first += room)
      all.push_back(filled(std::span(samples).subspan(first, std::min(room, std::ssize(samples) - first))));
    return all;
  }

 private:
  // Each source must be free to choose, or fixed.
  bool find_sources() {
    for (const NodeId id : chain_.sources) {
      const std::optional<Socket>& socket = sockets_.emplace_back(socket_of(site_, id));
      const TensorDecl* tensor = socket ? &site_.program().tensors[socket->tensor] : nullptr;
      if (tensor && (tensor->blocks || tensor->role == Role::State)) return false;
    }
    if (std::ranges::none_of(sockets_, [](const auto& socket) { return socket.has_value(); })) return false;
    fixed_.resize(sockets_.size());
    for (size_t i = 0; i < sockets_.size(); ++i) {
      if (sockets_[i]) continue;
      std::optional<std::vector<double>> values = fixed_values(site_, chain_.sources[i]);
      if (!values || std::ssize(*values) != element_count(site_.shape_of(chain_.sources[i]))) return false;
      fixed_[i] = std::move(*values);
    }
    return true;
  }

  // The index in a tensor of shape `to` that goes with an index in one of shape `from`, as they broadcast.
  static int64_t matching(int64_t index, const Shape& from, const Shape& to) {
    const Shape both = broadcast(from, to);
    const Shape place = coordinates(broadcast(Shape(both.size(), 1), from), index);
    const Shape strides = broadcast_strides(to, both);
    return std::inner_product(place.begin(), place.end(), strides.begin(), int64_t{0});
  }

  // The elements that stand for all: those with the extremes of each fixed source, and others evenly spaced.
  void choose_elements() {
    Shape varied;
    for (size_t i = 0; i < fixed_.size(); ++i) {
      if (fixed_[i].size() <= 1) continue;
      const Shape own = site_.shape_of(chain_.sources[i]);
      varied = broadcast(varied, own);
      const auto [least, greatest] = std::ranges::minmax_element(fixed_[i]);
      for (const auto at : {least, greatest}) elements_.push_back(matching(at - fixed_[i].begin(), own, shape_));
    }
    const int64_t count = element_count(varied);
    for (int64_t i = 0; i < count; i += count_parts(count, kMostCells))
      elements_.push_back(matching(i, varied, shape_));
  }

  std::vector<rules::Sources> cells_of_sources() {
    choose_elements();
    std::vector<rules::Sources> cells(elements_.size());
    for (size_t i = 0; i < sockets_.size(); ++i) {
      const std::optional<Socket>& socket = sockets_[i];
      const Shape own = site_.shape_of(chain_.sources[i]);
      for (size_t cell = 0; cell < cells.size(); ++cell) {
        const double value = socket ? 0 : fixed_[i][matching(elements_[cell], shape_, own)];
        cells[cell].push_back(socket ? source_in(socket->range, socket->type)
                                     : fixed_source(value, site_.program().nodes[chain_.sources[i]].type));
      }
    }
    return cells;
  }

  // A source that broadcasts serves many elements, so it keeps its value in the best sample. Returns whether any does.
  bool pin_shared_sources(const Sample& best, std::vector<rules::Sources>& cells, rules::Hunt& hunt) const {
    bool pins = false;
    rules::Box start = {best.cell};
    for (size_t i = 0; i < sockets_.size(); ++i) {
      start.parts.push_back(point(best.values[i]));
      const std::optional<Socket>& socket = sockets_[i];
      if (!socket || element_count(socket->shape) == element_count(shape_)) continue;
      for (rules::Sources& cell : cells) cell[i] = source_in({best.values[i], best.values[i]}, socket->type);
      pins = true;
    }
    hunt.starts = {start};
    hunt.effort /= 4;
    return pins;
  }

  // The samples by turns, and then each at the element whose fixed values it is for.
  std::vector<double> values_of(size_t source, int64_t count, std::span<const Sample> samples) const {
    std::vector<double> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = samples[i % samples.size()].values[source];
    if (elements_.size() == 1 || count < element_count(shape_)) return values;
    for (size_t i = samples.size(); i-- > 0;) values[elements_[samples[i].cell]] = samples[i].values[source];
    return values;
  }

  Construction filled(std::span<const Sample> samples) const {
    Construction construction = {"the formula's worst values"};
    for (size_t i = 0; i < sockets_.size(); ++i) {
      const std::optional<Socket>& socket = sockets_[i];
      if (!socket) continue;
      const Tensor tensor = plugged(site_, *socket, values_of(i, element_count(socket->shape), samples));
      const auto [earlier, is_first] = construction.values.emplace(socket->tensor, tensor);
      // Two slices of one tensor each leave the rest at the value nearest to zero.
      if (!is_first) earlier->second = overlaid(tensor, earlier->second, clamped(0, site_.range_of(socket->tensor)));
    }
    return construction;
  }

  const Site& site_;
  rules::Chain chain_;
  Shape shape_;
  // For each source, one of the two.
  std::vector<std::optional<Socket>> sockets_;
  std::vector<std::vector<double>> fixed_;
  std::vector<int64_t> elements_;  // Of the result, one for each cell.
};

}  // namespace

Constructions of_formula(const Site& site) { return FormulaSite(site).constructions(); }

}  // namespace tpcheck::witness
