#include "core/program/program.hpp"

namespace topos::detail {

const ScopeId* scope_in(const Attributes& attributes) {
  if (const auto* map = std::get_if<NamedMap>(&attributes)) return &map->scope;
  if (const auto* recipient = std::get_if<Recipient>(&attributes)) return &recipient->scope;
  const auto* bodies = std::get_if<Bodies>(&attributes);
  return bodies != nullptr && bodies->solve ? &*bodies->solve : nullptr;
}

ScopeId* scope_in(Attributes& attributes) {
  return const_cast<ScopeId*>(scope_in(std::as_const(attributes)));
}

std::span<const ProgramRef> bodies_of(const Attributes& attributes) {
  if (const auto* callee = std::get_if<Callee>(&attributes)) return {&callee->program, 1};
  if (const auto* scan = std::get_if<Scan>(&attributes)) return {&scan->body, 1};
  if (const auto* bodies = std::get_if<Bodies>(&attributes)) return bodies->programs;
  return {};
}

std::span<ProgramRef> bodies_of(Attributes& attributes) {
  const std::span<const ProgramRef> bodies = bodies_of(std::as_const(attributes));
  return {const_cast<ProgramRef*>(bodies.data()), bodies.size()};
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
