#pragma once

// A program with the names that make it a model.

#include <string>
#include <vector>

#include "core/program/program.hpp"
#include "io/models/definition.hpp"

namespace topos::io {

/// It has no calls and no reports, and its arguments and outputs are dense.
struct NamedProgram {
  detail::ClosedProgram closed;
  /// One for each argument, and for each output. No name is in a list twice.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// One for each constant, and empty for those that have none.
  std::vector<std::string> constants;
  /// Elements for every input, or for none.
  NamedTensors examples;
};

/// What the model does with inputs of these forms. An input that decides a shape is held to the
/// value that it has here.
NamedProgram program_of(const Model& model, const NamedTensors& inputs);

/// With the inputs "x0", "x1", ... and the outputs "y0", "y1", ...
NamedProgram with_numbered_names(detail::ClosedProgram closed, const std::vector<Tensor>& examples);

ModelDefinition define_program(NamedProgram named);
Model model_of(NamedProgram named);

/// The tensors of these names, in their order.
std::vector<Tensor> by_names(const NamedTensors& tensors, const std::vector<std::string>& names);

/// Throws InputError if a name is in the list twice. `noun` is what they name.
void check_distinct(std::vector<std::string> names, std::string_view noun);

}  // namespace topos::io
