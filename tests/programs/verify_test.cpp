// The verifier, on rewrites that are malformed on purpose.

#include "core/program/verify.hpp"

#include <cstdlib>
#include <functional>
#include <stdexcept>

#include <gmock/gmock.h>

#include "core/control/support.hpp"
#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using detail::Program;
using detail::ValueId;
using Rewrite = std::function<void(Program&)>;

/// 2 = exp 0; 3 = multiply 2, 1; 4 = transpose 3; 5 = remat {tanh} 4.
Program sound_program() {
  const std::vector<detail::Form> forms(2, {DType::f32, {2, 3}});
  const auto function = [](const std::vector<Tensor>& x) {
    return std::vector{remat([](const Tensor& t) { return tanh(t); })(transpose(exp(x[0]) * x[1]))};
  };
  return *detail::trace_program(forms, function).program;
}

Rewrite in_body(const Rewrite& rewrite) {
  return [=](Program& program) {
    detail::ProgramRef& body = bodies_of(program.equations[3].attributes)[0];
    Program copy = *body;
    rewrite(copy);
    body = std::make_shared<const Program>(std::move(copy));
  };
}

TEST(Verifier, NamesThePassTheEquationAndTheFault) {
  const std::vector<std::pair<Rewrite, std::string>> cases{
      {[](Program& p) { std::swap(p.equations[0], p.equations[1]); },
       "equation 0 (multiply): value 2 is read before it is defined"},
      {[](Program& p) { p.equations[0].operands[0] = ValueId{99}; }, "value 99 is read before"},
      {[](Program& p) { p.equations[1].results[0] = ValueId{2}; },
       "equation 1 (multiply): value 2 is defined twice"},
      {[](Program& p) { p.parameters[1] = p.parameters[0]; }, "value 0 is defined twice"},
      {[](Program& p) { p.equations[0].results[0] = ValueId{99}; }, "value 99 has no form"},
      {[](Program& p) { p.equations.pop_back(); }, "value 5 is read before it is defined"},
      {[](Program& p) { p.constants = 3; }, "expected a parameter for each constant"},
      {[](Program& p) { p.forms[ValueId{4}].shape = {2, 3}; },
       "equation 2 (transpose): expected the results (f32[3, 2]), found (f32[2, 3])"},
      {[](Program& p) { p.forms[ValueId{2}].dtype = DType::f64; },
       "expected the results (f32[2, 3]), found (f64[2, 3])"},
      {[](Program& p) { p.equations[0].results.clear(); }, "(f32[2, 3]), found ()"},
      {[](Program& p) { p.equations[2].attributes = detail::ToShape{{3, 2}}; },
       "transpose of (f32[2, 3]): expected another kind of attributes"},
      {[](Program& p) { p.equations[2].attributes = detail::Permutation{{0}}; },
       "expected an order of all the axes"},
      {[](Program& p) { p.equations[1].operands.pop_back(); },
       "multiply of (f32[2, 3]): expected 2 operands"},
      {[](Program& p) { p.forms[ValueId{0}].dtype = DType::i32; },
       "found i32; expected a floating dtype"},
      {[](Program& p) { p.forms[ValueId{1}].shape = {3}; }, "operands of one dtype and shape"},
      {[](Program& p) {
         p.equations[2].primitive = &detail::kStrided;
         p.equations[2].attributes = detail::Strided{{3, 2}, {1, 3}, 1};
       },
       "expected positions within the operand"},
      {in_body([](Program& body) { body.equations[0].operands.clear(); }),
       "equation 3 (remat): equation 0 (tanh): tanh of (): expected 1 operand"},
      {in_body([](Program& body) { body.parameters.push_back(body.forms.add({})); }),
       "expected a body that takes (f32[3, 2]), found (f32[3, 2], f32[])"},
      {in_body([](Program& body) { body.outputs.clear(); }), "expected the results (), found"},
  };
  const detail::Verifying verifying;
  EXPECT_NO_THROW(verify_after("planted", sound_program()));
  for (const auto& [rewrite, cause] : cases) {
    Program program = sound_program();
    rewrite(program);
    EXPECT_THAT(thrown<std::logic_error>([&] { verify_after("planted", program); }),
                AllOf(testing::StartsWith("planted made a malformed program: "),
                      testing::HasSubstr(cause)));
  }
}

TEST(Verifier, RunsAfterAPassOnlyWhenItIsOn) {
  Program program = sound_program();
  program.equations.pop_back();
  EXPECT_THROW(verify(program), InputError);
  {
    const detail::Verifying verifying;
    EXPECT_THROW(detail::made_by("planted", program), std::logic_error);
  }
  const char* const asked = std::getenv("TOPOS_VERIFY");
  if (asked != nullptr && std::string_view(asked) == "1") {
    EXPECT_THROW(verify_after("planted", program), std::logic_error);
  } else {
    EXPECT_NO_THROW(verify_after("planted", program));
  }
}

TEST(Verifier, CatchesADerivativeRuleThatRecordsAMalformedEquation) {
  detail::Primitive faulty = detail::kDetach;
  faulty.jvp = [](const detail::Evaluated& at, detail::Tangents dx) -> detail::Tangent {
    return detail::bind(detail::kMultiply, {}, {sum(at.y), dx[0].value()});
  };
  const auto function = [&](const Tensor& x) { return sum(detail::bind(faulty, {}, {x})); };
  const detail::Verifying verifying;
  EXPECT_THAT(
      thrown<std::logic_error>([&] { grad(function)(ones({3})); }),
      testing::HasSubstr("multiply of (f32[], f32[3]): expected operands of one dtype and shape"));
}

}  // namespace
}  // namespace topos::test
