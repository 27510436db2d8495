// The interpreter that defines every result: one equation at a time, with no plan and no threads.

#include "backends/cpu/reference/reference.hpp"

#include <algorithm>
#include <numeric>

#include "backends/cpu/host_backend.hpp"
#include "backends/cpu/reference/control.hpp"
#include "backends/cpu/reference/equations.hpp"
#include "core/ops/primitives.hpp"
#include "core/plan/graph.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail::reference {
namespace {

class Interpreter final : public Executable {
 public:
  Interpreter(const ClosedProgram& closed, HostBackend::Work& work)
      : program_(closed.program),
        graph_(*program_),
        constants_(host_constants(closed)),
        work_(work),
        bodies_(program_->equations.size()) {
    for (EquationIndex index = 0; index < bodies_.size(); ++index) {
      for (const ProgramRef& body : bodies_of(graph_.equation(index).attributes))
        bodies_[index].push_back(std::make_unique<Interpreter>(ClosedProgram{body}, work));
    }
  }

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
    return map_to_vector(program_->outputs,
                         [&](ValueId output) { return std::get<BufferRef>(values[output]); });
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
    if (keeps_order(equation)) {
      values[equation.results[0]] = values[equation.operands[0]];
      return;
    }
    if (equation.family() == Family::scan || equation.family() == Family::branch) {
      const auto in = map_to_vector(equation.operands, [&](ValueId id) { return values[id]; });
      const auto& bodies = bodies_[graph_.index_of(equation)];
      const std::vector<BufferRef> out =
          equation.family() == Family::scan
              ? scan(std::get<Scan>(equation.attributes), *bodies.front(), in)
              : branch(bodies, in);
      for (std::size_t i = 0; i < out.size(); ++i) values[equation.results[i]] = out[i];
      return;
    }
    const Pattern* pattern = nullptr;
    std::vector<Array> operands;
    for (const ValueId operand : equation.operands) {
      const Form& form = graph_.form(operand);
      if (form.is_pattern()) {
        pattern = std::get<PatternRef>(values[operand]).get();
      } else {
        operands.push_back(
            {form.dtype, form.shape, host_data(*std::get<BufferRef>(values[operand]))});
      }
    }
    if (equation.family() == Family::require) return check(equation, operands);
    auto result = std::make_shared<HostBuffer>(graph_.form(equation.results[0]).bytes());
    compute(equation, pattern, operands, *result);
    values[equation.results[0]] = BufferRef(std::move(result));
  }

  void compute(const Equation& equation, const Pattern* pattern, std::span<const Array> in,
               HostBuffer& result) const {
    const Form& form = graph_.form(equation.results[0]);
    const Attributes& attributes = equation.attributes;
    void* out = result.data();
    switch (equation.family()) {
      case Family::elementwise: {
        LoopOperands operands{};
        std::ranges::transform(in, operands.begin(), &Array::data);
        return scalar_loop(equation.primitive->name, in.back().dtype, form.dtype)(
            out, operands, form.shape.elements());
      }
      case Family::view:
        return copy_view(in[0].data, form.dtype, form.shape,
                         equation.primitive->strides(attributes, in[0].shape), out);
      case Family::iota:
        return std::iota(result.data<std::int64_t>(), result.data<std::int64_t>() + form.shape[0],
                         std::int64_t{0});
      case Family::gather:
        return gather(in[0], in[1], std::get<Along>(attributes).axis, out);
      case Family::concatenate:
        return concatenate(in, std::get<Along>(attributes).axis, out);
      case Family::pad:
        return pad(in[0], in[1], std::get<Borders>(attributes), form.shape, out);
      case Family::reduce:
        return reduce(std::get<Reduction>(attributes), in[0], out);
      case Family::moments:
        return moments(std::get<Reduction>(attributes), equation.primitive == &kShrunkMoments,
                       in[0], out);
      case Family::running_sum:
        return running_sum(in[0], out);
      case Family::argsort:
        return argsort(in[0], result.data<std::int64_t>());
      case Family::scatter:
        return scatter(std::get<Write>(attributes), in[0], in[1], in[2], out);
      case Family::fold:
        return fold(in[0], std::get<Folding>(attributes), form.shape, out);
      case Family::circuit:
        return run_circuit(std::get<Layered>(attributes), in, result.data<float>());
      case Family::matmul:
        return matmul(in[0], in[1], out);
      case Family::sparse_matmul: {
        const auto side = std::get<SparseSide>(attributes);
        work_.executed_edges += pattern->entries() * form.shape[side == SparseSide::left ? 1 : 0];
        return sparse_matmul(side, equation.primitive == &kTransposedSparseMatmul, *pattern,
                             in[0].data, in[1], out);
      }
      case Family::sampled_matmul:
        work_.executed_edges += pattern->entries() * in[0].shape[1];
        std::fill_n(result.data(), result.bytes(), std::byte{0});
        return sampled_matmul(*pattern, in[0], in[1], out);
      case Family::require:  // These three do not have one result,
      case Family::scan:
      case Family::branch:
      case Family::call:  // and calls are inlined before a backend sees them.
        return;
    }
  }

  static void check(const Equation& equation, std::span<const Array> operands) {
    const Array& condition = operands[0];
    const std::span truths(static_cast<const bool*>(condition.data), condition.shape.elements());
    const auto failed = std::ranges::find(truths, false);
    if (failed == truths.end()) return;
    const std::int64_t position = failed - truths.begin();
    fail_require(std::get<Message>(equation.attributes), condition.shape, position,
                 operands.size() > 1 ? operands[1].as<std::int64_t>()[position] : 0);
  }

  ProgramRef program_;
  Graph graph_;
  std::vector<Argument> constants_;
  HostBackend::Work& work_;
  /// For each equation.
  std::vector<std::vector<std::unique_ptr<Executable>>> bodies_;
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
