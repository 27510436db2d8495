#include "cli/workload.hpp"

#include <map>

#include <fmt/format.h>

#include "cli/input_files.hpp"
#include "cli/progress.hpp"
#include "cli/shapes.hpp"
#include "core/tensor/fail.hpp"
#include "io/conformance/saved_results.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

namespace {

io::NamedTensors generate_inputs(const io::Model& model, const Arguments& arguments) {
  if (arguments.command == Command::compile) return symbolic_inputs(model, arguments);
  const std::int64_t batch = batch_of(model, arguments);
  io::Lengths lengths;
  for (const std::string& name : model.dynamic_dimensions()) lengths[name] = batch;
  return model.generate_inputs(lengths);
}

Subject describe(const Arguments& arguments, const io::Model& model, const io::NamedTensors& inputs,
                 const std::map<std::string, std::string>& files) {
  Subject subject{.model = arguments.model, .numerics = arguments.numerics};
  for (const io::Port& port : model.inputs()) {
    NamedForm& form =
        subject.inputs.emplace_back(NamedForm{port.name, port.dtype, inputs.at(port.name).shape()});
    if (files.contains(port.name)) form.file = files.at(port.name);
    form.is_symbolic = inputs.at(port.name).representation().layout() == Layout::symbolic;
    if (!form.file && !form.is_symbolic && io::keeps_inputs(model)) form.file = arguments.model;
  }
  for (const auto& [name, weight] : model.weights()) {
    const auto* const sparse = std::get_if<SparseTensor>(&weight);
    subject.weights +=
        sparse != nullptr ? sparse->entries() : std::get<Tensor>(weight).shape().elements();
  }
  if (const io::SparseNetwork* const network = model.network()) {
    subject.network = {std::ssize(network->layers), network->bias, network->cap,
                       subject.inputs.front().shape[0] * subject.weights};
  }
  return subject;
}

}  // namespace

Workload load_workload(const Arguments& arguments) {
  std::vector<std::string> warnings;
  std::optional<Progress> progress(std::in_place, "loading");
  const io::Model model = io::load_model(
      source_for_all_ranks(arguments.model, arguments.model_format),
      {.layers = arguments.layers,
       .bias = arguments.bias,
       .cap = arguments.cap,
       .warn = [&warnings](const std::string& warning) { warnings.push_back(warning); }});

  const auto [inputs, files] = arguments.inputs.empty()
                                   ? LoadedInputs{generate_inputs(model, arguments)}
                                   : load_inputs(model, arguments);

  progress.reset();
  if (this_rank() != 0) warnings.clear();
  for (const std::string& warning : warnings) fmt::print(stderr, "topos: warning: {}\n", warning);
  return {model, inputs, describe(arguments, model, inputs, files)};
}

Expected load_expected(const io::Source& source, const Workload& workload) {
  const auto [readers, records_origin] =
      io::open_results(source, {workload.model, workload.subject.model, workload.inputs});
  const PortFile saved{source, readers};
  const std::map<std::string, Shape> shapes = workload.model.output_shapes(workload.inputs);
  Expected expected{.records_origin = records_origin};
  for (const io::Port& port : workload.model.outputs()) {
    const Tensor& tensor = expected.results.emplace_back(saved.load(port));
    if (tensor.dtype() != port.dtype || tensor.shape() != shapes.at(port.name)) {
      detail::fail("{}: these inputs give the result {}: {}{}, found {}{}", source.path.string(),
                   port.name, port.dtype, shapes.at(port.name), tensor.dtype(), tensor.shape());
    }
  }
  return expected;
}

std::vector<Tensor> in_order(const io::Model& model, const io::NamedTensors& results) {
  std::vector<Tensor> ordered;
  for (const io::Port& port : model.outputs()) ordered.push_back(results.at(port.name));
  return ordered;
}

}  // namespace topos::cli
