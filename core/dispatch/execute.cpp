// Runs operations that are called outside any trace. A plan is cached by the structure of its
// program, and the way to a plan by the signature of a call, so that a warm call is not traced.

#include <algorithm>
#include <stdexcept>

#include "core/control/reports.hpp"
#include "core/dispatch/prepared.hpp"
#include "core/dispatch/recent.hpp"
#include "core/program/trace.hpp"
#include "core/program/verify.hpp"
#include "core/runtime/views.hpp"
#include "core/tensor/float_mode.hpp"

namespace topos::detail {
namespace {

/// Never destroyed, like the backends that its plans run on.
template <class Value>
Recent<Value>& recent() {
  static Recent<Value>& cache = *new Recent<Value>;
  return cache;
}

/// The plan takes the program's constants at run time, so it keeps nothing that is made from them.
std::shared_ptr<const Prepared> plan_of(const ProgramRef& program) {
  const PlanKey key({}, program.get());
  if (auto known = recent<Prepared>().find(key)) return known;
  auto open = std::make_shared<Program>(*program);
  open->constants = 0;
  auto plan = std::make_shared<const Prepared>(ClosedProgram{open}, key.numerics);
  recent<Prepared>().add(key, program, plan);
  return plan;
}

std::vector<Tensor> run_plan(const Prepared& plan, std::vector<Tensor> constants, bool has_views) {
  // A view's base does not show whether a result could replace the view.
  Donation donation{.is_final = has_views};
  return plan.run(std::move(constants), &donation);
}

ClosedProgram traced(FunctionRef<std::vector<Tensor>()> body) {
  const IeeeMode mode;
  Trace trace;
  return trace.finish(body());
}

std::optional<std::vector<Tensor>> views_if_allowed(const ClosedProgram& closed, Results results) {
  return results == Results::may_be_views ? as_views(closed) : std::nullopt;
}

/// A C++ number that the trace made a tensor of, and that nothing else can know.
bool is_own_number(const Tensor& constant) {
  const auto* data = std::get_if<Data>(&Handles::state(constant).content);
  return data != nullptr && !data->device && constant.rank() == 0 &&
         Handles::is_only_handle(constant) && data->buffer.use_count() == 1;
}

/// How to run the calls of one signature without tracing them.
class Shortcut {
 public:
  /// Null if what was traced depends on more than the signature, or reports.
  static std::shared_ptr<const Shortcut> of(const CallSignature& signature,
                                            const ClosedProgram& closed) {
    const auto operands = signature.operands();
    const auto position = [&](const Tensor& constant) -> std::size_t {
      const auto is_same = [&](const Tensor* given) {
        return Handles::same(*given, base_of(constant));
      };
      return std::ranges::find_if(operands, is_same) - operands.begin();
    };
    const auto is_known = [&](const Tensor& constant) {
      return position(constant) < operands.size() || is_own_number(constant);
    };
    if (!std::ranges::all_of(closed.constants, is_known) || has_reports(*closed.program))
      return nullptr;
    const ClosedProgram in_place = reading_in_place(closed);
    auto made = std::make_shared<Shortcut>();
    made->plan_ = plan_of(in_place.program);
    made->has_views_ = in_place.program != closed.program;
    for (const Tensor& constant : in_place.constants) {
      const std::size_t place = position(constant);
      made->sources_.push_back({place, place < operands.size() ? Tensor() : constant});
    }
    made->program_ = in_place.program;
    return made;
  }

  std::vector<Tensor> run(const CallSignature& signature) const {
    return run_plan(*plan_, constants(signature), has_views_);
  }

  /// Whether it would run what a fresh trace says.
  bool agrees(const CallSignature& signature, const ClosedProgram& fresh) const {
    const auto is_same = [](const Tensor& a, const Tensor& b) {
      return Handles::same(a, b) ||
             (a.rank() == 0 && !a.committed() && a.to_bytes() == b.to_bytes());
    };
    const ClosedProgram in_place = reading_in_place(fresh);
    return same_structure(*program_, *in_place.program) &&
           std::ranges::equal(constants(signature), in_place.constants, is_same);
  }

 private:
  /// One of the signature's operands or, past them, a number.
  struct Source {
    std::size_t operand;
    Tensor number;
  };

  std::vector<Tensor> constants(const CallSignature& signature) const {
    const auto operands = signature.operands();
    std::vector<Tensor> all;
    all.reserve(sources_.size());
    for (const auto& [operand, number] : sources_)
      all.push_back(operand < operands.size() ? *operands[operand] : number);
    return all;
  }

  ProgramRef program_;
  std::shared_ptr<const Prepared> plan_;
  std::vector<Source> sources_;
  bool has_views_ = false;
};

}  // namespace

std::vector<Tensor> execute(const ClosedProgram& closed, Results results) {
  const auto run = [](const ClosedProgram& given) {
    ClosedProgram in_place = reading_in_place(given);
    return run_plan(*plan_of(in_place.program), std::move(in_place.constants),
                    in_place.program != given.program);
  };
  if (auto views = views_if_allowed(closed, results)) return std::move(*views);
  if (!has_reports(*closed.program)) return run(closed);
  const Hoisted hoisted = hoist_reports(closed);
  return run_and_report(hoisted, [&] { return run(hoisted.closed); }, run);
}

std::vector<Tensor> execute(const CallSignature& signature, FunctionRef<std::vector<Tensor>()> body,
                            Results results) {
  const PlanKey key(signature.bytes(), signature.program().get());
  if (const auto known = recent<Shortcut>().find(key)) {
    if (is_verifying() && !known->agrees(signature, traced(body)))
      throw std::logic_error("verify: an operation's signature leaves out one of its settings");
    return known->run(signature);
  }
  const ClosedProgram closed = traced(body);
  if (auto views = views_if_allowed(closed, results)) return std::move(*views);
  const std::shared_ptr<const Shortcut> made = Shortcut::of(signature, closed);
  if (!made) return execute(closed, Results::stored);
  recent<Shortcut>().add(key, signature.program(), made);
  return made->run(signature);
}

}  // namespace topos::detail
