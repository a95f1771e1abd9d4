#include "kernels/cuda/user/freshness.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tpcheck::cuda {
namespace {

bool has(const std::vector<BufferId>& buffers, std::optional<BufferId> buffer) {
  return buffer && std::ranges::binary_search(buffers, *buffer);
}

}  // namespace

Freshness::Freshness(const Program& program, const Schedule& schedule)
    : program_(program), schedule_(schedule), histories_(schedule.activations.size()) {}

std::optional<Finding> Freshness::step(const std::vector<CallTouches>& touches) {
  for (const CallTouches& call : touches) {
    for (size_t i = 0; i < histories_.size(); ++i) {
      const Activation& activation = schedule_.activations[i];
      const Role role = program_.tensors[activation.tensor].role;
      std::optional<Finding> found = role == Role::Input || role == Role::Param
                                         ? follow_fill(activation, histories_[i], call)
                                         : follow(activation, histories_[i], call);
      if (found) return found;
    }
  }
  ++step_;
  for (size_t i = 0; i < histories_.size(); ++i) {
    if (program_.tensors[schedule_.activations[i].tensor].role == Role::Input) histories_[i] = {};
  }
  return std::nullopt;
}

std::optional<Finding> Freshness::follow(const Activation& activation, History& history,
                                         const CallTouches& touches) const {
  const Moment now = {step_, touches.call};
  if (has(touches.writes, activation.buffer)) {
    history.wrote = now;
  } else if (has(touches.reads, activation.buffer) && history.wrote < history.wrote_plain) {
    const TensorDecl& tensor = program_.tensors[activation.tensor];
    const std::string age = history.wrote                ? "was last written by " + describe(*history.wrote)
                            : tensor.role == Role::State ? "is from before the first step"
                                                         : "has not been written";
    return finding(FindingKind::StaleQuant, activation, now,
                   fmt::format("{} reads quant({}), which {}, though {} has written {}{}", describe(now), tensor.name,
                               age, describe(*history.wrote_plain), tensor.name, history.wrote ? " since" : ""));
  }
  if (has(touches.writes, activation.plain)) history.wrote_plain = now;
  return std::nullopt;
}

// Where the launches have a quantizer of their own, nothing fills the activation for them outside tpcheck.
std::optional<Finding> Freshness::follow_fill(const Activation& activation, History& history,
                                              const CallTouches& touches) const {
  if (history.wrote) return std::nullopt;
  const Moment now = {step_, touches.call};
  const std::string& name = program_.tensors[activation.tensor].name;
  if (has(touches.writes, activation.buffer)) {
    history.wrote = now;
    if (!history.read_fill) return std::nullopt;
    return finding(
        FindingKind::StaleQuant, activation, *history.read_fill,
        fmt::format("{} reads quant({}) before {} writes it", describe(*history.read_fill), name, describe(now)));
  }
  if (has(touches.reads, activation.buffer)) {
    history.read_fill = now;
    if (!history.skipped) return std::nullopt;
    return finding(FindingKind::Unwritten, activation, *history.skipped,
                   fmt::format("{} takes quant({}) and reads {}, but writes nothing; {} then reads quant({})",
                               describe(*history.skipped), name, name, describe(now), name));
  }
  if (touches.writes.empty() && has(touches.reads, activation.plain) &&
      std::ranges::binary_search(activation.calls, touches.call)) {
    history.skipped = now;
  }
  return std::nullopt;
}

std::string Freshness::describe(const Moment& moment) const {
  const KernelCall& call = schedule_.job.calls[moment.call];
  const int64_t age = step_ - moment.step;
  const std::string when = age == 0 ? "" : age == 1 ? ", a step earlier" : fmt::format(", {} steps earlier", age);
  return fmt::format("`{}` (line {}{})", call.title, call.location.line, when);
}

Finding Freshness::finding(FindingKind kind, const Activation& activation, const Moment& at,
                           std::string message) const {
  return {.kind = kind,
          .message = std::move(message),
          .source = schedule_.job.calls[at.call].location,
          .tensor = program_.tensors[activation.tensor].name};
}

}  // namespace tpcheck::cuda
