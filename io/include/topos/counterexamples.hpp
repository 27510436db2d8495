#pragma once

// Holds a device to the reference, on programs that nobody wrote. Link with topos::io.

#include <cstdint>
#include <optional>
#include <string>

#include "topos/api.hpp"
#include "topos/check.hpp"
#include "topos/model.hpp"

namespace topos::io {

/// A program of a few dozen operations, drawn from all primitives, dtypes, views, sparse patterns,
/// constructs and transforms, at awkward sizes. `generate_inputs({})` gives its inputs, which have
/// ties, infinities, NaNs and subnormals. Within a release, a seed gives one program everywhere.
TOPOS_API Model random_model(std::uint64_t seed);

/// A program on which a device does not do what the reference does.
struct Counterexample {
  /// What is left once all that the fault does not need is taken away. `generate_inputs({})` gives
  /// the inputs that show it, unless `needs_seed` is set.
  Model model;
  std::int64_t equations = 0;
  /// The first mismatch, or the error that only one of the two gave.
  std::string problem;
  /// Whether the device failed, where the reference gave results or found that a check fails.
  bool is_fault = false;
  /// Set if the problem is a mismatch.
  std::optional<Divergence> divergence;
  /// Whether it shows only with views or sparse arguments, which a model does not keep.
  bool needs_seed = false;
};

/// Runs `random_model(seed)` under exact numerics. For some seeds the device is given its tensors
/// as views, or its sparse matrices as arguments. Gives nothing if it has the reference's bits, or
/// fails the same check in the same words. Throws DeviceError if it is absent.
TOPOS_API std::optional<Counterexample> check_random(std::uint64_t seed, DeviceId device);

/// Where `device` first parts from the reference, or nothing if it does not. The model is run on
/// both about log2(equations) times.
TOPOS_API std::optional<Divergence> find_divergence(const Model& model, const NamedTensors& inputs,
                                                    DeviceId device,
                                                    Numerics numerics = Numerics::exact);

}  // namespace topos::io
