#pragma once

// Models, and their files. Link with topos::io. Errors are as in files.hpp.

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "topos/api.hpp"
#include "topos/files.hpp"
#include "topos/inspect.hpp"
#include "topos/numerics.hpp"

namespace topos::io {

/// A stack of layers, each of which computes `clamp(matmul(y, layer) + bias, 0, cap)` in f32.
struct SparseNetwork {
  std::vector<SparseTensor> layers;
  float bias = 0;
  float cap = std::numeric_limits<float>::infinity();
};

/// The length of an axis, or the name of a dynamic dimension, which each call's inputs fix.
using Dimension = std::variant<std::int64_t, std::string>;

/// A length for each dynamic dimension.
using Lengths = std::map<std::string, std::int64_t>;

/// An input or an output of a model.
struct Port {
  /// The only dimension of a port whose shape is not declared, and which takes any.
  static constexpr std::string_view kAnyAxes = "...";

  std::string name;
  DType dtype = DType::f32;
  std::vector<Dimension> shape;

  bool has_rank() const { return shape != std::vector<Dimension>{std::string(kAnyAxes)}; }
};

/// For example "x: f32[batch, 1024]".
TOPOS_API std::string to_string(const Port& port);

struct ModelOptions {
  /// Where the model runs. Without one, it runs where its inputs lie.
  std::optional<DeviceId> device;
  /// Without one, each call takes the mode of its thread's NumericsScope.
  std::optional<Numerics> numerics;
  /// For a sparse network: take only this many layers, from the first.
  std::optional<std::int64_t> layers;
  /// For a sparse network: in place of its own, which for a folder are 0 and none.
  std::optional<float> bias;
  std::optional<float> cap;
  /// Hears of what is allowed but may be a mistake, such as a gap in the numbers of layers.
  /// Without it, such a warning goes to standard error.
  std::function<void(const std::string&)> warn;
};

// The library's own.
struct ModelDefinition;
struct ModelAccess;

/// A jitted function with named inputs and outputs. Any number of threads may call it. Its copies,
/// and its plans for different shapes and devices, share one set of weights. Called inside a trace,
/// it becomes part of that program.
///
/// A sparse network has the input "x", the output "y" and the dynamic dimension "batch". An ONNX
/// model's input that decides a shape is read at each call, and each of its values is traced anew.
class TOPOS_API Model {
 public:
  using Weight = std::variant<Tensor, SparseTensor>;

  /// In the model's own order.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// The names that `Lengths` must give.
  std::vector<std::string> dynamic_dimensions() const;
  /// Lengths to use when the caller has none: those that a sparse network was saved with, or else
  /// 1024 for its batch; 1 for each dimension of any other model.
  Lengths default_lengths() const;
  /// By name: an ONNX model's initializers, a network's layers or a .topos file's constants.
  const std::map<std::string, Weight>& weights() const;
  /// The layers, bias and cap of a sparse network; null for a model of any other kind.
  const SparseNetwork* network() const;

  /// The same model, running on `device`.
  Model to(DeviceId device) const;

  /// Throws InputError unless `inputs` has the names, dtypes and shapes of `inputs()`.
  NamedTensors operator()(const NamedTensors& inputs) const;
  /// The shapes of the results, found without running. It checks `inputs` as a call does.
  std::map<std::string, Shape> output_shapes(const NamedTensors& inputs) const;
  /// As a site's `program` and `plan`.
  ProgramListing program(const NamedTensors& inputs) const;
  PlanSummary plan(const NamedTensors& inputs) const;
  /// Runs once at these lengths, so that later calls at them find everything compiled.
  void warm(const Lengths& lengths) const;

  /// Uncommitted inputs that suit the model, with the same bits on every machine. A record does not
  /// depend on how many are asked for.
  NamedTensors generate_inputs(const Lengths& lengths, std::uint64_t seed = 0) const;

 private:
  friend ModelAccess;

  struct Shared;

  Model(ModelDefinition definition, const ModelOptions& options);
  NamedTensors prepared(const NamedTensors& inputs) const;

  std::shared_ptr<const Shared> shared_;
  std::optional<DeviceId> device_;
};

/// Loads a `.onnx` or `.topos` file, or a folder of layers, whose matrices are ordered by the last
/// number in their names; or generates `random:WIDTHxDEPTH` or `radixnet:WIDTHxDEPTH`.
TOPOS_API Model load_model(const Source& source, const ModelOptions& options = {});

struct SaveOptions {
  /// Inputs that fix the model's dynamic dimensions, in place of `default_lengths`. A sparse
  /// network's batch stays dynamic, and takes theirs as its default.
  NamedTensors inputs;
  /// Also stores their elements, which `generate_inputs` then gives for the seed 0. A sparse
  /// network ignores this, and generates records as it did before.
  bool keeps_inputs = false;
};

/// Writes a `.topos` file, which `load_model` reads in this release and in every later one. It
/// appears whole or not at all, and its bytes depend on the model and the options alone. It holds
/// no placement: moves inside the function are left out, and constants are saved whole.
TOPOS_API void save_model(const std::filesystem::path& path, const Model& model,
                          const SaveOptions& options = {});

/// Throws now what `save_model` would later throw for the path alone. It leaves nothing behind.
TOPOS_API void check_model_writable(const std::filesystem::path& path);

/// Whether `generate_inputs` gives, for the seed 0, inputs that were traced or saved with the
/// model.
TOPOS_API bool keeps_inputs(const Model& model);

/// A StableHLO module for the shapes of `inputs`. Its `@main` takes the model's inputs and gives
/// its outputs, in their order. Throws InputError, naming the operation, for a circuit or a
/// `require`. If one of the library's own checks of indices and counts fails, floating results are
/// NaN.
TOPOS_API std::string to_stablehlo(const Model& model, const NamedTensors& inputs);

}  // namespace topos::io
