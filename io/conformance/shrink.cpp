#include "io/conformance/shrink.hpp"

#include "core/check/divergence.hpp"
#include "core/control/support.hpp"
#include "io/tracing/on_host.hpp"

namespace topos::io::conformance {

using namespace detail;

namespace {

/// Without the equations, constants and arguments that nothing needs.
Case tidied(Program program, const Tensors& constants, const Tensors& arguments) {
  const ClosedProgram pruned = prune({made_by("shrink", std::move(program)), constants});
  Program kept = *pruned.program;
  const Flags is_read = parameters_read(kept);
  kept.parameters = flagged<ValueId>(kept.parameters, is_read);
  return {{made_by("shrink", std::move(kept)), pruned.constants},
          flagged<Tensor>(arguments, tail(is_read, pruned.constants.size()))};
}

class Shrinker {
 public:
  Shrinker(Case failing, FunctionRef<bool(const Case&)> fails)
      : best_(std::move(failing)), fails_(fails) {}

  Case run() && {
    do {
      drop_the_end();
      keep_one_output();
      while (drop_an_equation()) {
      }
    } while (enter_a_body());
    return std::move(best_);
  }

 private:
  const Program& program() const { return *best_.closed.program; }

  bool attempt(Program smaller, const Tensors& constants, const Tensors& arguments) {
    Case candidate = tidied(std::move(smaller), constants, arguments);
    if (!fails_(candidate)) return false;
    best_ = std::move(candidate);
    return true;
  }

  bool attempt(Program smaller) {
    return attempt(std::move(smaller), best_.closed.constants, best_.arguments);
  }

  void drop_the_end() {
    const Case whole = best_;
    std::size_t passes = 0;
    for (std::size_t failing = program().equations.size(); failing - passes > 1;) {
      const std::size_t middle = passes + (failing - passes) / 2;
      const bool fails = attempt(*beginning(whole.closed, middle).program, whole.closed.constants,
                                 whole.arguments);
      (fails ? failing : passes) = middle;
    }
  }

  void keep_one_output() {
    if (program().outputs.size() < 2) return;
    for (const ValueId output : program().outputs) {
      Program smaller = program();
      smaller.outputs = {output};
      if (attempt(std::move(smaller))) return;
    }
  }

  /// On the host, whether or not a check fails. Patterns are given as they are.
  Tensors reference_values(const std::vector<ValueId>& values) const {
    Program wanted = program();
    wanted.outputs = values;
    const ClosedProgram closed = without_checks(
        {std::make_shared<const Program>(std::move(wanted)), best_.closed.constants});
    return compute_on_host([&] { return evaluate(closed, best_.arguments); });
  }

  /// From the last, since all that only it reads goes with it. Its results become inputs.
  bool drop_an_equation() {
    for (std::size_t index = program().equations.size(); index-- > 0;) {
      const std::vector<ValueId>& results = program().equations[index].results;
      if (!results.empty() && results == program().outputs) continue;
      Program smaller = program();
      smaller.parameters = chain<ValueId>(smaller.parameters, results);
      smaller.equations.erase(smaller.equations.begin() + static_cast<std::ptrdiff_t>(index));
      if (attempt(std::move(smaller), best_.closed.constants,
                  chain(best_.arguments, reference_values(results)))) {
        return true;
      }
    }
    return false;
  }

  /// The first step of a loop that ends the program, or any of its branches.
  bool enter_a_body() {
    if (program().equations.empty() || bodies_of(program().equations.back().attributes).empty())
      return false;
    const Equation last = program().equations.back();
    const Tensors operands = reference_values(last.operands);
    const auto* scan = std::get_if<Scan>(&last.attributes);
    for (const ProgramRef& body : bodies_of(last.attributes)) {
      Tensors given = part(operands, 0, body->parameters.size());
      for (Tensor& rows : std::span(given).last(scan != nullptr ? scan->sliced : 0)) {
        const std::int64_t first = scan->trip.reversed ? scan->trip.length - 1 : 0;
        rows = compute_on_host([&] {
          return Tensors{reshape(slice(rows, 0, first, first + 1), with_axis(rows.shape(), 0, {}))};
        })[0];
      }
      Flags is_pattern;
      for (const Tensor& x : given) is_pattern.push_back(form_of(x).is_pattern());
      const Tensors arguments = unflagged(given, is_pattern);
      const ClosedProgram opened = trace_program(forms_of(arguments), [&](const Tensors& x) {
        return evaluate({body}, interleaved(x, flagged<Tensor>(given, is_pattern), is_pattern));
      });
      if (attempt(*opened.program, opened.constants, arguments)) return true;
    }
    return false;
  }

  Case best_;
  FunctionRef<bool(const Case&)> fails_;
};

}  // namespace

Case shrink(const Case& failing, FunctionRef<bool(const Case&)> fails) {
  const ClosedProgram flat = lowered(failing.closed);
  return Shrinker(tidied(*flat.program, flat.constants, failing.arguments), fails).run();
}

}  // namespace topos::io::conformance
