#include "backends/gpu/lower/builder.hpp"

#include <algorithm>
#include <bit>

#include "core/tensor/fail.hpp"

namespace topos::detail::gpu {
namespace {

std::size_t aligned(std::size_t bytes) { return parts(bytes, kArenaAlignment) * kArenaAlignment; }

std::string call_kernel(std::string_view name, int threads, std::string_view parameter) {
  return fmt::format(
      "\nTOPOS_KERNEL({0}, {1}, 1, topos::kernels::{2}) {{ topos::kernels::{0}(arguments); }}\n",
      name, threads, parameter);
}

std::string describe(const Schedule& schedule, const Command& command) {
  if (std::holds_alternative<Control>(command)) return "the steps below";
  if (const auto* dense = std::get_if<VendorDense>(&command)) {
    return dense->shape.kind == abi::DenseKind::gemm ? "the vendor's GEMM"
                                                     : "the vendor's convolution";
  }
  const auto* launch = std::get_if<KernelLaunch>(&command);
  if (launch == nullptr) return "the vendor's SpMM";
  const Launch& shape = launch->shape;
  return fmt::format(
      "{} ({} x {} threads{})", schedule.kernels[launch->kernel].name, shape.grid.x, shape.block.x,
      shape.shared_bytes > 0 ? fmt::format(", {} bytes shared", shape.shared_bytes) : "");
}

/// Each distinct command once, with the number of its launches.
std::string describe(const Schedule& schedule, std::span<const Command> commands) {
  std::vector<std::string> texts;
  std::map<std::string, int> counts;
  for (const Command& command : commands) {
    std::string text = describe(schedule, command);
    if (counts[text]++ == 0) texts.push_back(std::move(text));
  }
  for (std::string& text : texts) {
    if (const int count = counts[text]; count > 1) text += fmt::format(" {} times", count);
  }
  return fmt::to_string(fmt::join(texts, ", "));
}

}  // namespace

int power_of_two_for(std::int64_t count, std::int64_t limit) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::min(count, limit)));
}

int pack_of(DType dtype) { return kernels::kPackBytes / static_cast<int>(size_of(dtype)); }

std::int64_t last_position(const Access& access) {
  std::int64_t position = access.offset;
  for (const Access::Axis& axis : access.axes) {
    position += (axis.length - 1) * std::max<std::int64_t>(axis.stride, 0);
  }
  return position;
}

ScheduleBuilder::ScheduleBuilder(Plan plan, std::span<const Tensor> constants, const Target& target)
    : schedule_{std::move(plan)},
      scopes_{{.constants = {constants.begin(), constants.end()},
               .workspace = schedule_.plan.arena_bytes}},
      target_(target),
      workspace_end_(schedule_.plan.arena_bytes) {}

std::vector<Command>& ScheduleBuilder::commands() {
  const std::optional<std::size_t> body = scopes_.back().number;
  return body ? schedule_.bodies[*body].commands : schedule_.commands;
}

std::pair<const ScheduleBuilder::Scope*, ValueId> ScheduleBuilder::origin(ValueId value) const {
  const Scope* scope = &scopes_.back();
  for (; scope->body != nullptr; --scope) {
    const auto [kind, index] = scope->body->plan->locations[value];
    if (kind == Location::Kind::constant) {
      value = scope->body->constants[index];
    } else if (kind == Location::Kind::argument && index < scope->body->captures.size()) {
      value = scope->body->captures[index];
    } else {
      break;
    }
  }
  return {scope, value};
}

Reference ScheduleBuilder::in_arena(std::size_t offset) const {
  return {kScratchSlot, static_cast<std::int64_t>(scopes_.back().arena + offset)};
}

Reference ScheduleBuilder::value(ValueId inner) {
  const auto [scope, value] = origin(inner);
  const Location location = plan_of(*scope).locations[value];
  if (location.kind == Location::Kind::arena) {
    return {kScratchSlot, static_cast<std::int64_t>(scope->arena + location.index)};
  }
  // Only a value with no elements has no location, and nothing reads it.
  if (location.kind == Location::Kind::none) return {kScratchSlot, 0};
  if (const Body* body = scope->body) {
    const Program& program = *body->plan->program;
    const std::size_t before =
        location.kind == Location::Kind::output ? program.parameters.size() - program.constants : 0;
    return {schedule_.bodies[*scope->number].first_slot +
                static_cast<std::int64_t>(before + location.index - body->captures.size()),
            0};
  }
  const auto [known, is_new] = value_slots_.try_emplace(value, schedule_.slots);
  if (is_new) schedule_.values.push_back({schedule_.slots++, location});
  return {known->second, 0};
}

std::array<Reference, kPatternArrays> ScheduleBuilder::pattern(ValueId inner, SparseSide side) {
  const ValueId pattern = origin(inner).second;
  const auto [known, is_new] = pattern_slots_.try_emplace({pattern, side}, schedule_.slots);
  if (is_new) {
    schedule_.patterns.push_back({schedule_.slots, schedule_.plan.locations[pattern], side});
    schedule_.slots += kPatternArrays;
  }
  const std::int64_t first = known->second;
  return {{{first + kOffsets}, {first + kInputs}, {first + kOrder}, {first + kOwners}}};
}

Reference ScheduleBuilder::data(std::vector<std::byte> bytes) {
  schedule_.data.push_back(
      {schedule_.slots, std::make_shared<const std::vector<std::byte>>(std::move(bytes))});
  return {schedule_.slots++, 0};
}

