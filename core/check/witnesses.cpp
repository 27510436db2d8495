#include "core/check/witnesses.hpp"

#include <algorithm>
#include <cmath>

#include "core/check/divergence.hpp"
#include "core/program/verify.hpp"
#include "core/tensor/dispatch.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/transforms/derivations.hpp"
#include "kernels/math/cast.hpp"
#include "topos/ops.hpp"

namespace topos::detail {
namespace {

bool has_elements(const Form& form) { return !form.is_pattern() && form.shape.elements() > 0; }

bool says_something(const Tensor& result) {
  const IeeeMode mode;
  const HostBufferRef buffer = host_buffer(result);
  return dispatch(result.dtype(), [&]<class T>(T) {
    const T* const first = buffer->data<T>();
    return std::any_of(first, first + result.shape().elements(), [](T element) {
      const auto value = math::cast<double>(element);
      return value != 0 && std::isfinite(value);
    });
  });
}

/// The same for every value of a program. It asks as each is made, so none need be kept.
PerValue<bool> values_that_say_something(const ClosedProgram& closed,
                                         const std::vector<Tensor>& arguments) {
  const Program& program = *closed.program;
  std::vector<ValueId> asked;
  const auto ask_all = [&](const std::vector<Tensor>& variables) {
    PerValue<Tensor> values = bound_parameters(closed, variables);
    std::vector<Tensor> answers;
    const auto ask = [&](ValueId value) {
      if (!has_elements(program.forms[value])) return;
      const Tensor& x = values[value];
      asked.push_back(value);
      answers.push_back(
          any(is_floating(x.dtype()) ? (x != 0) & (abs(x) < HUGE_VAL) : cast(x, DType::boolean)));
    };
    std::ranges::for_each(program.parameters, ask);
    for (const Equation& equation : program.equations) {
      record_again(equation, values);
      std::ranges::for_each(equation.results, ask);
    }
    return answers;
  };
  const std::vector<Tensor> answers =
      results_on(DeviceId(DeviceKind::reference), Numerics::exact,
                 trace_program(argument_forms(program), ask_all), arguments);
  PerValue<bool> says(program.forms.size());
  for (std::size_t i = 0; i < asked.size(); ++i) says[asked[i]] = says_something(answers[i]);
  return says;
}

/// What a value tells of the work on the arguments, from least to most.
enum class Telling : std::uint8_t { nothing, as_given, computed };

PerValue<Telling> telling_of(const Program& program, const PerValue<bool>& says) {
  const bool has_arguments = std::ranges::any_of(
      arguments_of(program), [&](ValueId value) { return !program.forms[value].is_pattern(); });
  PerValue<Telling> telling(program.forms.size(), Telling::nothing);
  for (std::size_t i = 0; i < program.parameters.size(); ++i) {
    const ValueId value = program.parameters[i];
    const bool is_source =
        has_arguments ? i >= program.constants : program.forms[value].shape.rank() > 0;
    if (is_source && says[value]) telling[value] = Telling::as_given;
  }
  for (const Equation& equation : program.equations) {
    Telling most =
        equation.family() == Family::iota && !has_arguments ? Telling::as_given : Telling::nothing;
    for (const ValueId operand : equation.operands) most = std::max(most, telling[operand]);
    if (most == Telling::as_given && equation.family() != Family::view) most = Telling::computed;
    for (const ValueId result : equation.results) {
      if (says[result]) telling[result] = most;
    }
  }
  return telling;
}

}  // namespace

bool any_says_something(std::span<const Tensor> results) {
  return std::ranges::any_of(results, says_something);
}

bool needs_witnesses(std::span<const Tensor> results) {
  return !any_says_something(results) || std::ranges::any_of(results, [](const Tensor& result) {
    return has_elements(form_of(result)) && !says_something(result);
  });
}

std::optional<Witnesses> find_witnesses(const ClosedProgram& closed,
                                        const std::vector<Tensor>& arguments) {
  const ClosedProgram flat = lowered(closed);
  Program program = *flat.program;
  const PerValue<bool> says = values_that_say_something(flat, arguments);
  const PerValue<Telling> telling = telling_of(program, says);

  PerValue<bool> is_sought(program.forms.size());
  for (const ValueId output : program.outputs) is_sought[output] = !says[output];
  program.outputs.clear();
  std::vector<std::string> names;
  for (std::size_t number = program.equations.size(); number > 0; --number) {
    const Equation& equation = program.equations[number - 1];
    bool gives_witness = false;
    bool gives_silence = equation.results.empty();
    for (const ValueId result : equation.results) {
      if (!is_sought[result]) continue;
      gives_silence = gives_silence || telling[result] == Telling::nothing;
      if (telling[result] != Telling::computed) continue;
      gives_witness = true;
      program.outputs.push_back(result);
      names.push_back(
          fmt::format("the {} of equation {}{}", equation.primitive->name, number,
                      equation.results.size() > 1
                          ? fmt::format(", result {}", &result - equation.results.data())
                          : ""));
    }
    // A witness does not speak for an operand that is silent itself.
    for (const ValueId operand : equation.operands) {
      if (gives_silence || (gives_witness && telling[operand] == Telling::nothing))
        is_sought[operand] = true;
    }
  }
  if (names.empty()) return std::nullopt;
  return Witnesses{prune({made_by("choosing witnesses", std::move(program)), flat.constants}),
                   std::move(names)};
}

}  // namespace topos::detail
