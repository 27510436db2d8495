#pragma once

#include <array>
#include <cstring>
#include <initializer_list>
#include <map>
#include <set>
#include <span>
#include <string_view>
#include <unordered_map>

#include "backends/gpu/lower/config.hpp"
#include "backends/gpu/lower/schedule.hpp"

namespace topos::detail::gpu {

/// a / b, rounded up.
constexpr std::int64_t parts(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// The least power of two that is `count` or more, but at most `limit`.
int power_of_two_for(std::int64_t count, std::int64_t limit);

/// How many values of `dtype` fill a thread's widest access.
int pack_of(DType dtype);

/// The highest position that `access` gives.
std::int64_t last_position(const Access& access);

/// A function template of kernels/, with the struct that it takes.
template <class Operands>
struct KernelFamily {
  /// Its file, without the folder or the extension.
  std::string_view header;
  std::string_view function;
  /// The name of `Operands`.
  std::string_view operands;
};

/// An instantiation that is in the source, with what its expressions load.
template <class Operands>
struct Instance {
  std::size_t kernel;
  std::vector<Reference> loads;
};

/// Collects a schedule while the steps of its plan are lowered in turn.
class ScheduleBuilder {
 public:
  ScheduleBuilder(Plan plan, std::span<const Tensor> constants, const Target& target);

  /// The whole plan, or that of the body at hand. Values are numbered as it does.
  const Plan& plan() const { return plan_of(scopes_.back()); }
  /// The one that is being lowered.
  const Step& step() const { return plan().steps[scopes_.back().step]; }
  std::span<const Tensor> constants() const { return scopes_.back().constants; }
  const Target& target() const { return target_; }
  const Limits& limits() const { return target_.limits; }

  /// Where a dense value lies.
  Reference value(ValueId inner);
  Reference in_arena(std::size_t offset) const;
  /// Where a pattern's arrays lie, by `PatternArray`.
  std::array<Reference, kPatternArrays> pattern(ValueId inner, SparseSide side);
  /// Uploads `bytes` once, for as long as the plan lives.
  Reference data(std::vector<std::byte> bytes);
  template <class T>
  Reference data(std::span<const T> values) {
    const auto bytes = std::as_bytes(values);
    return data({bytes.begin(), bytes.end()});
  }
  /// Memory that lasts until the end of this step.
  Reference workspace(std::size_t bytes);
  /// See `kernels::RequireOperands::position`.
  Reference condition(Condition condition);
  std::size_t conditions() const { return schedule_.conditions.size(); }

  BoundExpression bind(const Expression& expression);
  /// Whether any of `sizes`, or any position that `expressions` read, needs 64 bits.
  bool needs_wide_index(std::initializer_list<std::int64_t> sizes,
                        std::initializer_list<const BoundExpression*> expressions = {}) const;

  /// Adds a kernel to the source, unless an identical one is there.
  template <class Operands>
  Instance<Operands> instantiate(const KernelFamily<Operands>& family, const Config& config) {
    return {add_kernel(family.header, family.function, family.operands, config), config.loads()};
  }

  template <class Operands>
  void launch(const Instance<Operands>& instance, const Launch& shape, const Operands& operands) {
    std::vector<std::int64_t> words(1 + sizeof(Operands) / sizeof(std::int64_t));
    std::memcpy(&words[1], &operands, sizeof(Operands));
    add_launch({instance.kernel, shape, std::move(words)}, instance.loads);
  }

  /// Instantiates a kernel and launches it.
  template <class Operands>
  void launch(const KernelFamily<Operands>& family, const Config& config, const Launch& shape,
              const Operands& operands) {
    launch(instantiate(family, config), shape, operands);
  }

  /// The same, with a thread for each of `items`.
  template <class Operands>
  void launch(const KernelFamily<Operands>& family, const Config& config, std::int64_t items,
              const Operands& operands) {
    launch(family, config, launch_over(limits(), items, config.threads(), config.threads()),
           operands);
  }

  void add(Command command) { commands().push_back(std::move(command)); }
  /// The step does a multiply-add for each entry of `pattern` and each of `records`.
  void count_edges(ValueId pattern, std::int64_t records);
  /// Adds to the start of the step's remark, which goes on to list its launches.
  void remark(const std::string& text) { remark_ += remark_.empty() ? text : "; " + text; }

  /// Until `leave`, which gives its number, commands go to `body`, whose arena lies at `arena`.
  void enter(const Body& body, Reference arena);
  std::size_t leave();

  void end_step();
  Schedule finish() &&;

 private:
  /// The whole plan, or a body within the scope before it.
  struct Scope {
    const Body* body;
    std::optional<std::size_t> number;
    std::vector<Tensor> constants;
    /// In the scratch memory: its arena, and where its steps' workspace starts.
    std::size_t arena, workspace;
    std::size_t step = 0;
    /// The first of that step.
    std::size_t first_command = 0;
  };

  const Plan& plan_of(const Scope& scope) const {
    return scope.body != nullptr ? *scope.body->plan : schedule_.plan;
  }
  std::vector<Command>& commands();
  /// The outermost scope in which a value of the innermost has a place, and its name there.
  std::pair<const Scope*, ValueId> origin(ValueId value) const;
  std::size_t add_kernel(std::string_view header, std::string_view function,
                         std::string_view operands, const Config& config);
  void add_launch(KernelLaunch launch, std::span<const Reference> loads);

  Schedule schedule_;
  std::vector<Scope> scopes_;
  Target target_;

  std::set<std::string_view> headers_{"call"};
  std::string kernels_;
  std::unordered_map<std::string, std::size_t> kernel_by_text_;
  std::unordered_map<ValueId, std::int64_t> value_slots_;
  std::map<std::pair<ValueId, SparseSide>, std::int64_t> pattern_slots_;
  std::int64_t condition_elements_ = 0;

  // Of the step at hand.
  std::size_t workspace_end_;
  std::string remark_;
};

}  // namespace topos::detail::gpu
