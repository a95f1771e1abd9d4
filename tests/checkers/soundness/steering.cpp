// No range here is near the subnormals and no operand is wide, so that no rule is noticed through the flushing or the
// narrowing that they all share. Those have their own rows.
#include "tests/checkers/soundness/steering.h"

#include <fmt/core.h>

#include "tests/checkers/soundness/language.h"

namespace tpcheck::test {
namespace {

using Part = Rule::Part;

class Table {
 public:
  // y = `expression`, under `math ieee` unless it says {fast}.
  void own(const std::string& kind, const std::string& variant, const std::string& expression) {
    add(Part::Own, variant.empty() ? kind : kind + ", " + variant, kind, expression);
  }
  void own_of_any_kernel(const std::string& kind, const std::string& expression) {
    own(kind, "any kernel", "{fast}" + expression);
    rules.back().is_for_any_kernel = true;
  }
  // Its operands come rounded to bf16.
  void carried(const std::string& kind, const std::string& expression) {
    add(Part::Carried, kind, kind, "{let read; bf16(@1)}" + expression);
  }

  std::vector<Rule> rules;

 private:
  void add(Part part, const std::string& name, const std::string& kind, const std::string& expression) {
    rules.push_back({part, name, kind, "output y : f32 = " + expression + "\n{once math; math ieee}"});
  }
};

void add_roundings(Table& table) {
  table.own("input", "half record", "{say record half}{say param w : f32[256] in {any}}w");
  table.own("literal", "", "{say input x : i8[8] in [1, 1]}x * {0.1|0.3|0.7}");
  table.own("rounding", "to nearest", "{bf16|f16|tf32|e5m2}({a})");
  table.own("rounding", "toward zero", "{bf16|f16}({a}, rz)");
  table.own("rounding", "stochastic", "{bf16|f16}({a}, sr)");
  table.own("rounding", "saturating", "e4m3(4000 * {p}, sat)");
  table.own("rounding", "to an integer", "i32(9 * {a})");
  table.own("rounding", "wrapping", "{say input x : u8[8] in [200, 210]}i8(x)");
  table.own("rounding", "early probabilities", "{columns {3|4|8}}{let any; [0, {0.7|1.4}]}bf16(softmax({a}))");
  table.rules.back().is_for_any_kernel = true;
  table.carried("rounding", "f16({a})");
  table.own("abs", "narrowing an operand", "{say input x : f64[256] in {any}}abs(x)");
  table.own("abs", "flushing an operand", "{fast}{say input x : f32[256] in [0, 1e-38]}abs(x)");
  for (const char* encoding : {"", ", words = 2", ", q8_0", ", q8_1", ", q8_k", ", q4_0", ", q4_1", ", q5_0", ", q5_1",
                               ", mxfp4", ", nvfp4", ", e4m3", ", e5m2"}) {
    const std::string_view name = *encoding == 0 ? "int8" : encoding + 2;
    table.own("quantizer", std::string(name), fmt::format("quant({{a}}{})", encoding));
  }
  table.carried("quantizer", "quant({a}, words = 2)");
}

void add_arithmetic(Table& table) {
  for (const char* sign : {"+", "-", "*", "/"}) {
    table.own(sign, "", fmt::format("{{a}} {} {{p}}", sign));
    table.carried(sign, fmt::format("{{a}} {} {{p}}", sign));
  }
  table.own_of_any_kernel("/", "{a} / {p}");
  table.own("+", "wrapping", "{say input x : i32[8] in [2000000000, 2000000009]}x + x");
  table.own("^", "square", "{a} ^ 2");
  table.own("^", "", "{p} ^ {1.5|-0.75}");
  table.own_of_any_kernel("^", "{p} ^ {1.5|-0.75|20.5}");
  table.carried("^", "{{p} ^ {1.5|2|-1}|{p} ^ {p}}");
  table.carried("negation", "-{a}");
  for (const char* name : {"min", "max"}) table.carried(name, fmt::format("{}({{a}}, {{a}})", name));
  for (const char* name : {"abs", "round", "floor", "ceil"}) table.carried(name, fmt::format("{}({{a}})", name));
  table.carried("where", "where({new mask; [256]} == 0, {a}, {a})");
}

void add_functions(Table& table) {
  const auto add = [&](const std::string& kind, const std::string& call) {
    table.own(kind, "", call);
    table.own_of_any_kernel(kind, call);
    table.carried(kind, call);
  };
  for (const char* name : {"sqrt", "rsqrt", "log", "log2"}) add(name, fmt::format("{}({{p}})", name));
  for (const char* name : {"exp", "tanh", "erf", "sin", "cos", "sigmoid", "silu", "softplus"})
    add(name, fmt::format("{}({{a}})", name));
  // Just above gelu(x) = 1, every rounding is at its largest.
  table.own("gelu", "", "{say input x : f32[4096] in [1.15, 1.25]}gelu(x)");
  table.own_of_any_kernel("gelu", "gelu({a})");
  table.carried("gelu", "gelu({a})");
  add("gelu_tanh", "gelu({a}, approximate = tanh)");
  table.own("gelu_tanh", "tanh.approx", "{say allow tanh.approx}gelu({a}, approximate = tanh)");
  for (const char* name : {"tanh", "sigmoid", "silu"})
    table.own(name, "tanh.approx", fmt::format("{{say allow tanh.approx}}{}({{a}})", name));
}

void add_sums(Table& table) {
  for (const char* order : {"sequential", "pairwise", "any"}) {
    table.own("sum", order, fmt::format("{{few}}sum({{a}}, order = {})", order));
    table.own("matmul", order, fmt::format("{{few}}matmul({{a}}, {{b}}, order = {})", order));
  }
  table.own_of_any_kernel("sum", "{few}sum({a})");
  table.own_of_any_kernel("matmul", "{few}matmul({a}, {b})");
  table.own("sum", "bf16 accumulator", "{few}sum({a}, acc = bf16)");
  table.own("matmul", "tensor cores",
            "{let height; 2}{columns {8|16|64}}{let any; {[-1, 1]|[0, 3]}}{let type; {f16|bf16}}matmul({a}, {b})");
  table.own("matmul", "codes",
            "{say input x : q8_0[8, 32] in [-1, 1]}{say param w : q8_0[{1|16}, 32] in [-1, 1]}matmul(x, transpose(w))");
  for (const char* name : {"mean", "cumsum", "logsumexp"}) table.own(name, "", fmt::format("{{few}}{}({{a}})", name));
  for (const char* name : {"sum", "mean", "cumsum", "logsumexp", "amax", "amin"})
    table.carried(name, fmt::format("{{few}}{}({{a}})", name));
  table.carried("matmul", "{few}matmul({a}, {b})");
}

void add_rows(Table& table) {
  for (const char* name : {"softmax", "log_softmax", "rmsnorm", "l2norm", "layernorm"}) {
    const std::string eps = std::string_view(name).ends_with("norm") ? ", eps = {0.0078125|1|64}" : "";
    // Subtracting the maximum rounds most where the gap is just above a power of two.
    const std::string setting = eps.empty() ? "{columns 4}{let any; [0, {34|68}]}" : "{columns {2|3|8|33}}";
    table.own(name, "", fmt::format("{}{}({{a}}{})", setting, name, eps));
    // A kernel that scales the row and its maximum apart errs by the size of the maximum.
    const std::string shifted = eps.empty() ? "{columns 2}{let any; {[5700, 5704]|[710, 714]|[90, 94]}}" : setting;
    table.own_of_any_kernel(name, fmt::format("{}{}({{a}}{})", shifted, name, eps));
    table.own(name, "coarse accumulator", fmt::format("{{few}}{}({{a}}{}, acc = bf16)", name, eps));
    table.carried(name, fmt::format("{{few}}{}({{a}}{})", name, eps));
  }
  const std::string operands = "{columns 1}attention({a}, {key}, {key}";
  // Long scores of large operands err by more than all else.
  const std::string scores = "{let height; 4}{columns {16|64}}{let any; [-8, 8]}attention({a}, {key}, {key})";
  table.own("attention", "", scores);
  table.own("attention", "tensor cores", "{let type; bf16}" + scores);
  table.own_of_any_kernel("attention", scores);
  table.own("attention", "rounded probabilities", operands + ", probs = bf16)");
  table.carried("attention", operands + ")");
  const std::string rope = "{columns {2|4}}rope({a}, {new position; [{height}]})";
  table.own("rope", "", rope);
  table.carried("rope", rope);
}

// A state's bound comes from the algebra of its step, which must count each rounding in it.
void add_states(Table& table) {
  const std::string state = "{say steps 60}{columns 4}{let height; 2}{say state s : bf16{shape} = zeros}";
  table.own("rounding", "of a decay", state + "{say next s = {0.5|0.75|0.9|-0.6} * s + {|0.1 * }{a}}s");
  table.own("rounding", "of a gated scan",
            state + "{say input g : f32{shape} in [0.25, {0.5|0.8}]}{say next s = g * s + (1 - g) * {a}}s");
  table.own("rounding", "of a delta rule",
            "{say steps 60}{set n; {1|2|4}}{say state s : bf16[4, {n}] = zeros}{say k = l2norm({new in_any; [{n}]}, "
            "eps = 1e-6)}"
            "{say o, h = delta_rule(s, k, k, {new in_any; [4]}, {0.5|0.8}, {0.25|1})}{say next s = h}o");
}

void add_layouts(Table& table) {
  table.carried("transpose", "{few}transpose({a})");
  table.carried("reshape", "reshape({a}, [2, -1])");
  table.carried("slice", "{a}[::2]");
  table.carried("concat", "concat([{a}, {a}])");
  table.carried("repeat", "repeat({a}, 2)");
  table.carried("gather", "gather({a}, iota(200))");
  table.carried("topk", "{few}topk({a}, 1)");
}

}  // namespace

std::vector<Rule> error_rules() {
  Table table;
  for (const auto add : {add_roundings, add_arithmetic, add_functions, add_sums, add_rows, add_states, add_layouts})
    add(table);
  return table.rules;
}

const Words& steering() {
  static const Words words = [] {
    Words own = {
        {"fast", "{once math; math fast}"},
        {"read", "@1"},
        {"type", "f32"},
        {"shape", "[256]"},
        {"height", "256"},
        {"columns", "{set n; @1}{let shape; [{height}, {n}]}"},
        {"few", "{columns {2|2|3|4}}"},
        {"above", "{[1, 1.1]|[1, 2]|[0.5, 0.56]|[1.8, 2]|[2, 2.3]|[0.125, 0.25]|[4, 7]|[0.9, 1.1]|[0.3, 0.5]}"},
        {"any", "{4#{above}|[-1, 1]|[-2, -1]|[-4, -2]|[-7.9, 7.9]|[-0.12, 0.12]|[-20, -16]|[-30, 33]}"},
        {"in_any", "input @1 : {type}@2 in {any}"},
        {"in_above", "input @1 : {type}@2 in {above}"},
        {"a", "{read {new in_any; {shape}}}"},
        {"p", "{read {new in_above; {shape}}}"},
        {"b", "{read {new in_any; [{n}, 4]}}"},
        {"key", "{read {new in_any; [2, {n}]}}"},
    };
    own.insert(language().begin(), language().end());
    return own;
  }();
  return words;
}

}  // namespace tpcheck::test
