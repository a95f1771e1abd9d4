#pragma once

#include <fmt/core.h>

#include "checkers/report/audit_report.h"
#include "data/encoded.h"
#include "data/safetensors.h"
#include "numeric/random.h"
#include "tests/checkers/commands/workspace.h"
#include "tests/support/gguf.h"

namespace tpcheck::test {

inline Tensor normal_tensor(const std::string& name, const Shape& shape, double deviation, double mean = 0) {
  Random random(1, name);
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = mean + deviation * random.normal();
  return Tensor::rounded(Scalar::F32, shape, values);
}

inline Tensor with_value(const Tensor& tensor, const std::function<double(int64_t)>& value_at,
                         Scalar type = Scalar::F32) {
  std::vector<double> values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = value_at(i);
  return Tensor::rounded(type, tensor.shape(), values);
}

// A random model of two layers, which it writes as Hugging Face and as llama.cpp would.
class TinyModel {
 public:
  static constexpr int64_t kWidth = 64;
  static constexpr int64_t kVocabulary = 200;

  explicit TinyModel(std::string architecture) : architecture_(std::move(architecture)) {
    const bool is_gpt2 = architecture_ == "gpt2";
    add("token_embd.weight", is_gpt2 ? "transformer.wte.weight" : "model.embed_tokens.weight", {kVocabulary, kWidth},
        0.3);
    if (is_gpt2) add("position_embd.weight", "transformer.wpe.weight", {80, kWidth}, 0.1);
    module("output_norm", is_gpt2 ? "transformer.ln_f" : "model.norm", {kWidth}, is_gpt2);
    for (const int layer : {0, 1}) {
      const auto part = [&](const char* ours, const char* theirs, const Shape& shape, bool has_bias = false) {
        module(fmt::format("blk.{}.{}", layer, ours),
               fmt::format("{}.{}.{}", is_gpt2 ? "transformer.h" : "model.layers", layer, theirs), shape,
               has_bias || is_gpt2);
      };
      part("attn_norm", is_gpt2 ? "ln_1" : "input_layernorm", {kWidth});
      part("ffn_norm", is_gpt2 ? "ln_2" : "post_attention_layernorm", {kWidth});
      part("attn_output", is_gpt2 ? "attn.c_proj" : "self_attn.o_proj", {kWidth, kWidth});
      part("ffn_up", is_gpt2 ? "mlp.c_fc" : "mlp.up_proj", {96, kWidth});
      part("ffn_down", is_gpt2 ? "mlp.c_proj" : "mlp.down_proj", {kWidth, 96});
      if (is_gpt2) {
        part("attn_qkv", "attn.c_attn", {3 * kWidth, kWidth});
        continue;
      }
      part("attn_q", "self_attn.q_proj", {kWidth, kWidth}, architecture_ == "qwen2");
      part("attn_k", "self_attn.k_proj", {kWidth / 2, kWidth}, architecture_ == "qwen2");
      part("attn_v", "self_attn.v_proj", {kWidth / 2, kWidth}, architecture_ == "qwen2");
      part("ffn_gate", "mlp.gate_proj", {96, kWidth});
    }
  }

  // The folder. `more` are keys of its config.json.
  std::filesystem::path write_folder(const Workspace& space, Scalar type = Scalar::F32,
                                     const std::string& more = "") const {
    TensorFile file;
    for (const auto& entry : tensors) {
      const std::string& name = their_names_.at(entry.first);
      const Tensor& own = entry.second;
      const int64_t columns = own.shape().back();
      const int64_t rows = own.size() / columns;
      const bool is_turned = contains(name, ".c_") && own.shape().size() == 2;
      const bool has_pairs = architecture_ == "llama" && (contains(name, "q_proj") || contains(name, "k_proj"));
      const auto value_at = [&](int64_t i) {
        if (is_turned) return own.value(i % rows * columns + i / rows);
        // Hugging Face has a head's first members of each pair, and then the second ones.
        const int64_t within = i / columns % 16;
        return own.value(has_pairs ? i + (within % 8 * 2 + within / 8 - within) * columns : i);
      };
      file.tensors[name] = with_value(own, value_at, type).reshaped(is_turned ? Shape{columns, rows} : own.shape());
    }
    write_safetensors(space.path("original/model.safetensors"), file);
    space.write("original/config.json",
                fmt::format(R"({{"model_type": "{}", {} "n_layer": 2, "n_head": 4, "num_attention_heads": 4,
        "num_key_value_heads": 2, "rms_norm_eps": 0.0009765625, "layer_norm_epsilon": 0.0009765625}})",
                            architecture_, more));
    return space.path("original");
  }

  // Without a format, in f32.
  std::filesystem::path write_gguf(const Workspace& space, std::optional<BlockFormat> format = std::nullopt) const {
    Gguf file;
    file.key("general.architecture", 8, Gguf::text(architecture_));
    for (const auto& [key, value] :
         {std::pair("block_count", 2), {"attention.head_count", 4}, {"attention.head_count_kv", 2}})
      file.key(fmt::format("{}.{}", architecture_, key), 4, bytes_of(value));
    for (const char* key : {"layer_norm_rms_epsilon", "layer_norm_epsilon"})
      file.key(fmt::format("{}.attention.{}", architecture_, key), 6, bytes_of(0x1p-10F));
    for (const auto& [name, values] : tensors) {
      const bool is_matrix = values.shape().size() == 2 && name != "position_embd.weight";
      const std::optional<BlockFormat> own = formats.contains(name) ? formats.at(name)
                                             : is_matrix            ? format
                                                                    : std::nullopt;
      const Tensor stored = own ? quantized(*own, values).in_memory() : values;
      std::string bytes(reinterpret_cast<const char*>(stored.bytes().data()), stored.bytes().size());
      spoil(name, bytes);
      file.tensor(name, own ? static_cast<uint32_t>(*own) : 0, values.shape(), bytes);
    }
    return space.write("model.gguf", file.bytes());
  }

  std::map<std::string, Tensor> tensors;  // By ggml's names, in its layouts.
  std::map<std::string, BlockFormat> formats;
  std::function<void(const std::string& name, std::string& bytes)> spoil = [](const std::string&, std::string&) {};

 private:
  void add(const std::string& ours, const std::string& theirs, const Shape& shape, double deviation, double mean = 0) {
    tensors[ours] = normal_tensor(ours, shape, deviation, mean);
    their_names_[ours] = theirs;
  }

  void module(const std::string& ours, const std::string& theirs, const Shape& shape, bool has_bias) {
    add(ours + ".weight", theirs + ".weight", shape, 0.1, shape.size() == 1 ? 1 : 0);
    if (has_bias) add(ours + ".bias", theirs + ".bias", {shape[0]}, 0.1);
  }

  std::string architecture_;
  std::map<std::string, std::string> their_names_;
};

inline const WeightReport& weight_in(const ProgramReport& report, const std::string& name) {
  const auto found = std::ranges::find(report.audit->weights, name, &WeightReport::name);
  REQUIRE(found != report.audit->weights.end());
  return *found;
}

}  // namespace tpcheck::test
