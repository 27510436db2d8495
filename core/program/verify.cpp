#include "core/program/verify.hpp"

#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <unordered_set>

#include "core/program/checks.hpp"

namespace topos::detail {
namespace {

/// The guards that live, and one more if the environment asks.
std::atomic<int> reasons_to_verify = [] {
  const char* const asked = std::getenv("TOPOS_VERIFY");
  return asked != nullptr && std::string_view(asked) == "1" ? 1 : 0;
}();

void expect_taken(const Application& at) {
  const auto& [arity, dtypes, attributes, patterns] = at.primitive.takes;
  expect((attributes >> at.attributes.index() & 1) != 0, "another kind of attributes");
  if (arity != kAnyArity) {
    if (at.x.size() != arity) fail("expected {} operand{}", arity, arity == 1 ? "" : "s");
    expect(std::ranges::all_of(at.x.first(patterns), &Form::is_pattern), "a sparse pattern first");
    expect_dense(at.x.subspan(patterns));
  }
  if (patterns < at.x.size()) dtypes.check("its dtype", at.x[patterns].dtype);
}

/// A program that several equations carry is verified once, and is then among the `seen`.
void verify_once(const Program& program, std::unordered_set<const Program*>& seen) {
  PerValue<bool> defined(program.forms.size());
  const auto define = [&](std::span<const ValueId> values) {
    for (const ValueId value : values) {
      if (index_of(value) >= defined.size()) fail("value {} has no form", index_of(value));
      if (defined[value]) fail("value {} is defined twice", index_of(value));
      defined[value] = true;
    }
  };
  const auto read = [&](std::span<const ValueId> values) {
    for (const ValueId value : values) {
      if (index_of(value) >= defined.size() || !defined[value])
        fail("value {} is read before it is defined", index_of(value));
    }
  };

  expect(program.constants <= program.parameters.size(), "a parameter for each constant");
  define(program.parameters);
  for (const Equation& equation : program.equations) {
    try {
      read(equation.operands);
      for (const ProgramRef& body : bodies_of(equation.attributes)) {
        expect(body != nullptr, "a body");
        if (seen.insert(body.get()).second) verify_once(*body, seen);
      }
      const std::vector<Form> results = verified_forms(
          {*equation.primitive, equation.attributes, items_of(program.forms, equation.operands)});
      define(equation.results);
      expect_forms(items_of(program.forms, equation.results), results, "the results");
    } catch (const InputError& error) {
      fail("equation {} ({}): {}", &equation - program.equations.data(), equation.primitive->name,
           error.what());
    }
  }
  read(program.outputs);
}

}  // namespace

std::vector<Form> verified_forms(const Application& at) {
  try {
    expect_taken(at);
    at.primitive.check.rule(at);
    return at.primitive.forms(at);
  } catch (const InputError& error) {
    constexpr std::size_t kMostShown = 8;
    fail("{} of ({}{}): {}", at.primitive.name,
         fmt::join(at.x.first(std::min(at.x.size(), kMostShown)), ", "),
         at.x.size() > kMostShown ? ", ..." : "", error.what());
  }
}

void verify(const Program& program) {
  std::unordered_set<const Program*> seen;
  verify_once(program, seen);
}

bool is_verifying() { return reasons_to_verify.load(std::memory_order_relaxed) > 0; }

void verify_after(std::string_view pass, const Program& program) {
  if (!is_verifying()) return;
  try {
    verify(program);
  } catch (const InputError& error) {
    fail<std::logic_error>("{} made a malformed program: {}", pass, error.what());
  }
}

ProgramRef made_by(std::string_view pass, Program program) {
  verify_after(pass, program);
  return std::make_shared<const Program>(std::move(program));
}

Verifying::Verifying() { ++reasons_to_verify; }
Verifying::~Verifying() { --reasons_to_verify; }

}  // namespace topos::detail
