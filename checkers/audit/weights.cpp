#include "checkers/audit/weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "data/rearranged.h"

namespace tpcheck::auditing {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

constexpr auto kOuterNames = std::to_array<Renaming>({{"embed_tokens", "token_embd"},
                                                      {"wte", "token_embd"},
                                                      {"wpe", "position_embd"},
                                                      {"norm", "output_norm"},
                                                      {"ln_f", "output_norm"},
                                                      {"lm_head", "output"}});
constexpr auto kLayerNames = std::to_array<Renaming>({{"input_layernorm", "attn_norm"},
                                                      {"self_attn.q_proj", "attn_q"},
                                                      {"self_attn.k_proj", "attn_k"},
                                                      {"self_attn.v_proj", "attn_v"},
                                                      {"self_attn.qkv_proj", "attn_qkv"},
                                                      {"self_attn.q_norm", "attn_q_norm"},
                                                      {"self_attn.k_norm", "attn_k_norm"},
                                                      {"self_attn.o_proj", "attn_output"},
                                                      {"post_attention_layernorm", "ffn_norm"},
                                                      {"mlp.gate_proj", "ffn_gate"},
                                                      {"mlp.up_proj", "ffn_up"},
                                                      {"mlp.gate_up_proj", "ffn_up"},
                                                      {"mlp.down_proj", "ffn_down"},
                                                      {"ln_1", "attn_norm"},
                                                      {"attn.c_attn", "attn_qkv"},
                                                      {"attn.c_proj", "attn_output"},
                                                      {"ln_2", "ffn_norm"},
                                                      {"mlp.c_fc", "ffn_up"},
                                                      {"mlp.c_proj", "ffn_down"}});
constexpr auto kInterleaved = std::to_array<std::string_view>({"llama", "mistral", "mixtral", "smollm3", "granite"});

// No other memory can lie in a gap that is smaller than a page.
constexpr int64_t kLeastPage = 4096;
constexpr int64_t kLargestFault = 2 << 20;

bool take_prefix(std::string_view& text, std::string_view prefix) {
  const bool has_it = text.starts_with(prefix);
  if (has_it) text.remove_prefix(prefix.size());
  return has_it;
}

std::string ggml_name_of(const std::string& name) {
  std::string_view rest = name;
  if (!take_prefix(rest, "model.")) take_prefix(rest, "transformer.");
  std::string layer;
  if (take_prefix(rest, "layers.") || take_prefix(rest, "h.")) {
    const std::string_view number = rest.substr(0, rest.find('.') + 1);
    layer = fmt::format("blk.{}", number);
    rest.remove_prefix(number.size());
  }
  const size_t dot = rest.rfind('.');
  for (const auto& [theirs, ours] : layer.empty() ? std::span<const Renaming>(kOuterNames) : kLayerNames) {
    if (dot != std::string::npos && rest.substr(0, dot) == theirs)
      return fmt::format("{}{}{}", layer, ours, rest.substr(dot));
  }
  return name;
}

}  // namespace