Reference ScheduleBuilder::workspace(std::size_t bytes) {
  const std::size_t start = aligned(workspace_end_);
  workspace_end_ = start + bytes;
  return {kScratchSlot, static_cast<std::int64_t>(start)};
}

Reference ScheduleBuilder::condition(Condition condition) {
  const Reference position{kFirstConditionSlot, condition_elements_};
  condition_elements_ += condition.shape.elements();
  schedule_.conditions.push_back(std::move(condition));
  return position;
}

BoundExpression ScheduleBuilder::bind(const Expression& expression) {
  BoundExpression bound{expression};
  for (const Expression::Node& node : expression.nodes) {
    if (node.reads_value()) bound.loads.push_back(value(node.value));
  }
  return bound;
}

bool ScheduleBuilder::needs_wide_index(
    std::initializer_list<std::int64_t> sizes,
    std::initializer_list<const BoundExpression*> expressions) const {
  std::int64_t largest = std::max(sizes);
  for (const BoundExpression* bound : expressions) {
    for (const Expression::Node& node : bound->expression.nodes) {
      largest =
          std::max(largest, last_position(node.access) + node.along.length * node.along.stride);
    }
  }
  return largest >= target_.narrow_limit;
}

std::size_t ScheduleBuilder::add_kernel(std::string_view header, std::string_view function,
                                        std::string_view operands, const Config& config) {
  const auto [known, is_new] =
      kernel_by_text_.try_emplace(std::string(function) + config.text(), schedule_.kernels.size());
  if (!is_new) return known->second;
  const std::string name = fmt::format("{}_{}", function, known->second);
  schedule_.kernels.push_back({name});
  headers_.insert(header);
  kernels_ += fmt::format(
      R"(
namespace topos::kernels {{
struct Config{number} {{
{config}}};
using Arguments{number} = Arguments<{operands}, {loads}>;
}}
TOPOS_KERNEL({name}, {threads}, {blocks}, topos::kernels::Arguments{number}) {{
  using namespace topos::kernels;
  {function}<Config{number}>({{arguments.table, arguments.loads}}, arguments.operands);
}}
)",
      fmt::arg("number", known->second), fmt::arg("config", config.text()),
      fmt::arg("operands", operands),
      fmt::arg("loads", std::max<std::size_t>(config.loads().size(), 1)), fmt::arg("name", name),
      fmt::arg("threads", config.threads()), fmt::arg("blocks", config.resident_blocks()),
      fmt::arg("function", function));
  return known->second;
}

void ScheduleBuilder::add_launch(KernelLaunch launch, std::span<const Reference> loads) {
  // An array cannot be empty.
  constexpr Reference kUnused{};
  for (const Reference& load : loads.empty() ? std::span(&kUnused, 1) : loads) {
    launch.arguments.insert(launch.arguments.end(), {load.slot, load.offset});
  }
  std::size_t& shared_bytes = schedule_.kernels[launch.kernel].shared_bytes;
  shared_bytes = std::max(shared_bytes, launch.shape.shared_bytes);
  add(std::move(launch));
}

void ScheduleBuilder::count_edges(ValueId pattern, std::int64_t records) {
  schedule_.counted_products.push_back(
      {schedule_.plan.locations[origin(pattern).second], records, scopes_.back().number});
}

void ScheduleBuilder::enter(const Body& body, Reference arena) {
  Scope scope{
      &body, schedule_.bodies.size(), {}, static_cast<std::size_t>(arena.offset), workspace_end_};
  for (const ValueId value : body.constants)
    scope.constants.push_back(constants()[plan().locations[value].index]);
  scopes_.push_back(std::move(scope));
  const Program& program = *body.plan->program;
  schedule_.bodies.push_back({schedule_.slots});
  schedule_.slots += std::ssize(program.parameters) - std::ssize(body.constants) -
                     std::ssize(body.captures) + std::ssize(program.outputs);
}

std::size_t ScheduleBuilder::leave() {
  const std::size_t number = *scopes_.back().number;
  scopes_.pop_back();
  return number;
}

void ScheduleBuilder::end_step() {
  Scope& scope = scopes_.back();
  const std::string launches =
      describe(schedule_, std::span(commands()).subspan(scope.first_command));
  std::string remark = remark_.empty() ? launches : fmt::format("{}: {}", remark_, launches);
  if (workspace_end_ > scope.workspace) {
    remark += fmt::format("; {} bytes of workspace", workspace_end_ - scope.workspace);
  }
  schedule_.remarks.push_back(std::move(remark));
  schedule_.scratch_bytes = std::max(schedule_.scratch_bytes, workspace_end_);
  workspace_end_ = scope.workspace;
  scope.first_command = commands().size();
  (scope.number ? schedule_.bodies[*scope.number].step_ends : schedule_.step_ends)
      .push_back(scope.first_command);
  ++scope.step;
  remark_.clear();
}

Schedule ScheduleBuilder::finish() && {
  std::string& source = schedule_.source;
  for (const std::string_view header : headers_) {
    source += fmt::format("#include \"kernels/{}.hpp\"\n", header);
  }
  source += call_kernel(kWriteTable, 1, "TableWrite");
  source += call_kernel(kInheritFault, 1, "FaultInheritance");
  if (!schedule_.patterns.empty()) source += call_kernel(kSearchLines, kBlockThreads, "LineSearch");
  source += kernels_;
  return std::move(schedule_);
}

}  // namespace topos::detail::gpu
