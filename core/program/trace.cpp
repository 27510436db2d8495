#include "core/program/trace.hpp"

#include <atomic>

#include "core/tensor/fail.hpp"

namespace topos::detail {
namespace {

thread_local Trace* innermost = nullptr;
std::atomic<std::uint64_t> traces_started{0};

/// Where the committed operands lie.
std::optional<Placement> common_placement(const Primitive& primitive, std::span<const Form> forms) {
  std::optional<Placement> common;
  for (std::size_t i = 0; i < forms.size(); ++i) {
    const std::optional<Placement>& placement = forms[i].placement;
    if (placement && common && placement != common) {
      fail("{}: an operand ({}) lies on {}, but another lies on {}; move it with .to(\"{}\")",
           primitive.name, forms[i], *placement, *common, *common);
    }
    if (placement) common = placement;
  }
  return common;
}

}  // namespace

Trace::Trace() : id_(TraceId{++traces_started}), outer_(std::exchange(innermost, this)) {}

Trace::~Trace() { innermost = outer_; }

Trace* Trace::current() { return innermost; }

Tensor Trace::new_variable(const Form& form, std::shared_ptr<EntryCount> count) {
  return Handles::make(form, Variable{id_, program_.forms.add(form), std::move(count)});
}

Tensor Trace::add_argument(const Form& form, std::shared_ptr<EntryCount> count) {
  Tensor argument = new_variable(form, std::move(count));
  arguments_.push_back(value_of(argument));
  return argument;
}

ValueId Trace::value_of(const Tensor& tensor) {
  const TensorState& state = Handles::state(tensor);
  if (const auto* variable = std::get_if<Variable>(&state.content)) {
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
  for (const Tensor& operand : operands) {
    equation.operands.push_back(value_of(operand));
    forms.push_back(form_of(operand));
  }
  const std::optional<Placement> placement = common_placement(primitive, forms);
  std::vector<Tensor> results;
  for (Form& form : primitive.forms(primitive, equation.attributes, forms)) {
    // A callee has already worked out which of its results are committed.
    if (!form.placement && primitive.family != Family::call) form.placement = placement;
    results.push_back(new_variable(form, nullptr));
    equation.results.push_back(value_of(results.back()));
  }
  program_.equations.push_back(std::move(equation));
  return results;
}

ClosedProgram Trace::finish(std::span<const Tensor> outputs) {
  for (const Tensor& output : outputs) program_.outputs.push_back(value_of(output));
  program_.constants = constants_.size();
  program_.parameters.insert(program_.parameters.end(), arguments_.begin(), arguments_.end());
  return {std::make_shared<const Program>(std::move(program_)), std::move(constants_)};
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
  if (Trace::current() != nullptr) return body();
  Trace trace;
  return execute(trace.finish(body()));
}

Tensor as_one_operation(FunctionRef<Tensor()> body) {
  return as_one_operation_of_many([&] { return std::vector{body()}; }).front();
}

}  // namespace topos::detail
