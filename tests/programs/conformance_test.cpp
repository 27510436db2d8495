// Random programs, shrinking, and what a comparison says.

#include "topos/conformance.hpp"

#include <cmath>

#include <gmock/gmock.h>

#include "core/check/divergence.hpp"
#include "core/runtime/catalog.hpp"
#include "core/runtime/views.hpp"
#include "core/transforms/derivations.hpp"
#include "io/conformance/generator.hpp"
#include "io/conformance/passing.hpp"
#include "io/conformance/shrink.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"

namespace topos::test {
namespace {

using RandomPrograms = DeviceTest;

TEST_P(RandomPrograms, GiveTheReferencesBits) {
  // An emulator runs the host's compiler for each kernel, and a card its own.
  const std::uint64_t count = device().kind() == DeviceKind::cpu ? 150 : device().is_gpu() ? 30 : 2;
  // Each setup has seeds of its own.
  std::uint64_t first = 0;
  for (const char letter : std::string_view(GetParam().name)) first += count * letter;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const std::optional<io::Counterexample> found = io::check_random(seed, device());
    ASSERT_FALSE(found) << "seed " << seed << ": " << found->problem << '\n'
                        << found->model.program(found->model.generate_inputs({}));
  }
}

TOPOS_ON_SETUPS(RandomPrograms, planned_setups());

TEST(RandomProgramGenerator, ReachesEveryPrimitiveAndDType) {
  std::set<std::string_view> unseen;
  for (const detail::Primitive* primitive : detail::all_primitives())
    unseen.insert(primitive->name);
  // None of these reaches a backend as work of a trace.
  for (const char* name : {"add_to_total", "call", "emit", "lane_index", "lanes", "linear_solve",
                           "place", "pullback", "strided", "unfailed"}) {
    unseen.erase(name);
  }
  std::set<DType> dtypes;
  for (std::uint64_t seed = 0; seed < 3000 && !unseen.empty(); ++seed) {
    const detail::ProgramRef program = io::conformance::Generator(seed).program().closed.program;
    find_within(program->equations, [&](const detail::Equation& equation) {
      unseen.erase(equation.primitive->name);
      return false;
    });
    for (const detail::ValueId output : program->outputs)
      dtypes.insert(program->forms[output].dtype);
  }
  EXPECT_THAT(unseen, testing::IsEmpty());
  EXPECT_EQ(dtypes.size(), kAllDTypes.size());
}

TEST(RandomProgramGenerator, PassesViewsAndSparseArguments) {
  using namespace io::conformance;
  std::set<std::string_view> seen;
  const auto note = [&](std::string_view what, bool holds) {
    if (holds) seen.insert(what);
  };
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const io::NamedProgram named = Generator(seed).program();
    const Case given = passed({named.closed, io::by_names(named.examples, named.inputs)},
                              Passing::of_seed(seed), "cpu");
    const detail::Program& program = *given.closed.program;
    for (const auto& [argument, elements, view] : viewed_arguments(program, given.arguments)) {
      const bool is_strided = !view.is_blocked();
      note("tiles", !is_strided);
      note("gaps", is_strided && elements > given.arguments[argument].shape().elements());
      note("flipped", is_strided && std::ranges::min(view.strides) < 0);
      note("transposed", is_strided && std::ranges::min(view.strides) > 0 &&
                             !std::ranges::is_sorted(view.strides, std::greater()));
    }
    note("constant view", std::ranges::any_of(given.closed.constants, detail::view_of));
    for (std::size_t i = 0; i < given.arguments.size(); ++i) {
      const detail::Form& has = detail::form_of(given.arguments[i]);
      const detail::Form& wanted = program.forms[arguments_of(program)[i]];
      note("padded pattern", has.capacity < wanted.capacity);
      note("blocks", has.block.has_value());
      note("short values", has.shape != wanted.shape);
    }
  }
  EXPECT_THAT(seen,
              testing::ElementsAreArray({"blocks", "constant view", "flipped", "gaps",
                                         "padded pattern", "short values", "tiles", "transposed"}));
}

