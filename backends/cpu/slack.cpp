#include "backends/cpu/slack.hpp"

#include <algorithm>

#include "backends/cpu/host_backend.hpp"
#include "core/plan/graph.hpp"

namespace topos::detail::cpu {
namespace {

bool reads_past_rows(const Equation& equation) {
  const auto* side = std::get_if<SparseSide>(&equation.attributes);
  return equation.family() == Family::sampled_matmul ||
         (side != nullptr && *side == SparseSide::left);
}

bool lacks_slack(const Argument& argument) {
  const auto* buffer = std::get_if<BufferRef>(&argument);
  return buffer != nullptr && (*buffer)->origin() == Buffer::Origin::borrowed;
}

void give_slack(std::span<const std::size_t> numbers, std::vector<Argument>& values) {
  for (const std::size_t number : numbers) {
    if (!lacks_slack(values[number])) continue;
    auto& buffer = std::get<BufferRef>(values[number]);
    buffer = backend_of(DeviceId(DeviceKind::cpu)).resized(buffer, buffer->bytes());
  }
}

}  // namespace

Slack::Slack(const Program& program) {
  const Graph graph(program);
  PerValue<bool> needs(program.forms.size());
  for (const Equation& equation : program.equations) {
    if (find_within({&equation, 1}, &reads_past_rows) == nullptr) continue;
    for (const ValueId operand : equation.operands) needs[graph.storage(operand)] = true;
  }
  for (std::size_t i = 0; i < program.parameters.size(); ++i) {
    if (!needs[program.parameters[i]]) continue;
    if (i < program.constants) {
      constants_.push_back(i);
    } else {
      arguments_.push_back(i - program.constants);
    }
  }
}

std::vector<Argument> Slack::for_constants(std::vector<Argument> constants) const {
  give_slack(constants_, constants);
  return constants;
}

std::optional<std::vector<Argument>> Slack::for_arguments(
    std::span<const Argument> arguments) const {
  if (std::ranges::none_of(arguments_, [&](std::size_t i) { return lacks_slack(arguments[i]); }))
    return std::nullopt;
  std::vector<Argument> copies(arguments.begin(), arguments.end());
  give_slack(arguments_, copies);
  return copies;
}

}  // namespace topos::detail::cpu
