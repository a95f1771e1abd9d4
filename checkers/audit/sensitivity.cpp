// Rounding errors e of different elements are nearly independent. To second order, they then add the sum of F e^2 / 2
// to the divergence, where F is the diagonal of the Fisher information. That is the mean square of the gradients that
// random probes of the logits give, so one backward pass serves every tensor and every type.
#include "checkers/audit/sensitivity.h"

#include <numeric>

#include "checkers/audit/adjoint.h"
#include "core/arithmetic.h"
#include "data/encoded.h"

namespace tpcheck::auditing {
namespace {

constexpr int kProbes = 4;
constexpr int64_t kValuesOfBand = 1 << 16;

using PerProbe = std::array<Floats, kProbes>;

void add_squares(const Floats& gradient, Floats& fisher) {
  fisher.resize(gradient.size());
  for (size_t i = 0; i < gradient.size(); ++i) fisher[i] += gradient[i] * gradient[i];
}

void add_cost(const Cost& part, Cost& sum) {
  sum.as_run += part.as_run;
  std::ranges::transform(sum.as_candidate, part.as_candidate, sum.as_candidate.begin(), std::plus());
}

Floats fisher_of(const PerProbe& gradients) {
  Floats fisher;
  for (const Floats& gradient : gradients) add_squares(gradient, fisher);
  return fisher;
}

// The input of a product, as models/linear.tp rounds it.
Tensor as_operand(const Tensor& x, const StorageType& weights) {
  return std::holds_alternative<Scalar>(weights) ? after_rounding(x, weights) : as_floats(quantized(ScaledCodes{}, x));
}

class Estimator {
 public:
  Estimator(const Setup& setup, const Precision& precision, const Trace& trace)
      : setup_(setup), precision_(precision), trace_(trace) {}

  Costs run() && {
    PerProbe probes;
    for (int probe = 0; probe < kProbes; ++probe) probes[probe] = fisher_probe(trace_.ideal, setup_.seed, probe);
    PerProbe gradients;
    for (const Call& call : head_of(setup_.model)) {
      PerProbe part;
      for (int probe = 0; probe < kProbes; ++probe) {
        for (int64_t row = 0; row < trace_.ideal.rows; ++row) {
          const auto first = probes[probe].begin() + row * trace_.ideal.columns + call.rows->first;
          part[probe].insert(part[probe].end(), first, first + call.rows->second);
        }
      }
      part = take(call, trace_.inputs.back(), std::move(part));
      for (int probe = 0; probe < kProbes; ++probe) add(part[probe], gradients[probe]);
    }
    add_operands();
    const std::vector<Call> body = body_of(setup_.model);
    for (size_t i = body.size(); i-- > 0;) {
      gradients = take(body[i], trace_.inputs[i], std::move(gradients));
      add_operands();
    }
    add_embedding(gradients);
    return std::move(costs_);
  }

 private:
  // The parts of the logits share their input, and its gradients partly cancel between them.
  struct Operand {
    Tensor exact;
    Floats as_run;
    PerProbe gradients;
  };

  double cost(const Floats& fisher, std::span<const float> rounded, std::span<const float> exact) const {
    const auto term = [&](const float& weight) {
      const size_t i = &weight - fisher.data();
      return double{weight} * (rounded[i] - exact[i]) * (rounded[i] - exact[i]);
    };
    const double total = std::transform_reduce(fisher.begin(), fisher.end(), 0.0, std::plus(), term);
    return std::isnan(total) ? kInfinity : total / (2.0 * kProbes * static_cast<double>(setup_.tokens.size()));
  }

  Cost cost_of_weights(const Floats& fisher, const StoredTensor& served, const StoredTensor& ideal,
                       bool is_matrix) const {
    const Tensor exact = as_floats(values_of(ideal));
    Cost result = {cost(fisher, floats_in(as_floats(values_of(served))), floats_in(exact))};
    for (size_t i = 0; i < kCandidates.size() && is_matrix; ++i) {
      if (fits(kCandidates[i], ideal.shape))
        result.as_candidate[i] = cost(fisher, floats_in(after_rounding(exact, kCandidates[i])), floats_in(exact));
    }
    return result;
  }

