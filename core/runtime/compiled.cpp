#include "core/runtime/compiled.hpp"

#include <algorithm>

#include "core/ops/primitives.hpp"
#include "core/plan/graph.hpp"
#include "core/runtime/donation.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/view.hpp"

namespace topos::detail {
namespace {

/// A sparse product reads only as many values as its pattern has entries.
bool is_only_sparse_values(const Graph& graph, ValueId value) {
  return std::ranges::all_of(graph.readers(value), [&](EquationIndex reader) {
    const Equation& equation = graph.equation(reader);
    return equation.family() == Family::sparse_matmul && equation.operands[2] != value;
  });
}

/// A fault travels with the buffers that a call writes. So in a program that can fail, a result
/// that would be an argument or a constant is copied.
Program with_computed_results(Program program) {
  if (std::ranges::none_of(program.equations, has_effect)) return program;
  const Program original = program;
  const Graph graph(original);
  for (ValueId& output : program.outputs) {
    const Form& form = graph.form(output);
    if (form.is_pattern() || graph.producer(graph.storage(output)) != nullptr) continue;
    const ValueId copy = program.forms.add(form);
    program.equations.push_back(
        {&kBroadcast, ToShape{form.shape}, {std::exchange(output, copy)}, {copy}});
  }
  return program;
}

}  // namespace

Compiled::Compiled(const ClosedProgram& closed, DeviceId device, Numerics numerics,
                   CommonWork common)
    : device_(device), backend_(backend_of(device)) {
  const IeeeMode mode;  // Planning compares and packs constants.
  ClosedProgram flat = lowered(closed);
  if (common == CommonWork::merged) flat = without_common_work(flat);
  flat = fold_constants(flat, device, numerics);
  const Program program = with_computed_results(*flat.program);
  const Graph graph(program);

  replaceable_ = replaceable_arguments(program);

  Program computed = program;
  computed.outputs.clear();
  is_returned_.resize(program.parameters.size() - program.constants);
  // Each value's place among the outputs that are computed.
  PerValue<std::optional<std::size_t>> positions(program.forms.size());
  for (const ValueId output : program.outputs) {
    const ValueId storage = graph.storage(output);
    Result result{graph.form(output)};
    if (graph.producer(storage) != nullptr) {
      result.source = Result::Source::executable;
      if (!positions[storage]) {
        positions[storage] = computed.outputs.size();
        computed.outputs.push_back(storage);
      }
      result.index = *positions[storage];
    } else if (graph.is_constant(storage)) {
      result.source = Result::Source::constant;
      result.index = constants_.size();
      constants_.push_back(flat.constants[graph.position(storage)]);
    } else {
      result.source = Result::Source::argument;
      result.index = graph.position(storage) - computed.constants;
      is_returned_[result.index] = true;
    }
    // A sparse result's values are copied out of their padding.
    if (result.form.is_pattern() && result.source == Result::Source::argument)
      allocates_afterwards_ = true;
    results_.push_back(std::move(result));
  }
  for (const ValueId argument : std::span(computed.parameters).subspan(computed.constants)) {
    const Form& form = graph.form(argument);
    const bool whole = !form.is_pattern() && !is_only_sparse_values(graph, argument);
    bytes_read_.push_back(whole ? form.bytes() : 0);
  }
  const ClosedProgram work =
      prune({std::make_shared<const Program>(std::move(computed)), flat.constants});
  if (!work.program->equations.empty()) executable_ = backend_.compile(work, numerics);
}

PlanSummary Compiled::summary() const {
  if (executable_) return executable_->summary();
  return {fmt::format("plan for {}: no step, since every result is an argument or a constant\n",
                      device_),
          "digraph plan {\n}\n"};
}

std::vector<Tensor> Compiled::run(std::vector<Tensor> arguments, Donation* donation) const {
  const bool has_data = std::ranges::none_of(arguments, is_symbolic);
  Donation unlisted;
  Donation& gifts = donation != nullptr ? *donation : unlisted;
  gifts.replaceable = replaceable_;
  const std::vector<std::size_t> listed = std::exchange(gifts.spare, {});
  std::vector<Argument> operands;
  operands.reserve(arguments.size());
  for (std::size_t i = 0; has_data && i < arguments.size(); ++i) {
    if (form_of(arguments[i]).is_pattern()) {
      operands.emplace_back(pattern_of(arguments[i]));
      continue;
    }
    BufferRef buffer = buffer_on(arguments[i], device_);
    // A view that is returned keeps this copy: the memory for another might be refused too late.
    if (is_returned_[i] && view_of(arguments[i]) != nullptr)
      arguments[i] = Handles::make(form_of(arguments[i]), Data{device_, buffer});
    if (buffer->bytes() < bytes_read_[i]) buffer = backend_.resized(buffer, bytes_read_[i]);
    if (!is_returned_[i]) {
      const bool is_given = !allocates_afterwards_ && std::ranges::binary_search(listed, i) &&
                            is_held_only_by(arguments[i], buffer);
      arguments[i] = {};
      if (is_given || buffer.use_count() == 1) gifts.spare.push_back(i);
    }
    operands.emplace_back(std::move(buffer));
  }
  // A constant that is a result reaches the device now, while running out of memory loses nothing.
  for (const Tensor& constant : constants_) {
    if (has_data && !form_of(constant).is_pattern()) buffer_on(constant, device_);
  }
  const std::vector<BufferRef> outputs = executable_ && has_data
                                             ? executable_->run_donating(operands, gifts)
                                             : std::vector<BufferRef>();

  std::vector<Tensor> results;
  results.reserve(results_.size());
  for (const Result& result : results_) {
    const Tensor* given = nullptr;
    if (result.source == Result::Source::constant) given = &constants_[result.index];
    if (result.source == Result::Source::argument) given = &arguments[result.index];
    if (result.form.is_pattern()) {
      results.push_back(*given);
      continue;
    }
    Form form = result.form;
    // A sparse result's values follow its pattern, and lose the padding that they had inside.
    const bool is_sparse = !results.empty() && form_of(results.back()).is_pattern();
    if (is_sparse) form.shape = {pattern_of(results.back())->entries()};
    if (!has_data) {
      results.push_back(Handles::make(std::move(form), Symbolic{}));
      continue;
    }
    BufferRef buffer = given != nullptr ? buffer_on(*given, device_) : outputs[result.index];
    // A sparse argument's values that are returned by themselves gain that padding instead.
    if ((is_sparse || given != nullptr) && buffer->bytes() != form.bytes())
      buffer = backend_.resized(buffer, form.bytes());
    results.push_back(Handles::make(std::move(form), Data{device_, std::move(buffer)}));
  }
  return results;
}

}  // namespace topos::detail