/// The program as a device whose tanh is a sine would run it.
detail::ProgramRef with_wrong_tanh(const detail::ProgramRef& program) {
  detail::Program copy = *program;
  for (detail::Equation& equation : copy.equations) {
    if (equation.primitive->name == "tanh")
      equation.primitive =
          *std::ranges::find(detail::all_primitives(), "sin", &detail::Primitive::name);
    for (detail::ProgramRef& body : bodies_of(equation.attributes)) body = with_wrong_tanh(body);
  }
  return std::make_shared<const detail::Program>(std::move(copy));
}

TEST(Shrinking, LeavesOnlyThePlantedFault) {
  using io::conformance::Case;
  const auto fails = [](const Case& subject) {
    const auto run = [&](const detail::ProgramRef& program) {
      return digest(results_on("reference", Numerics::exact,
                               detail::ClosedProgram{program, subject.closed.constants},
                               subject.arguments));
    };
    try {
      return run(subject.closed.program) != run(with_wrong_tanh(subject.closed.program));
    } catch (const RequireError&) {
      return false;
    }
  };
  int found = 0;
  int single = 0;
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    const io::NamedProgram named = io::conformance::Generator(seed).program();
    const Case whole{named.closed, io::by_names(named.examples, named.inputs)};
    if (!fails(whole)) continue;
    ++found;
    const Case least = io::conformance::shrink(whole, fails);
    EXPECT_TRUE(fails(least)) << seed;
    const std::vector<detail::Equation>& left = least.closed.program->equations;
    EXPECT_EQ(left.size(), 1U) << seed << '\n' << to_string(*least.closed.program);
    single += left[0].primitive->name == "tanh" ? 1 : 0;
  }
  EXPECT_GE(found, 5);
  // A loop stays whole if its first step does not show the fault.
  EXPECT_GE(single, found - 1);
}

TEST(Checks, TraceASparseArgumentAsJitDoes) {
  std::vector<Shape> traced;
  const auto function = [&](const SparseTensor& matrix) {
    traced.push_back(detail::Handles::stored_values(matrix).shape());
    return row_softmax(matrix);
  };
  const SparseTensor matrix = csr<float>({0, 2, 3}, {2, 0, 1}, {1, 1, 3}, {2, 3});
  const Report report = check({.devices = {"cpu"}}, function, matrix);
  EXPECT_TRUE(report.ok()) << report;
  EXPECT_EQ(report.reference_digest, digest({tensor<float>({0.5, 0.5, 1}, {3})}));
  jit(function)(matrix);
  EXPECT_EQ(traced.front(), traced.back());
}

TEST(Comparisons, NameTheElementAndTheDistance) {
  const auto row = [](float last) {
    return std::vector{scalar(1), tensor<float>({8, 2, 0, last}, {2, 2})};
  };
  const float above = std::nextafter(std::nextafter(1.0F, 2.0F), 2.0F);
  const Comparison exact = compare(row(above), row(std::nextafter(1.0F, 0.0F)));
  EXPECT_EQ(exact.first_mismatch,
            "result 1 at [1, 1] is 1.0000002; expected 0.99999994 (3 ulp apart)");
  EXPECT_THAT(exact.first_element->position, testing::ElementsAreArray({1, 1}));
  const float tiny = std::numeric_limits<float>::denorm_min();
  EXPECT_EQ(compare(row(-tiny), row(tiny)).first_element->ulps, 3U);
  EXPECT_EQ(compare(row(NAN), row(1)).first_element->ulps, std::nullopt);

  const Comparison close = compare(row(0x1p-12F), row(0), Numerics::fast);
  EXPECT_TRUE(close.ok());
  EXPECT_EQ(close.error, 0x1p-12);
  EXPECT_DOUBLE_EQ(close.bound, 8e-4);
  EXPECT_EQ(compare(row(0.5), row(0), Numerics::fast).error, 0.5);
}

}  // namespace
}  // namespace topos::test