  // Returns the gradients of x.
  PerProbe take(const Call& call, const Tensor& x, PerProbe seeds) {
    setup_.progress("tracing the error back through " + call.name);
    const Stage stage(setup_, precision_, call);
    const Program& program = stage.program;
    const Adjoint adjoint(program, stage.run(x, Detail::Everything));
    std::array<Adjoint::Gradients, kProbes> all;
    parallel_for(kProbes, 1, [&](int64_t probe, int64_t) {
      all[probe] = adjoint.gradients(stage.output, std::move(seeds[probe]));
    });
    const auto gradients_at = [&](NodeId id) {
      PerProbe own;
      for (int probe = 0; probe < kProbes; ++probe) own[probe] = all[probe].of_nodes.at(id);
      return own;
    };
    // Later nodes first: a product takes the rounding of its input for its own.
    std::set<NodeId> of_products;
    for (auto id = static_cast<NodeId>(program.nodes.size()); id-- > 0;) {
      const Node& node = program.nodes[id];
      if (!all[0].of_nodes.contains(id) || of_products.contains(id)) continue;
      if (adjoint.is_linear(id)) {
        const std::string& name = *stage.weight_at(node.operands[1]);
        const NodeId input = node.operands[0];
        const bool is_its_own = is_rounding(program.nodes[input].operation) && program.tensor_at(input) == nullptr;
        if (is_its_own) of_products.insert(input);
        const std::span<const float> exact = adjoint.value(is_its_own ? program.nodes[input].operands[0] : input);
        Operand& operand = operands_[name];
        const std::span<const std::byte> bytes = std::as_bytes(exact);
        operand.exact = {Scalar::F32, {x.shape()[0], std::ssize(exact) / x.shape()[0]}, {bytes.begin(), bytes.end()}};
        operand.as_run.assign(adjoint.value(input).begin(), adjoint.value(input).end());
        for (int probe = 0; probe < kProbes; ++probe) add(all[probe].through_products.at(id), operand.gradients[probe]);
        add_matrix(stage, name, gradients_at(id), operand.as_run);
      } else if (const std::string* name = stage.weight_at(id)) {
        add_cost(cost_of_weights(fisher_of(gradients_at(id)), stage.served(*name), stage.ideal(*name), false),
                 costs_.of_weights[*name]);
      } else if (is_rounding(node.operation) && node.type != Scalar::F32) {
        costs_.of_activations[stage.name_of(id)] +=
            cost(fisher_of(gradients_at(id)), adjoint.value(id), adjoint.value(node.operands[0]));
      }
    }
    return gradients_at(program.tensors[stage.input].node);
  }

  // The gradient of y = x w^T is g^T x, which is made a few rows at a time.
  void add_matrix(const Stage& stage, const std::string& name, const PerProbe& of_result, const Floats& x) {
    const int64_t rows = stage.ideal(name).shape[0];
    const int64_t columns = stage.ideal(name).shape[1];
    const int64_t tokens = std::ssize(setup_.tokens);
    const int64_t band = std::max<int64_t>(kValuesOfBand / columns, 1);
    std::vector<Cost> parts(count_parts(rows, band));
    parallel_for(rows, band, [&](int64_t begin, int64_t end) {
      Floats fisher;
      for (const Floats& g : of_result) {
        Floats narrow;
        for (int64_t token = 0; token < tokens; ++token)
          narrow.insert(narrow.end(), g.begin() + token * rows + begin, g.begin() + token * rows + end);
        Floats gradient((end - begin) * columns);
        add_product(narrow.data(), true, x.data(), false, end - begin, columns, tokens, gradient.data());
        add_squares(gradient, fisher);
      }
      parts[begin / band] = cost_of_weights(fisher, rows_of(stage.served(name), begin, end - begin),
                                            rows_of(stage.ideal(name), begin, end - begin), true);
    });
    for (const Cost& part : parts) add_cost(part, costs_.of_weights[setup_.model.holder_of(name)]);
  }

  void add_operands() {
    for (const auto& [name, operand] : std::exchange(operands_, {})) {
      const Floats fisher = fisher_of(operand.gradients);
      Cost own = {cost(fisher, operand.as_run, floats_in(operand.exact))};
      for (size_t i = 0; i < kCandidates.size(); ++i) {
        if (fits(kCandidates[i], operand.exact.shape()))
          own.as_candidate[i] =
              cost(fisher, floats_in(as_operand(operand.exact, kCandidates[i])), floats_in(operand.exact));
      }
      add_cost(own, costs_.of_weights[setup_.model.holder_of(name)]);
    }
  }

  // A row's error is the same wherever its token stands.
  void add_embedding(const PerProbe& of_input) {
    const int64_t width = setup_.model.width;
    const std::set<int64_t> distinct(setup_.tokens.begin(), setup_.tokens.end());
    const std::vector<int64_t> rows(distinct.begin(), distinct.end());
    PerProbe of_rows;
    for (int probe = 0; probe < kProbes; ++probe) {
      of_rows[probe].resize(rows.size() * width);
      for (size_t token = 0; token < setup_.tokens.size(); ++token) {
        const int64_t row = std::ranges::lower_bound(rows, setup_.tokens[token]) - rows.begin();
        for (int64_t i = 0; i < width; ++i) of_rows[probe][row * width + i] += of_input[probe][token * width + i];
      }
    }
    const auto used = [&](const StoredTensor& table) { return rows_at(table, rows); };
    add_cost(cost_of_weights(fisher_of(of_rows), setup_.model.served(kEmbedding, precision_, used),
                             setup_.model.ideal(kEmbedding, used), true),
             costs_.of_weights[kEmbedding]);
  }

  const Setup& setup_;
  const Precision& precision_;
  const Trace& trace_;
  std::map<std::string, Operand> operands_;
  Costs costs_;
};

}  // namespace

Costs estimate_costs(const Setup& setup, const Precision& precision, const Trace& trace) {
  return Estimator(setup, precision, trace).run();
}

}  // namespace tpcheck::auditing
