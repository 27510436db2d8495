#include "io/conformance/saved_results.hpp"

#include "io/formats/checksum.hpp"
#include "io/formats/formats.hpp"
#include "io/formats/sealed.hpp"
#include "io/tracing/named_program.hpp"
#include "topos/tree.hpp"

namespace topos::io {
namespace {

constexpr std::string_view kResults = "results";

void add_tensor(Checksum& checksum, const Tensor& value) {
  if (!detail::form_of(value).is_pattern()) return checksum.add(digest({value}));
  const detail::Pattern& pattern = *detail::pattern_of(value);
  checksum.add(to_string(value.shape()));
  checksum.add(std::as_bytes(std::span(pattern.offsets())));
  checksum.add(std::as_bytes(std::span(pattern.columns())));
}

void add_tensor(Checksum& checksum, const SparseTensor& matrix) {
  for (const Tensor& leaf : detail::flatten(matrix).tensors) add_tensor(checksum, leaf);
}

/// Of what the model computes, so it holds through `topos convert`.
std::string model_digest(const Origin& origin) {
  Checksum checksum;
  if (const SparseNetwork* const network = origin.model.network()) {
    for (const SparseTensor& layer : network->layers) add_tensor(checksum, layer);
    checksum.add(fmt::format("bias {}, cap {}", network->bias, network->cap));
    return checksum.digits();
  }
  const NumericsScope exact(Numerics::exact);
  const detail::ClosedProgram closed = program_of(origin.model, origin.inputs).closed;
  checksum.add(to_string(*closed.program));
  for (const Tensor& constant : closed.constants) add_tensor(checksum, constant);
  return checksum.digits();
}

/// Of a model's file, and of the weights that may lie beside it. It holds when a later release
/// traces the file to another program. A sparse network needs none.
std::optional<std::string> source_digest(const Origin& origin) {
  std::error_code unknown;
  if (origin.model.network() != nullptr || !is_regular_file(origin.source, unknown))
    return std::nullopt;
  Checksum checksum;
  InputFile file(origin.source);
  checksum.add_rest(file);
  for (const auto& [name, weight] : origin.model.weights())
    std::visit([&](const auto& held) { add_tensor(checksum, held); }, weight);
  return checksum.digits();
}

std::string inputs_digest(const Origin& origin) {
  std::vector<Tensor> ordered;
  for (const Port& port : origin.model.inputs()) ordered.push_back(origin.inputs.at(port.name));
  return digest(ordered);
}

void check_origin(const std::string& file, Facts facts, const Origin& origin) {
  const std::string& version = facts["numerics_version"];
  if (version != std::to_string(kNumericsVersion)) {
    detail::fail("{}: it holds results of numerics version {}, but this release has version {}",
                 file, excerpt(version), kNumericsVersion);
  }
  const bool has_same_inputs = facts["inputs"] == inputs_digest(origin);
  if (facts["source"] != source_digest(origin) && facts["model"] != model_digest(origin)) {
    // A program's shapes are part of it, so other inputs can make it another.
    if (origin.model.network() != nullptr || has_same_inputs)
      detail::fail("{}: it holds the results of another model", file);
    detail::fail("{}: it holds the results of another model or of other inputs", file);
  }
  if (!has_same_inputs) detail::fail("{}: it holds this model's results for other inputs", file);
}

}  // namespace

void save_results(const std::filesystem::path& path, const NamedTensors& results,
                  const Origin& origin) {
  if (format_of(path) != Format::safetensors) return save_tensors(path, results);
  Facts facts{{"model", model_digest(origin)},
              {"inputs", inputs_digest(origin)},
              {"numerics_version", std::to_string(kNumericsVersion)}};
  if (const std::optional<std::string> source = source_digest(origin)) facts["source"] = *source;
  write_sealed(path, kResults, results, facts);
}

SavedResults open_results(const Source& source, const Origin& origin) {
  if (read_format(source) != Format::safetensors) return {open_tensors(source)};
  InputFile file(source.path, Pipes::read);
  const std::optional<Facts> facts = read_seal(file, kResults);
  if (facts) check_origin(file.name(), *facts, origin);
  return {open_safetensors(std::move(file)), facts.has_value()};
}

}  // namespace topos::io
