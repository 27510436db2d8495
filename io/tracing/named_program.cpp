#include "io/tracing/named_program.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/control/support.hpp"
#include "core/tensor/view.hpp"
#include "io/formats/file.hpp"
#include "io/models/networks.hpp"
#include "io/tracing/replay.hpp"
#include "topos/export.hpp"

namespace topos::io {

using namespace detail;

namespace {

std::vector<Port> ports_of(const std::vector<std::string>& names, const std::vector<Form>& forms) {
  return tabulate(names.size(), [&](std::size_t i) {
    return Port{names[i], forms[i].dtype, {forms[i].shape.begin(), forms[i].shape.end()}};
  });
}

ClosedProgram self_contained(const ClosedProgram& closed, std::string_view operation) {
  ClosedProgram quiet = prune(silenced(without_calls(closed)));
  if (std::ranges::any_of(quiet.constants, is_traced))
    fail("{}: the function reads a value of an enclosing trace; call it outside jit", operation);
  return quiet;
}

std::vector<std::string> weight_names(const Model& model, const std::vector<Tensor>& constants) {
  std::unordered_map<const TensorState*, std::string> known;
  for (const auto& [name, weight] : model.weights()) {
    if (const auto* dense = std::get_if<Tensor>(&weight)) known[&Handles::state(*dense)] = name;
  }
  return map_to_vector(constants, [&](const Tensor& x) { return known[&Handles::state(x)]; });
}

/// A constant that has no name is a weight unless it is a scalar.
std::map<std::string, Model::Weight> weights_of(const NamedProgram& named) {
  std::map<std::string, Model::Weight> weights;
  for (std::size_t i = 0; i < named.constants.size(); ++i) {
    const Tensor& constant = named.closed.constants[i];
    if (!named.constants[i].empty()) {
      weights[named.constants[i]] = constant;
    } else if (!form_of(constant).is_pattern() && constant.rank() > 0) {
      weights.emplace(fmt::format("constants.{}", i), constant);
    }
  }
  return weights;
}

/// Undoes `by_names`.
NamedTensors with_names(const Tensors& tensors, const std::vector<std::string>& names) {
  NamedTensors named;
  for (std::size_t i = 0; i < tensors.size(); ++i) named[names[i]] = tensors[i];
  return named;
}

}  // namespace

std::vector<Tensor> by_names(const NamedTensors& tensors, const std::vector<std::string>& names) {
  return map_to_vector(names, [&](const std::string& name) { return tensors.at(name); });
}

void check_distinct(std::vector<std::string> names, std::string_view noun) {
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end())
    fail("two {} are named {}", noun, excerpt(*twice));
}

NamedProgram program_of(const Model& model, const NamedTensors& inputs) {
  model.output_shapes(inputs);  // Checks the inputs.
  const ModelDefinition& definition = ModelAccess::definition(model);
  NamedProgram named{.inputs = map_to_vector(model.inputs(), &Port::name),
                     .outputs = map_to_vector(model.outputs(), &Port::name)};
  const auto call = [&](const Tensors& variables) {
    NamedTensors arguments = with_names(variables, named.inputs);
    for (const std::string& name : definition.shape_inputs) {
      require(arguments[name] == inputs.at(name),
              fmt::format("the input {} decides a shape, so it must have the value that the "
                          "program was made with",
                          excerpt(name)));
      arguments[name] = inputs.at(name);
    }
    return by_names(model(arguments), named.outputs);
  };
  named.closed =
      self_contained(trace_program(forms_of(by_names(inputs, named.inputs)), call), "model");
  named.constants = weight_names(model, named.closed.constants);
  return named;
}

NamedProgram with_numbered_names(ClosedProgram closed, const std::vector<Tensor>& examples) {
  NamedProgram named{.closed = std::move(closed)};
  named.constants.resize(named.closed.constants.size());
  for (const Tensor& example : examples)
    named.examples[named.inputs.emplace_back(fmt::format("x{}", named.examples.size()))] = example;
  for (std::size_t i = 0; i < named.closed.program->outputs.size(); ++i)
    named.outputs.push_back(fmt::format("y{}", i));
  return named;
}

ModelDefinition define_program(NamedProgram named) {
  const auto shared = std::make_shared<const NamedProgram>(std::move(named));
  const Program& program = *shared->closed.program;
  ModelDefinition definition{
      .inputs = ports_of(shared->inputs, items_of(program.forms, arguments_of(program))),
      .outputs = ports_of(shared->outputs, output_forms(program)),
      .weights = weights_of(*shared),
      .keeps_inputs = !shared->examples.empty()};
  definition.function = [shared](const NamedTensors& inputs) {
    const Tensors results = replay_safely(shared->closed, by_names(inputs, shared->inputs));
    return with_names(results, shared->outputs);
  };
  definition.generate = [shared](const Port& port, const Shape& shape, std::uint64_t seed) {
    if (seed == 0 && !shared->examples.empty())
      return host_tensor(port.dtype, shape, host_buffer(shared->examples.at(port.name)));
    const auto position = std::ranges::find(shared->inputs, port.name) - shared->inputs.begin();
    return generate_input(port.dtype, shape, Random(Purpose::records, position, seed));
  };
  return definition;
}

Model model_of(NamedProgram named) {
  return ModelAccess::make(define_program(std::move(named)), {});
}

bool keeps_inputs(const Model& model) { return ModelAccess::definition(model).keeps_inputs; }

}  // namespace topos::io

namespace topos::detail {

io::Model model_of_call(const Call& call, const std::vector<std::string>& arguments,
                        const std::vector<std::string>& results, bool has_one_argument) {
  const Tensors& given = call.arguments.tensors;
  io::NamedProgram named;
  Flags is_pattern;
  for (std::size_t i = 0; i < given.size(); ++i) {
    is_pattern.push_back(form_of(given[i]).is_pattern());
    if (is_pattern.back()) continue;
    const std::size_t dot = arguments[i].find('.');
    const std::string within = dot == std::string::npos ? "x" : arguments[i].substr(dot + 1);
    named.inputs.push_back(has_one_argument ? within : arguments[i]);
  }
  const auto dense_results = [&](const Tensors& variables) {
    const Tensors all =
        call.run(interleaved(variables, flagged<Tensor>(given, is_pattern), is_pattern))
            .returned.tensors;
    Tensors dense;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (form_of(all[i]).is_pattern()) continue;
      dense.push_back(all[i]);
      named.outputs.push_back(results[i].empty() ? "y" : results[i]);
    }
    return dense;
  };
  named.closed = io::self_contained(
      trace_program(forms_of(unflagged(given, is_pattern)), dense_results), "trace_model");
  named.constants.resize(named.closed.constants.size());
  const Tensors dense = unflagged(given, is_pattern);
  const auto is_data = [](const Tensor& x) { return !is_traced(x) && !is_symbolic(x); };
  if (std::ranges::all_of(dense, is_data)) named.examples = io::with_names(dense, named.inputs);
  io::check_distinct(named.inputs, "inputs");
  io::check_distinct(named.outputs, "outputs");
  return io::model_of(std::move(named));
}

}  // namespace topos::detail
