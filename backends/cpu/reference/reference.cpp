// The interpreter that defines every result: one equation at a time, with no plan and no threads.

#include "backends/cpu/reference/reference.hpp"

#include <algorithm>

#include "backends/cpu/host_backend.hpp"
#include "backends/cpu/reference/equations.hpp"
#include "core/ops/primitives.hpp"
#include "core/plan/graph.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"

namespace topos::detail::reference {
namespace {

class Interpreter final : public Executable {
 public:
  Interpreter(const ClosedProgram& closed, HostBackend::Work& work)
      : program_(closed.program),
        graph_(*program_),
        constants_(host_constants(closed)),
        work_(work) {}

  std::vector<BufferRef> run(std::span<const Argument> arguments) override {
    const IeeeMode mode;
    PerValue<Argument> values(program_->forms.size());
    for (std::size_t i = 0; i < program_->parameters.size(); ++i) {
      values[program_->parameters[i]] =
          i < constants_.size() ? constants_[i] : arguments[i - constants_.size()];
    }
    for (EquationIndex index = 0; index < program_->equations.size(); ++index) {
      const Equation& equation = graph_.equation(index);
      evaluate(equation, values);
      ++work_.launches;
      for (const ValueId operand : equation.operands) {
        if (graph_.readers(operand).back() == index && !graph_.is_output(operand))
          values[operand] = {};
      }
    }
    std::vector<BufferRef> outputs;
    outputs.reserve(program_->outputs.size());
    for (const ValueId output : program_->outputs)
      outputs.push_back(std::get<BufferRef>(values[output]));
    return outputs;
  }

  PlanSummary summary() const override {
    const std::string title =
        fmt::format("the reference has no plan: it runs {} equations one at a time",
                    program_->equations.size());
    return {title + '\n' + to_string(*program_),
            fmt::format("digraph plan {{\n  reference [shape=box, label=\"{}\"];\n}}\n", title),
            std::ssize(program_->equations)};
  }

 private:
  void evaluate(const Equation& equation, PerValue<Argument>& values) const {
    const auto operand = [&](std::size_t i) {
      const Form& form = graph_.form(equation.operands[i]);
      return Array{form.dtype, form.shape,
                   host_data(*std::get<BufferRef>(values[equation.operands[i]]))};
    };
    if (equation.family() == Family::require) return check(equation, operand(0));
    if (keeps_order(equation)) {
      values[equation.results[0]] = values[equation.operands[0]];
      return;
    }

    const Form& form = graph_.form(equation.results[0]);
    auto result = std::make_shared<HostBuffer>(form.bytes());
    if (equation.family() == Family::elementwise) {
      LoopOperands operands{};
      for (std::size_t i = 0; i < equation.operands.size(); ++i) operands[i] = operand(i).data;
      scalar_loop(*equation.primitive, graph_.form(equation.operands.back()).dtype, form.dtype)(
          result->data(), operands, form.shape.elements());
    } else if (equation.family() == Family::view) {
      copy_view(operand(0).data, form.dtype, form.shape,
                equation.primitive->strides(equation.attributes, operand(0).shape), result->data());
    } else if (equation.family() == Family::reduce) {
      reduce(std::get<Reduction>(equation.attributes), operand(0), result->data());
    } else if (equation.family() == Family::matmul) {
      matmul(operand(0), operand(1), result->data());
    } else {
      const auto side = std::get<SparseSide>(equation.attributes);
      const Pattern& pattern = *std::get<PatternRef>(values[equation.operands[0]]);
      sparse_matmul(side, pattern, operand(1).data, operand(2), result->data());
      work_.executed_edges += pattern.entries() * form.shape[side == SparseSide::left ? 1 : 0];
    }
    values[equation.results[0]] = BufferRef(std::move(result));
  }

  static void check(const Equation& equation, const Array& condition) {
    const std::span truths(static_cast<const bool*>(condition.data), condition.shape.elements());
    const auto failed = std::ranges::find(truths, false);
    if (failed != truths.end()) {
      fail_require(std::get<Message>(equation.attributes).text, condition.shape,
                   failed - truths.begin());
    }
  }

  ProgramRef program_;
  Graph graph_;
  std::vector<Argument> constants_;
  HostBackend::Work& work_;
};

class Reference final : public HostBackend {
  std::unique_ptr<Executable> compile(const ClosedProgram& closed, Numerics) override {
    return std::make_unique<Interpreter>(closed, work_);
  }
};

}  // namespace

std::vector<DeviceInfo> list(DeviceKind kind) {
  return {{DeviceId(kind), true, "plain loops on one thread; defines every result",
           fmt::format("numerics version {}", kNumericsVersion)}};
}

std::unique_ptr<Backend> open(DeviceId device) {
  if (device.index() != 0) fail<DeviceError>("{} is absent: there is one reference", device);
  return std::make_unique<Reference>();
}

}  // namespace topos::detail::reference
