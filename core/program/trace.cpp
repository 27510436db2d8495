#include "core/program/trace.hpp"

#include <algorithm>
#include <atomic>

#include "core/program/placing.hpp"
#include "core/program/verify.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"

namespace topos::detail {
namespace {

thread_local Trace* innermost = nullptr;
std::atomic<std::uint64_t> traces_started{0};

}  // namespace

Trace::Trace() : id_(TraceId{++traces_started}), outer_(std::exchange(innermost, this)) {
  if (outer_ != nullptr) watched_ = outer_->watched_;
}

Trace::~Trace() { innermost = outer_; }

Trace* Trace::current() { return innermost; }

Tensor Trace::add_argument(const Form& form, std::shared_ptr<TracedPattern> pattern) {
  const ValueId value = arguments_.emplace_back(program_.forms.add(form));
  return pattern ? Handles::make(form, Variable{id_, value, std::move(pattern)}) : variable(value);
}

ValueId Trace::value_of(const Tensor& tensor) {
  const TensorState& state = Handles::state(tensor);
  if (const auto* variable = std::get_if<Variable>(&state.content)) {
    if (variable->pattern && variable->pattern != watched_ && !state.form.is_pattern())
      variable->pattern->is_counted = true;
    if (variable->trace == id_) return variable->value;
    const Trace* owner = outer_;
    while (owner != nullptr && owner->id_ != variable->trace) owner = owner->outer_;
    if (owner == nullptr) {
      fail(
          "trace: a traced value ({}) was used after its trace ended, or on another thread; "
          "return it from the jitted function instead",
          state.form);
    }
  }
  const auto [known, is_new] = captured_.try_emplace(&state);
  if (is_new) {
    known->second = program_.forms.add(state.form);
    program_.parameters.push_back(known->second);
    constants_.push_back(tensor);
  }
  return known->second;
}

std::vector<Tensor> Trace::record(const Primitive& primitive, Attributes attributes,
                                  std::span<const Tensor> operands) {
  Equation equation{&primitive, std::move(attributes)};
  std::vector<Form> forms;
  forms.reserve(operands.size());
  equation.operands.reserve(operands.size());
  for (const Tensor& operand : operands) {
    equation.operands.push_back(value_of(operand));
    forms.push_back(form_of(operand));
  }
  std::vector<Tensor> results;
  for (Form& form : placed_results(primitive, equation.attributes, forms)) {
    equation.results.push_back(program_.forms.add(std::move(form)));
    results.push_back(variable(equation.results.back()));
  }
  program_.equations.push_back(std::move(equation));
  return results;
}

const Equation* Trace::last_equation_giving(const Tensor& tensor) const {
  const auto* held = std::get_if<Variable>(&Handles::state(tensor).content);
  if (held == nullptr || held->trace != id_ || program_.equations.empty()) return nullptr;
  const Equation& last = program_.equations.back();
  return std::ranges::count(last.results, held->value) > 0 ? &last : nullptr;
}

Tensor Trace::variable(ValueId value) const {
  const Form& form = program_.forms[value];
  const bool may_tell_count = form.shape.rank() > 0 && !form.is_pattern();
  return Handles::make(form, Variable{id_, value, may_tell_count ? watched_ : nullptr});
}

ClosedProgram Trace::finish(std::span<const Tensor> outputs) {
  for (const Tensor& output : outputs) program_.outputs.push_back(value_of(output));
  innermost = outer_;
  program_.constants = constants_.size();
  program_.parameters.insert(program_.parameters.end(), arguments_.begin(), arguments_.end());
  return {made_by("a trace or a transform", std::move(program_)), std::move(constants_)};
}

std::vector<Tensor> bind_all(const Primitive& primitive, Attributes attributes,
                             std::span<const Tensor> operands) {
  if (Trace* open = Trace::current())
    return open->record(primitive, std::move(attributes), operands);
  Trace trace;
  return execute(trace.finish(trace.record(primitive, std::move(attributes), operands)));
}

Tensor bind(const Primitive& primitive, Attributes attributes,
            std::initializer_list<Tensor> operands) {
  return bind_all(primitive, std::move(attributes), {operands.begin(), operands.size()}).front();
}

std::vector<Tensor> as_one_operation_of_many(FunctionRef<std::vector<Tensor>()> body) {
  const IeeeMode mode;  // For the constants that `body` works out.
  if (Trace::current() != nullptr) return body();
  Trace trace;
  return execute(trace.finish(body()));
}

Tensor as_one_operation(FunctionRef<Tensor()> body) {
  return as_one_operation_of_many([&] { return std::vector{body()}; }).front();
}

std::vector<Tensor> as_one_operation_of_many(const CallSignature& signature,
                                             FunctionRef<std::vector<Tensor>()> body) {
  if (Trace::current() != nullptr || !signature.is_complete())
    return as_one_operation_of_many(body);
  return execute(signature, body);
}

Tensor as_one_operation(const CallSignature& signature, FunctionRef<Tensor()> body) {
  return std::move(
      as_one_operation_of_many(signature, [&] { return std::vector{body()}; }).front());
}

}  // namespace topos::detail
