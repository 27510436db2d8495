#pragma once

// Makes a model of a function, which can then leave the process as a .topos file or as StableHLO.
// Link with topos::io.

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

}  // namespace topos::io
