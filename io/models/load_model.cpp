// Finds what a model's name refers to, and defines a sparse network as a model.

#include <algorithm>
#include <cmath>

#include <unistd.h>

#include "core/runtime/backend.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/parse.hpp"
#include "io/formats/formats.hpp"
#include "io/models/definition.hpp"
#include "io/models/networks.hpp"
#include "io/onnx/define.hpp"
#include "io/programs/file.hpp"
#include "topos/ops.hpp"

namespace topos::io {

namespace fs = std::filesystem;

namespace {

constexpr const char* kInput = "x";
constexpr const char* kOutput = "y";
constexpr const char* kBatch = "batch";
constexpr std::int64_t kWidestRandom = std::int64_t{1} << 24;
constexpr std::int64_t kDeepest = 100'000;

struct Size {
  std::int64_t width = 0;
  std::int64_t depth = 0;
};

/// Reads the "1024x120" of "radixnet:1024x120".
Size parse_size(const std::string& name) {
  const std::size_t colon = name.find(':');
  const std::size_t cross = std::min(name.find('x', colon), name.size() - 1);
  const auto width = detail::parse<std::int64_t>(name.substr(colon + 1, cross - colon - 1));
  const auto depth = detail::parse<std::int64_t>(name.substr(cross + 1));
  if (!width || !depth) {
    detail::fail("{}: expected a width and a depth, as in {}:1024x120", name,
                 name.substr(0, colon));
  }
  if (*depth < 1 || *depth > kDeepest) {
    detail::fail("{}: expected a depth from 1 to {}, found {}", name, kDeepest, *depth);
  }
  return {*width, *depth};
}

/// Layers are allocated one by one, so no single request would be refused: the system would end
/// the process instead.
void check_room(const std::string& name, const Size& size) {
  constexpr double kGibibyte = 1 << 30;
  const std::int64_t needed =
      size.width * size.depth * kFanIn * std::int64_t{sizeof(float) + sizeof(std::int32_t)};
  const std::int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (needed > memory) {
    detail::fail<DeviceError>("{}: out of memory: the weights take {:.1f} GiB, of {:.1f} GiB", name,
                              needed / kGibibyte, memory / kGibibyte);
  }
}

NetworkSource generate(const std::string& name, bool is_radixnet, const ModelOptions& options) {
  Size size = parse_size(name);
  if (is_radixnet && !is_radixnet_width(size.width)) {
    detail::fail("{}: expected a width that is a power of two from {} to {}, found {}", name,
                 kNarrowestRadixnet, kWidestRadixnet, size.width);
  }
  if (size.width < kFanIn || size.width > kWidestRandom) {
    detail::fail("{}: expected a width from {} to {}, found {}", name, kFanIn, kWidestRandom,
                 size.width);
  }
  size.depth = layers_wanted(name, size.depth, options);
  check_room(name, size);
  const auto width = static_cast<std::int32_t>(size.width);
  if (is_radixnet) return {.network = radixnet(width, size.depth), .takes_images = true};
  return {random_network(width, size.depth)};
}

NetworkSource open_source(const fs::path& source, const ModelOptions& options) {
  const std::string name = source.string();
  const bool is_radixnet = name.starts_with("radixnet:");
  if (is_radixnet || name.starts_with("random:")) return generate(name, is_radixnet, options);

  std::error_code error;
  if (!fs::is_directory(source, error)) {
    detail::fail(
        "{}: {}; expected a folder of layers, a .onnx or .topos file, random:WIDTHxDEPTH or "
        "radixnet:WIDTHxDEPTH",
        name, error ? error.message() : "not a folder");
  }
  return {{.layers = load_layers(source, options)}};
}

ModelDefinition define(NetworkSource source, const ModelOptions& options) {
  SparseNetwork& network = source.network;
  network.bias = options.bias.value_or(network.bias);
  network.cap = options.cap.value_or(network.cap);
  const DrawRecord draw = source.takes_images ? draw_image : draw_uniform;
  ModelDefinition definition{
      .inputs = {{kInput, DType::f32, {kBatch, network.layers.front().shape()[0]}}},
      .outputs = {{kOutput, DType::f32, {kBatch, network.layers.back().shape()[1]}}},
      .source = source,
  };
  for (std::size_t index = 0; index < network.layers.size(); ++index) {
    definition.weights[fmt::format("layers.{}", index)] = network.layers[index];
  }
  definition.function = [network](const NamedTensors& inputs) {
    Tensor y = inputs.at(kInput);
    for (const SparseTensor& layer : network.layers) {
      y = clamp(matmul(y, layer) + network.bias, 0, network.cap);
    }
    return NamedTensors{{kOutput, y}};
  };
  definition.generate = [draw](const Port& /*port*/, const Shape& shape, std::uint64_t seed) {
    return generate_records(shape, seed, draw);
  };
  return definition;
}

void refuse_network_options(const fs::path& source, const ModelOptions& options,
                            std::string_view models) {
  if (options.layers || options.bias || options.cap) {
    detail::fail("{}: layers, bias and cap are options of sparse networks, not of {}",
                 source.string(), models);
  }
}

ModelDefinition define_saved(const fs::path& source, const ModelOptions& options) {
  SavedModel saved = read_model_file(source);
  if (auto* program = std::get_if<NamedProgram>(&saved)) {
    refuse_network_options(source, options, "programs");
    return define_program(std::move(*program));
  }
  std::vector<SparseTensor>& layers = std::get<NetworkSource>(saved).network.layers;
  layers.resize(layers_wanted(source, std::ssize(layers), options));
  return define(std::get<NetworkSource>(std::move(saved)), options);
}

ModelDefinition define_any(const Source& given, const ModelOptions& options) {
  const fs::path& source = given.path;
  std::error_code error;
  const auto format = fs::is_directory(source, error) ? std::nullopt : read_format(given);
  if (format == Format::topos) return define_saved(source, options);
  if (format != Format::onnx) return define(open_source(source, options), options);
  refuse_network_options(source, options, "ONNX models");
  return onnx::define_model(source);
}

}  // namespace

std::int64_t layers_wanted(const fs::path& source, std::int64_t available,
                           const ModelOptions& options) {
  const std::int64_t wanted = options.layers.value_or(available);
  if (wanted < 1 || wanted > available) {
    detail::fail("{}: cannot take {} layers; expected from 1 to {}", source.string(), wanted,
                 available);
  }
  return wanted;
}

Model load_model(const Source& source, const ModelOptions& options) {
  const detail::IeeeMode mode;
  if (options.bias && !std::isfinite(*options.bias)) {
    detail::fail("load_model: expected a finite bias, found {}", *options.bias);
  }
  if (options.cap && (std::isnan(*options.cap) || *options.cap < 0)) {
    detail::fail("load_model: expected a cap of 0 or more, found {}", *options.cap);
  }
  // An absent device is found before a long load.
  if (options.device) detail::backend_of(*options.device);
  return ModelAccess::make(define_any(source, options), options);
}

}  // namespace topos::io
