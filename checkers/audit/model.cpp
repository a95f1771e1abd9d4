#include "checkers/audit/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "checkers/audit/tokens.h"
#include "core/error.h"

namespace tpcheck::auditing {
namespace {

constexpr auto kLlamas = std::to_array<std::string_view>({"llama", "mistral", "qwen2", "qwen3", "smollm3"});
// Hugging Face's buffers of constants, and the factors that `rope_factors` holds.
constexpr auto kNoWeights =
    std::to_array<std::string_view>({".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq", "rope_freqs.weight"});
constexpr int64_t kMostLogits = int64_t{1} << 27;
constexpr double kMostLayers = 4096;

[[noreturn]] void refuse(const std::string& reason) { throw Unsupported({}, reason); }

double required(const Weights& weights, const std::string& of_gguf, std::initializer_list<std::string> of_config) {
  const std::optional<double> value = weights.number(of_gguf, of_config);
  if (value > 0 && std::isfinite(*value)) return *value;
  if (weights.is_gguf) refuse(fmt::format("its metadata has no positive `{}.{}`", weights.architecture, of_gguf));
  std::vector<std::string> keys = of_config;
  std::erase_if(keys, [&](const std::string& key) { return !weights.metadata.contains(key); });
  if (keys.empty()) keys = of_config;
  refuse(fmt::format("config.json has no positive `{}`", fmt::join(keys, "` or `")));
}

// A setting that changes the arithmetic, of which the program has only some values.
void require_word(const Weights& weights, const std::string& key, std::initializer_list<std::string_view> known) {
  const auto found = weights.words.find(key);
  if (found != weights.words.end() && std::ranges::count(known, found->second) == 0)
    refuse(fmt::format("its `{}` is \"{}\", and the program has {}", key, found->second, fmt::join(known, " or ")));
}

void require_number(const Weights& weights, const std::string& of_gguf, const std::string& of_config, double known) {
  const double value = weights.number(of_gguf, {of_config}).value_or(known);
  if (value != known)
    refuse(fmt::format("its `{}` is {}, and the program has {}", weights.is_gguf ? of_gguf : of_config, value, known));
}

Shape ggml_shape(const Weight& weight, const Weights& weights) {
  Shape shape = weight.stored.shape;
  if (weights.is_transposed(weight)) std::swap(shape[0], shape[1]);
  return shape;
}

int64_t whole(double value) { return static_cast<int64_t>(std::min(value, 0x1p62)); }

}  // namespace

Model::Model(const Weights& weights, const Weights* original) : weights_(weights), original_(original) {
  if (weights.architecture.empty()) refuse("its architecture is not stated: " + weights.why_unstated);
  if (weights.architecture != "gpt2" && std::ranges::count(kLlamas, weights.architecture) == 0) {
    refuse(fmt::format("there is no program for the architecture `{}`, only for gpt2, {}", weights.architecture,
                       fmt::join(kLlamas, ", ")));
  }
  if (!weights.unreadable.empty()) refuse(fmt::format("{} cannot be read", weights.unreadable[0].first));
  for (const std::string& name : {kEmbedding, std::string("output_norm.weight")}) {
    if (weights.find(name) == nullptr) refuse(fmt::format("it has no tensor for `{}`", name));
  }
  require_number(weights, "attention.causal", "is_causal", 1);
  if (weights.find(kOutput) == nullptr && weights.number("", {"tie_word_embeddings"}) == 0)
    refuse("its output is not tied to its embedding, and is missing");
  const Shape table = weight(kEmbedding).stored.shape;
  if (table.size() != 2 || element_count(table) == 0 || weight(kOutput).stored.shape != table)
    refuse("its embedding and its output are not matrices of one shape");
  vocabulary = table[0];
  width = table[1];
  layers = whole(std::min(required(weights, "block_count", {"num_hidden_layers", "n_layer"}), kMostLayers));
  most_tokens = std::min(kMaxTokens, kMostLogits / vocabulary);
  for (const Weight& one : weights.all) {
    if (std::ranges::any_of(kNoWeights, [&](std::string_view end) { return one.name.ends_with(end); })) continue;
    if (!is_real(type_of(one.stored)) || element_count(one.stored.shape) == 0 || one.stored.shape.empty())
      refuse(fmt::format("the program has no use for the {} tensor {}", one.stored.type_name(), one.name));
    if (original != nullptr && original_of(one.ggml_name) == nullptr)
      refuse(fmt::format("the original has no tensor of the same shape for {}", one.name));
    names.push_back(one.ggml_name);
  }
  weights.architecture == "gpt2" ? describe_gpt2() : describe_llama();
}

void Model::describe_gpt2() {
  program = "gpt2.tp";
  require_word(weights_, "activation_function", {"gelu_new", "gelu_pytorch_tanh"});
  require_number(weights_, "", "scale_attn_weights", 1);
  require_number(weights_, "", "scale_attn_by_inverse_layer_idx", 0);
  metadata["gpt2.attention.head_count"] = required(weights_, "attention.head_count", {"n_head"});
  metadata["gpt2.attention.layer_norm_epsilon"] =
      weights_.number("attention.layer_norm_epsilon", {"layer_norm_epsilon"}).value_or(1e-5);
  if (const Weight* positions = weights_.find("position_embd.weight"))
    most_tokens = std::min(most_tokens, positions->stored.shape[0]);
}

void Model::describe_llama() {
  program = "llama.tp";
  const bool is_smollm3 = weights_.architecture == "smollm3";
  const double heads = required(weights_, "attention.head_count", {"num_attention_heads"});
  const Weight* q = weights_.find("blk.0.attn_q.weight");
  if (q == nullptr) refuse("it has no tensor for `blk.0.attn_q.weight`");
  const double depth = static_cast<double>(q->stored.shape[0]) / heads;
  const double base =
      weights_.number("rope.freq_base", {"rope_parameters.rope_theta", "rope_theta"}).value_or(is_smollm3 ? 2e6 : 1e4);
  require_word(weights_, "hidden_act", {"silu"});
  require_number(weights_, "", "partial_rotary_factor", 1);
  require_number(weights_, "rope.dimension_count", "", depth);
  metadata = {{"llama.attention.head_count", heads},
              {"llama.attention.head_count_kv",
               weights_.number("attention.head_count_kv", {"num_key_value_heads"}).value_or(heads)},
              {"llama.attention.layer_norm_rms_epsilon",
               required(weights_, "attention.layer_norm_rms_epsilon", {"rms_norm_eps"})},
              {"llama.rope.freq_base", base},
              {"llama.rope.interleaved", weights_.interleaved_length() > 0 ? 1 : 0}};
  if (is_smollm3) {
    const int64_t period = whole(std::max(weights_.number("", {"no_rope_layer_interval"}).value_or(4), 1.0));
    std::vector<int> turns(layers);
    for (int64_t layer = 0; layer < layers; ++layer) turns[layer] = (layer + 1) % period == 0 ? 0 : 1;
    require_word(weights_, "no_rope_layers", {fmt::format("[{}]", fmt::join(turns, ","))});
    metadata["llama.rope.skip_period"] = period;
  }
  // Within a window, it changes nothing.
  const double window = weights_.number("attention.sliding_window", {"sliding_window"}).value_or(0);
  if (window >= 1 && weights_.number("", {"use_sliding_window"})
                             .value_or(weights_.is_gguf || weights_.architecture == "mistral" ? 1 : 0) != 0)
    most_tokens = std::min(most_tokens, whole(window));
  scale_rope(base, whole(depth));
}

// Llama 3 keeps the pairs that turn often within the first context, slows the others, and blends those between.
void Model::scale_rope(double base, int64_t depth) {
  // In GGUF, a factor alone is linear.
  const double linear =
      weights_.number("rope.scaling.factor", {}).value_or(weights_.number("rope.scale_linear", {}).value_or(0));
  std::string kind = linear > 0 && linear != 1 ? "linear" : "default";
  for (const std::string& key :
       {std::string("rope_scaling.type"), std::string("rope_scaling.rope_type"),
        std::string("rope_parameters.rope_type"), weights_.architecture + ".rope.scaling.type"}) {
    require_word(weights_, key, {"default", "none", "linear", "llama3"});
    if (weights_.words.contains(key)) kind = weights_.words.at(key);
  }
  if (const Weight* stored = weights_.find("rope_freqs.weight")) rope_factors = stored->stored;
  if (kind != "linear" && kind != "llama3") return;
  if (weights_.interleaved_length() == 0 || rope_factors) refuse("the program lacks its scaling of positions");
  const auto setting = [&](const std::string& name) {
    return required(weights_, "rope.scaling." + name, {"rope_scaling." + name, "rope_parameters." + name});
  };
  std::vector<double> factors(depth / 2, linear > 0 ? linear : setting("factor"));
  for (int64_t pair = 0; pair < depth / 2 && kind == "llama3"; ++pair) {
    const double frequency = std::pow(base, -2.0 * static_cast<double>(pair) / static_cast<double>(depth));
    const double turns = setting("original_max_position_embeddings") * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp(
        (turns - setting("low_freq_factor")) / (setting("high_freq_factor") - setting("low_freq_factor")), 0.0, 1.0);
    factors[pair] = 1 / ((1 - kept) / factors[pair] + kept);
  }
  rope_factors = {{depth / 2}, std::nullopt, Tensor::rounded(Scalar::F32, {depth / 2}, factors)};
}

const std::string& Model::holder_of(const std::string& name) const {
  return name == kOutput && weights_.find(kOutput) == nullptr ? kEmbedding : name;
}

Shape Model::shape(const std::string& name) const { return ggml_shape(weight(name), weights_); }

bool Model::is_matrix(const std::string& name) const {
  return shape(name).size() == 2 && name != "position_embd.weight";
}

StorageType Model::type(const std::string& name, const Precision& precision) const {
  const auto chosen = precision.types.find(holder_of(name));
  const StorageType stored = type_of(weight(name).stored);
  return chosen != precision.types.end() ? chosen->second : stored == StorageType(Scalar::F64) ? Scalar::F32 : stored;
}

int64_t Model::bytes(const Precision& precision) const {
  int64_t total = 0;
  for (const std::string& name : names) total += bytes_in(type(name, precision), element_count(shape(name)));
  return total;
}

Precision Model::all_in(const StorageType& type) const {
  Precision precision;
  for (const std::string& name : names) {
    const bool takes_it = std::holds_alternative<Scalar>(type) || (is_matrix(name) && fits(type, shape(name)));
    precision.types[name] = takes_it ? type : is_matrix(name) ? Scalar::F16 : Scalar::F32;
  }
  return precision;
}

const Weight* Model::original_of(const std::string& name) const {
  const Weight* source = original_ == nullptr ? nullptr : counterpart(weight(name), *original_);
  return source != nullptr && ggml_shape(*source, *original_) == shape(name) ? source : nullptr;
}

StoredTensor Model::ideal(const std::string& name, const Selection& selection) const {
  const Weight* source = original_of(name);
  return selection((source != nullptr ? *original_ : weights_)
                       .in_ggml_layout(source != nullptr ? *source : weight(name), weights_.interleaved_length()));
}

StoredTensor Model::served(const std::string& name, const Precision& precision, const Selection& selection) const {
  const StorageType wanted = type(name, precision);
  const Weight& own = weight(name);
  StoredTensor tensor =
      wanted == type_of(own.stored) && (own.stored.blocks || !precision.types.contains(holder_of(name)))
          ? selection(weights_.in_ggml_layout(own, weights_.interleaved_length()))
          : converted(ideal(name, selection), wanted);
  if (!precision.half_record || tensor.blocks) return tensor;
  return converted(converted(tensor, Scalar::F16), wanted);
}

void Model::release(const std::string& name) const {
  weights_.release(weight(name));
  if (const Weight* source = original_of(name)) original_->release(*source);
}

}  // namespace tpcheck::auditing
