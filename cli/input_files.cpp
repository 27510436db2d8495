#include "cli/input_files.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cli/ports.hpp"
#include "io/formats/context.hpp"
#include "io/formats/formats.hpp"
#include "io/tracing/on_host.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

namespace {

std::optional<std::int64_t> fixed_length(const io::Dimension& dimension) {
  const auto* const length = std::get_if<std::int64_t>(&dimension);
  return length != nullptr ? std::optional(*length) : std::nullopt;
}

/// The dtype to read text in: `dtype` if text can be, and else a wider one.
DType text_dtype(DType dtype) {
  if (dtype == DType::f32 || dtype == DType::i32) return dtype;
  return is_floating(dtype) ? DType::f64 : DType::i64;
}

/// With a format for each file they pair up. A single one is for those whose names give none.
std::optional<io::Format> stated_format(const Arguments& arguments, std::size_t position,
                                        const std::string& path) {
  const std::vector<io::Format>& formats = arguments.input_formats;
  if (formats.size() == arguments.inputs.size()) return formats[position];
  if (formats.size() > 1) {
    detail::fail("--input-format: expected one, or one for each of {} files, found {}",
                 arguments.inputs.size(), formats.size());
  }
  return formats.empty() || io::format_of(path) ? std::nullopt : std::optional(formats.front());
}

/// A file without a name goes to the inputs that its tensors are named after. But if there is a
/// file for each input, one of several tensors goes by its place, so that it gives only one.
std::vector<Assignment> with_names_from_files(const std::vector<Assignment>& given,
                                              const std::map<std::string, PortFile>& files,
                                              const std::vector<io::Port>& ports) {
  std::vector<Assignment> assignments;
  for (const Assignment& assignment : given) {
    const io::TensorReaders& held = files.at(assignment.value).readers;
    const std::size_t before = assignments.size();
    if (!assignment.name && (held.size() == 1 || given.size() < ports.size())) {
      for (const io::Port& port : ports) {
        if (held.contains(port.name) &&
            std::ranges::count(given, port.name, &Assignment::name) == 0) {
          assignments.emplace_back(assignment).name = port.name;
        }
      }
    }
    if (assignments.size() == before) assignments.push_back(assignment);
  }
  // Names that repeat, as when each file calls its tensor "input", say nothing.
  const auto repeats = [&](const Assignment& assignment) {
    return assignment.name &&
           std::ranges::count(assignments, assignment.name, &Assignment::name) > 1;
  };
  return given.size() == ports.size() && std::ranges::any_of(assignments, repeats) ? given
                                                                                   : assignments;
}

}  // namespace

io::Source source_for_all_ranks(const std::string& path, std::optional<io::Format> format) {
  if ((path == "-" || path == "/dev/stdin") && rank_count() > 1)
    throw InputError(
        "standard input reaches only one rank, but each reads this; save it as a file");
  return {path, format};
}

Tensor PortFile::load(const io::Port& port) const {
  const auto reader = readers.size() == 1 ? readers.begin() : readers.find(port.name);
  if (reader == readers.end()) {
    detail::fail("{}: expected one tensor, or one named {:?}, found {} others",
                 source.path.string(), port.name, readers.size());
  }
  io::TextOptions options{.dtype = text_dtype(port.dtype)};
  if (port.shape.size() == 2) {
    options.rows = fixed_length(port.shape[0]);
    options.columns = fixed_length(port.shape[1]);
  }
  Tensor tensor = reader->second(options);
  // A table has two axes, even if it holds a vector.
  const std::optional<io::Format> format =
      source.format ? source.format : io::format_of(source.path);
  const bool is_table = format == io::Format::csv || format == io::Format::table;
  if (is_table && port.shape.size() == 1 && std::min(tensor.shape()[0], tensor.shape()[1]) == 1)
    return from_bytes(tensor.to_bytes(), tensor.dtype(), {tensor.shape().elements()});
  return tensor;
}

LoadedInputs load_inputs(const io::Model& model, const Arguments& arguments) {
  const std::vector<io::Port>& ports = model.inputs();
  const auto miscounted = [&](std::string_view detail) {
    return InputError(fmt::format("--input: found {} files{}, but the model takes {}: {}",
                                  arguments.inputs.size(), detail, ports.size(), listed(ports)));
  };
  std::vector<Assignment> given;
  for (const std::string& text : arguments.inputs) {
    std::error_code unknown;  // A path may contain '=' too.
    given.emplace_back(text, std::filesystem::exists(text, unknown) ? text.npos : text.find('='));
  }
  assign_to(ports, "--input", given);  // A wrong name is found before a long read.
  if (given.size() > ports.size()) throw miscounted("");

  std::map<std::string, PortFile> files;
  for (std::size_t position = 0; position < given.size(); ++position) {
    const std::string& path = given[position].value;
    const io::Source source = source_for_all_ranks(path, stated_format(arguments, position, path));
    if (!files.contains(path)) files.emplace(path, PortFile{source, io::open_tensors(source)});
  }
  const std::vector<Assignment> assignments = with_names_from_files(given, files, ports);
  if (assignments.size() > ports.size()) throw miscounted(", some with several inputs");
  LoadedInputs inputs{.files = assign_to(ports, "--input", assignments)};
  std::vector<std::string> paths;
  for (const io::Port& port : ports) {
    if (!inputs.files.contains(port.name))
      throw miscounted(fmt::format(", with nothing for {:?}", port.name));
    const std::string& path = paths.emplace_back(inputs.files.at(port.name));
    inputs.tensors[port.name] = io::checked_cast(
        files.at(path).load(port), port.dtype, fmt::format("{}: the input {:?}", path, port.name));
  }
  io::within(fmt::to_string(fmt::join(paths, ", ")), [&] { model.output_shapes(inputs.tensors); });
  return inputs;
}

}  // namespace topos::cli
