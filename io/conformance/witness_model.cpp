#include "io/conformance/witness_model.hpp"

#include "core/check/witnesses.hpp"
#include "io/tracing/named_program.hpp"

namespace topos::io {

std::optional<Model> witness_model(const Model& model, const NamedTensors& inputs) {
  const NamedProgram named = program_of(model, inputs);
  const std::optional<detail::Witnesses> found =
      detail::find_witnesses(named.closed, by_names(inputs, named.inputs));
  if (!found) return std::nullopt;
  const std::vector<std::string> unnamed(found->closed.constants.size());
  return model_of({found->closed, named.inputs, found->names, unnamed});
}

}  // namespace topos::io
