#include "core/program/structure.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace topos::detail {
namespace {

class Comparison {
 public:
  bool same(const Program& a, const Program& b) {
    const auto same_equation = [&](const Equation& x, const Equation& y) {
      return x.operands == y.operands && x.results == y.results && same(x, y);
    };
    return a.constants == b.constants && a.parameters == b.parameters && a.outputs == b.outputs &&
           a.forms == b.forms && std::ranges::equal(a.equations, b.equations, same_equation);
  }

  bool same(const Equation& a, const Equation& b) {
    if (a.primitive != b.primitive) return false;
    const std::span<const ProgramRef> bodies = bodies_of(a.attributes);
    if (bodies.empty() && scope_in(a.attributes) == nullptr) return a.attributes == b.attributes;

    // A copy takes on the other's bodies and scope, so that `==` compares all the rest.
    Attributes like = b.attributes;
    const auto same_body = [&](const ProgramRef& x, const ProgramRef& y) { return same(*x, *y); };
    if (!std::ranges::equal(bodies, bodies_of(b.attributes), same_body)) return false;
    std::ranges::copy(bodies, bodies_of(like).begin());
    const ScopeId* const scope = scope_in(a.attributes);
    if (ScopeId* const other = scope_in(like); scope != nullptr && other != nullptr) {
      if (!correspond(*scope, *other)) return false;
      *other = *scope;
    }
    return a.attributes == like;
  }

 private:
  bool correspond(ScopeId a, ScopeId b) {
    for (const auto& [first, second] : scopes_) {
      if (first == a || second == b) return first == a && second == b;
    }
    scopes_.emplace_back(a, b);
    return true;
  }

  std::vector<std::pair<ScopeId, ScopeId>> scopes_;
};

/// A hash may leave anything out, since equality decides.
class Hasher {
 public:
  std::uint64_t value() const { return value_; }

  void add(auto number) {
    constexpr std::uint64_t kGoldenRatio = 0x9E37'79B9'7F4A'7C15;
    value_ = (std::rotl(value_, 23) ^ static_cast<std::uint64_t>(number)) * kGoldenRatio;
  }
  void add(const Form& form) {
    add(form.dtype);
    for (const std::int64_t length : form.shape) add(length);
  }

 private:
  std::uint64_t value_ = 0;
};

}  // namespace

bool same_structure(const Program& first, const Program& second) {
  return Comparison().same(first, second);
}

bool same_operation(const Equation& first, const Equation& second) {
  return Comparison().same(first, second);
}

std::uint64_t hash_of_operation(const Equation& equation, const PerValue<Form>& forms) {
  Hasher hasher;
  hasher.add(reinterpret_cast<std::uintptr_t>(equation.primitive));
  for (const ValueId result : equation.results) hasher.add(forms[result]);
  // Many slices or checks of one value may differ in nothing else.
  if (const auto* range = std::get_if<Range>(&equation.attributes)) hasher.add(range->start);
  if (const auto* view = std::get_if<Strided>(&equation.attributes)) hasher.add(view->offset);
  if (const auto* message = std::get_if<Message>(&equation.attributes))
    hasher.add(std::hash<std::string>()(message->text));
  for (const ProgramRef& body : bodies_of(equation.attributes))
    hasher.add(hash_of_structure(*body));
  return hasher.value();
}

std::uint64_t hash_of_structure(const Program& program) {
  Hasher hasher;
  for (const ValueId parameter : program.parameters) hasher.add(program.forms[parameter]);
  for (const Equation& equation : program.equations) {
    hasher.add(hash_of_operation(equation, program.forms));
    for (const ValueId operand : equation.operands) hasher.add(operand);
  }
  return hasher.value();
}

}  // namespace topos::detail
