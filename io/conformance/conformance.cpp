#include <stdexcept>

#include "core/check/divergence.hpp"
#include "core/program/verify.hpp"
#include "core/runtime/backend.hpp"
#include "core/tensor/fail.hpp"
#include "io/conformance/generator.hpp"
#include "io/conformance/passing.hpp"
#include "io/conformance/shrink.hpp"
#include "topos/counterexamples.hpp"

namespace topos::io {

using namespace detail;
using conformance::Case;
using conformance::Passing;

namespace {

/// The results of a case, or else what its failed check said.
struct Outcome {
  Outcome(const Case& subject, DeviceId device) {
    try {
      results = results_on(device, Numerics::exact, subject.closed, subject.arguments);
      for (const Tensor& result : results) host_buffer(result);  // A fault travels with a buffer.
    } catch (const RequireError& thrown) {
      failed_check = thrown.what();
    }
  }

  std::string text() const {
    return failed_check ? fmt::format("fails with {:?}", *failed_check) : "gives results";
  }

  std::vector<Tensor> results;
  std::optional<std::string> failed_check;
};

struct Problem {
  enum class Kind : std::uint8_t { mismatch, other_check, fault };

  Kind kind;
  std::string text;
};

/// The reference always takes the case plainly.
std::optional<Problem> problem_of(const Case& subject, Passing passing, DeviceId device) {
  const Outcome expected(subject, DeviceId(DeviceKind::reference));
  try {
    const Outcome found(passed(subject, passing, device), device);
    if (found.failed_check != expected.failed_check) {
      return Problem{Problem::Kind::other_check, fmt::format("the device {}, but the reference {}",
                                                             found.text(), expected.text())};
    }
    if (found.failed_check) return std::nullopt;
    const Comparison comparison = compare(found.results, expected.results);
    if (comparison.ok()) return std::nullopt;
    return Problem{Problem::Kind::mismatch, comparison.first_mismatch};
  } catch (const Error& thrown) {
    return Problem{Problem::Kind::fault, thrown.what()};
  } catch (const std::logic_error& malformed) {
    return Problem{Problem::Kind::fault, malformed.what()};
  }
}

}  // namespace

Model random_model(std::uint64_t seed) { return model_of(conformance::Generator(seed).program()); }

std::optional<Counterexample> check_random(std::uint64_t seed, DeviceId device) {
  backend_of(device);  // An absent device is no counterexample.
  const Verifying verifying;
  const NamedProgram named = conformance::Generator(seed).program();
  const Case whole{named.closed, by_names(named.examples, named.inputs)};
  Passing passing = Passing::of_seed(seed);
  std::optional<Problem> problem = problem_of(whole, passing, device);
  if (!problem) return std::nullopt;
  if (std::optional<Problem> plainly =
          passing.is_plain() ? std::nullopt : problem_of(whole, {}, device)) {
    problem = std::move(plainly);
    passing = {};
  }

  const Case least = conformance::shrink(whole, [&](const Case& smaller) {
    const std::optional<Problem> found = problem_of(smaller, passing, device);
    if (!found || found->kind != problem->kind) return false;
    problem = found;
    return true;
  });
  Counterexample example{model_of(with_numbered_names(least.closed, least.arguments)),
                         std::ssize(least.closed.program->equations), problem->text,
                         problem->kind == Problem::Kind::fault};
  example.needs_seed = !passing.is_plain() && !problem_of(least, {}, device);
  if (problem->kind == Problem::Kind::mismatch) {
    const Case shown = passed(least, passing, device);
    example.divergence =
        detail::find_divergence(shown.closed, shown.arguments, device, Numerics::exact);
  }
  return example;
}

std::optional<Divergence> find_divergence(const Model& model, const NamedTensors& inputs,
                                          DeviceId device, Numerics numerics) {
  const NamedProgram named = program_of(model, inputs);
  return detail::find_divergence(named.closed, by_names(inputs, named.inputs), device, numerics);
}

}  // namespace topos::io
