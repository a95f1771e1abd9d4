#include "checkers/witness/constructed.h"

#include "checkers/witness/constructions.h"
#include "reference/walk.h"

namespace tpcheck {

std::vector<Probe> constructed_probes(const Plan& plan, int subject, const Sizes& sizes, uint64_t seed) {
  using namespace witness;
  const Program& program = plan.program;
  const Case constants = constant_part(program, sizes);
  std::vector<Probe> probes;
  const auto add = [&](NodeId id, const auto& construct) {
    for (const Construction& construction : construct(Site{plan, constants, subject, id, seed})) {
      const Probe rest = constant_probe(program, sizes, {}, 0);
      const auto make = [rest, construction] {
        Case input = rest.make();
        input.origin = construction.origin;
        take_inputs(input, construction.values);
        input.inputs_at = [construction, others = input.inputs_at](int64_t step) {
          std::map<int, Tensor> values = others(step);
          for (const auto& [tensor, own] :
               construction.inputs_at ? construction.inputs_at(step) : construction.values) {
            if (values.contains(tensor)) values[tensor] = own;
          }
          return values;
        };
        return input;
      };
      probes.push_back({sizes, construction.steps > 0 ? construction.steps : rest.steps, make});
    }
  };
  const NodeId root = program.tensors[subject].node;
  for (const auto construct : {of_formula, of_state}) add(root, construct);
  for (const NodeId id : schedule(program, {root})) {
    for (const auto construct : {of_sum, of_quantizer, of_row, of_attention}) add(id, construct);
  }
  return probes;
}

}  // namespace tpcheck
