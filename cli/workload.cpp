#include "cli/workload.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "cli/progress.hpp"

namespace topos::cli {

namespace {

/// The file of each input, by its name.
using InputFiles = std::map<std::string, std::string>;

std::string listed(const std::vector<io::Port>& ports) {
  std::vector<std::string> texts(ports.size());
  std::ranges::transform(ports, texts.begin(), io::to_string);
  return fmt::to_string(fmt::join(texts, ", "));
}

InputFiles assign_files(const std::vector<std::string>& given, const std::vector<io::Port>& ports) {
  InputFiles files;
  std::vector<std::string> unnamed;
  for (const std::string& text : given) {
    const std::size_t equals = text.find('=');
    std::error_code unknown;  // A path may contain '=' too.
    if (equals == std::string::npos || std::filesystem::exists(text, unknown)) {
      unnamed.push_back(text);
      continue;
    }
    const std::string name = text.substr(0, equals);
    if (std::ranges::find(ports, name, &io::Port::name) == ports.end()) {
      throw InputError(
          fmt::format("--input: the model has no input {:?}; it takes {}", name, listed(ports)));
    }
    if (!files.emplace(name, text.substr(equals + 1)).second) {
      throw InputError(fmt::format("--input: {:?} is given twice", name));
    }
  }
  if (given.size() != ports.size()) {
    throw InputError(fmt::format("--input: found {} files, but the model takes {}: {}",
                                 given.size(), ports.size(), listed(ports)));
  }
  auto next = unnamed.begin();
  for (const io::Port& port : ports) {
    if (!files.contains(port.name)) files[port.name] = *next++;
  }
  return files;
}

std::optional<std::int64_t> fixed_length(const io::Dimension& dimension) {
  const auto* const length = std::get_if<std::int64_t>(&dimension);
  return length != nullptr ? std::optional(*length) : std::nullopt;
}

/// A file's tensor for `port`: the one of that name, or else its only one.
Tensor load_for(const io::Port& port, const std::string& file) {
  io::TextOptions options{.dtype = port.dtype};
  if (port.shape.size() == 2) {
    options.rows = fixed_length(port.shape[0]);
    options.columns = fixed_length(port.shape[1]);
  }
  const io::NamedTensors tensors = io::load_tensors(file, options);
  if (tensors.contains(port.name)) return tensors.at(port.name);
  if (tensors.size() != 1) {
    throw InputError(fmt::format("{}: expected one tensor, or one named {:?}, found {} others",
                                 file, port.name, tensors.size()));
  }
  return tensors.begin()->second;
}

io::NamedTensors load_inputs(const io::Model& model, const InputFiles& files) {
  io::NamedTensors inputs;
  std::vector<std::string> paths;
  for (const io::Port& port : model.inputs()) {
    inputs[port.name] = load_for(port, paths.emplace_back(files.at(port.name)));
  }
  try {
    model.output_shapes(inputs);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", fmt::join(paths, ", "), error.what()));
  }
  return inputs;
}

io::NamedTensors generate_inputs(const io::Model& model, const Arguments& arguments) {
  const std::vector<std::string> dynamic = model.dynamic_dimensions();
  if (arguments.batch && dynamic.empty()) {
    throw InputError(fmt::format("--batch: the model has no dynamic dimension; it takes {}",
                                 listed(model.inputs())));
  }
  const std::int64_t batch =
      arguments.batch.value_or(model.network() != nullptr ? kDefaultBatch : 1);
  io::Lengths lengths;
  for (const std::string& name : dynamic) lengths[name] = batch;
  return model.generate_inputs(lengths);
}

Subject describe(const Arguments& arguments, const io::Model& model, const io::NamedTensors& inputs,
                 const InputFiles& files) {
  Subject subject{.model = arguments.model, .numerics = arguments.numerics};
  for (const io::Port& port : model.inputs()) {
    NamedForm& form =
        subject.inputs.emplace_back(NamedForm{port.name, port.dtype, inputs.at(port.name).shape()});
    if (files.contains(port.name)) form.file = files.at(port.name);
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
      arguments.model,
      {.layers = arguments.layers,
       .bias = arguments.bias,
       .cap = arguments.cap,
       .warn = [&warnings](const std::string& warning) { warnings.push_back(warning); }});

  const bool generated = arguments.inputs.empty();
  const InputFiles files =
      generated ? InputFiles{} : assign_files(arguments.inputs, model.inputs());
  const io::NamedTensors inputs =
      generated ? generate_inputs(model, arguments) : load_inputs(model, files);

  progress.reset();
  for (const std::string& warning : warnings) fmt::print(stderr, "topos: warning: {}\n", warning);
  return {model, inputs, describe(arguments, model, inputs, files)};
}

io::NamedTensors load_expected(const std::string& file, const Workload& workload) {
  const std::map<std::string, Shape> shapes = workload.model.output_shapes(workload.inputs);
  io::NamedTensors expected;
  for (const io::Port& port : workload.model.outputs()) {
    const Tensor tensor = expected[port.name] = load_for(port, file);
    if (tensor.dtype() != port.dtype || tensor.shape() != shapes.at(port.name)) {
      throw InputError(fmt::format("{}: these inputs give the result {}: {}{}, found {}{}", file,
                                   port.name, to_string(port.dtype),
                                   to_string(shapes.at(port.name)), to_string(tensor.dtype()),
                                   to_string(tensor.shape())));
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
