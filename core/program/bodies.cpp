#include "core/program/program.hpp"

namespace topos::detail {
namespace {

template <class Ref, class Variant>
std::span<Ref> bodies_in(Variant& attributes) {
  if (auto* callee = std::get_if<Callee>(&attributes)) return {&callee->program, 1};
  if (auto* scan = std::get_if<Scan>(&attributes)) return {&scan->body, 1};
  if (auto* bodies = std::get_if<Bodies>(&attributes)) return bodies->programs;
  return {};
}

template <class Id, class Variant>
Id* scope_within(Variant& attributes) {
  if (auto* map = std::get_if<NamedMap>(&attributes)) return &map->scope;
  if (auto* recipient = std::get_if<Recipient>(&attributes)) return &recipient->scope;
  auto* bodies = std::get_if<Bodies>(&attributes);
  return bodies != nullptr && bodies->solve ? &*bodies->solve : nullptr;
}

}  // namespace

const ScopeId* scope_in(const Attributes& attributes) {
  return scope_within<const ScopeId>(attributes);
}

ScopeId* scope_in(Attributes& attributes) { return scope_within<ScopeId>(attributes); }

std::span<const ProgramRef> bodies_of(const Attributes& attributes) {
  return bodies_in<const ProgramRef>(attributes);
}

std::span<ProgramRef> bodies_of(Attributes& attributes) {
  return bodies_in<ProgramRef>(attributes);
}

const Equation* find_within(std::span<const Equation> equations,
                            FunctionRef<bool(const Equation&)> test) {
  for (const Equation& equation : equations) {
    if (test(equation)) return &equation;
    for (const ProgramRef& body : bodies_of(equation.attributes)) {
      if (const Equation* found = find_within(body->equations, test)) return found;
    }
  }
  return nullptr;
}

}  // namespace topos::detail
