#pragma once

// Programs that leave the process: as .topos files, and as StableHLO. Link with topos::io.

#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

#include "topos/api.hpp"
#include "topos/checkpoint.hpp"
#include "topos/io.hpp"
#include "topos/padic.hpp"

namespace topos::detail {

/// `results` is filled in while the call is traced.
TOPOS_API io::Model model_of_call(const Call& call, const std::vector<std::string>& arguments,
                                  const std::vector<std::string>& results, bool has_one_argument);

/// A model's caller may give any integers as a PadicTensor's limbs and precision.
struct PadicInputs : LeafVisitor {
  void leaf(const Tensor& /*any*/) {}
  void padic(PadicTensor& x) { x = in_normal_form(x); }
};

}  // namespace topos::detail

namespace topos::io {

/// The program that `function` traces to for these dtypes and shapes, as a model. Nothing is run.
///
/// An input or output is named by its path in the tuple of arguments or in the result, such as
/// "0.weight" or "logits". An only argument has no number, and a lone tensor is "x" or "y". Of a
/// SparseTensor, the values are the input or output, and the pattern becomes part of the program.
/// Additions to totals and emissions to probes are left out. The model keeps the arguments, if they
/// are data, and `generate_inputs` gives them for the seed 0.
template <class Function, class... Args>
Model trace_model(Function&& function, const Args&... args) {
  std::vector<std::string> results;
  const auto naming = [&](auto&... traced) {
    [[maybe_unused]] detail::PadicInputs inputs;
    (detail::walk(traced, inputs), ...);
    auto result = function(traced...);
    results = detail::leaf_names(result);
    return result;
  };
  const auto arguments = std::tie(args...);
  return detail::model_of_call(detail::erase_call(naming, arguments), detail::leaf_names(arguments),
                               results, sizeof...(args) == 1);
}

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