Weights::Weights(const std::filesystem::path& file) : path(file) {
  Checkpoint checkpoint(file);
  checkpoint.open_all();
  is_gguf = checkpoint.is_gguf();
  files = checkpoint.files();
  std::vector<std::string> names = checkpoint.names();
  if (names.empty()) throw InputError({path.string()}, "the checkpoint has no tensors");
  std::ranges::sort(names, [](const auto& a, const auto& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  for (const std::string& name : names) {
    if (const std::optional<std::string> cause = checkpoint.unknown_type(name)) {
      unreadable.emplace_back(name, *cause);
      continue;
    }
    try {
      all.push_back({name, is_gguf ? name : ggml_name_of(name), checkpoint.find(name).value()});
    } catch (const InputError& error) {
      throw InputError({path.string()}, fmt::format("the tensor `{}`: {}", name, error.what()));
    }
    if (!by_ggml_name_.emplace(all.back().ggml_name, all.size() - 1).second) all.back().ggml_name = name;
  }
  std::map<const std::byte*, const std::byte*> spans;
  for (const Weight& weight : all) {
    const std::span<const std::byte> bytes = weight.stored.bytes.bytes();
    if (!bytes.empty()) spans[bytes.data()] = std::max(spans[bytes.data()], bytes.data() + bytes.size());
  }
  for (const std::byte** last = nullptr; const auto& [start, end] : spans) {
    if (last == nullptr || start - *last >= kLeastPage) last = &extents_[start];
    *last = std::max(*last, end);
  }
  const std::string key = is_gguf ? "general.architecture" : "model_type";
  try {
    metadata = checkpoint.metadata();
    words = checkpoint.words();
    why_unstated = fmt::format("{} has no `{}`", is_gguf ? "its metadata" : "config.json", key);
  } catch (const InputError& error) {
    why_unstated = error.what();
  }
  if (words.contains(key)) architecture = words.at(key);
  interleaved_length_ = find_interleaved_length();
}

void Weights::release(const Weight& weight) const {
  const std::span<const std::byte> bytes = weight.stored.bytes.bytes();
  if (bytes.empty()) return;
  const auto [start, end] = *std::prev(extents_.upper_bound(bytes.data()));
  release_pages({bytes.data() - std::min(bytes.data() - start, kLargestFault),
                 bytes.data() + std::min(end - bytes.data(), std::ssize(bytes) + kLargestFault)});
}

const Weight* Weights::find(const std::string& ggml_name) const {
  const auto found = by_ggml_name_.find(ggml_name);
  return found == by_ggml_name_.end() ? nullptr : &all[found->second];
}

std::optional<double> Weights::number(const std::string& of_gguf, std::initializer_list<std::string> of_config) const {
  for (const std::string& key : is_gguf ? std::vector{architecture + "." + of_gguf} : std::vector(of_config)) {
    if (const auto found = metadata.find(key); found != metadata.end() && found->second) return found->second;
  }
  return std::nullopt;
}

int64_t Weights::find_interleaved_length() const {
  const double heads = number("attention.head_count", {"num_attention_heads"}).value_or(0);
  const auto is_q = [](const Weight& weight) { return weight.ggml_name.ends_with(".attn_q.weight"); };
  const auto q = std::ranges::find_if(all, is_q);
  if (std::ranges::count(kInterleaved, architecture) == 0 || !(heads >= 1) || q == all.end() || q->stored.shape.empty())
    return 0;
  return static_cast<int64_t>(static_cast<double>(q->stored.shape[0]) / heads) / 2 * 2;
}

bool Weights::is_transposed(const Weight& weight) const {
  return weight.ggml_name != weight.name && weight.stored.shape.size() == 2 &&
         weight.name.find(".c_") != std::string::npos && (architecture.empty() || architecture == "gpt2");
}

StoredTensor Weights::in_ggml_layout(const Weight& weight, int64_t interleaved_length) const {
  const StoredTensor& stored = weight.stored;
  const auto has = [&](std::string_view part) { return weight.ggml_name.find(part) != std::string::npos; };
  if (is_gguf || weight.ggml_name == weight.name || stored.shape.empty() || element_count(stored.shape) == 0)
    return stored;
  if (is_transposed(weight)) return {{stored.shape[1], stored.shape[0]}, std::nullopt, transposed(stored.bytes)};
  const bool turns = has(".attn_q.") || has(".attn_k.");
  if (!turns || interleaved_length == 0 || stored.shape[0] % interleaved_length != 0) return stored;
  std::vector<int64_t> rows(stored.shape[0]);
  for (int64_t row = 0; row < stored.shape[0]; ++row) {
    const int64_t within = row % interleaved_length;
    rows[row] = row - within + within / 2 + within % 2 * (interleaved_length / 2);
  }
  return rows_at(stored, rows);
}

const Weight* counterpart(const Weight& weight, const Weights& original) {
  const Weight* same = original.find(weight.ggml_name);
  return same == nullptr && weight.ggml_name == kOutput ? original.find(kEmbedding) : same;
}

}  // namespace tpcheck::auditing
