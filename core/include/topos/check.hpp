#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "topos/api.hpp"
#include "topos/jit.hpp"

namespace topos {

/// An element that is not the expected one.
struct Mismatch {
  /// Which of the tensors, and the coordinates in it.
  std::size_t result = 0;
  std::vector<std::int64_t> position;
  /// The shortest texts that read back as the two values.
  std::string found;
  std::string expected;
  /// For floating values that are not NaN: the steps from one to the other through the values of
  /// their dtype. -0 is one step below +0.
  std::optional<std::uint64_t> ulps;
};

/// How two lists of tensors differ.
struct Comparison {
  /// Elements whose bits differ or, under `fast` and `tf32`, that lie outside the tolerance.
  std::int64_t mismatches = 0;
  /// The first difference in words, or empty if there is none.
  std::string first_mismatch;
  /// The same, unless it is a difference of dtypes or shapes.
  std::optional<Mismatch> first_element;
  /// Unless `exact`: the distance between two floating elements, and the tolerance, at the element
  /// where the first is the greatest share of the second.
  double error = 0;
  double bound = 0;

  bool ok() const { return first_mismatch.empty(); }
};

/// Compares whole bits under `exact`, with every NaN equal to every other. Under `fast`, floating
/// elements may differ by a share of the largest expected magnitude that is at most 16 times their
/// own or a median: 1e-4 in f32, 1e-12 in f64 and 2e-2 in f16 and bf16. `tf32` has 2e-2 in f32.
TOPOS_API Comparison compare(const std::vector<Tensor>& found, const std::vector<Tensor>& expected,
                             Numerics numerics = Numerics::exact);

/// The first equation whose result differs while all that the program still needs of the earlier
/// ones agrees.
struct Divergence {
  /// Its number from 1, among the `equations` that are left once calls are inlined.
  std::int64_t number = 0;
  std::int64_t equations = 0;
  /// Its primitive, operands and results, such as "tanh f32[4] -> f32[4]".
  std::string equation;
  /// The step of the device's plan that computes it, or empty if the device has no plan.
  std::string step;
  /// Of the equation's results.
  Comparison comparison;
};

/// One device's results beside the reference's.
struct DeviceReport {
  DeviceId device;
  std::string digest;
  Comparison comparison;
  /// After a mismatch: where in the program the device first parts from the reference.
  std::optional<Divergence> divergence;
};

/// What `check` found.
struct TOPOS_API Report {
  Numerics numerics = Numerics::exact;
  std::string reference_digest;
  std::vector<DeviceReport> devices;
  /// How many earlier values were compared too, because a result holds no finite number but zero.
  std::int64_t witnesses = 0;
  /// Why agreement shows nothing, if it does not: only the reference ran, or no value that was
  /// compared holds a finite number but zero.
  std::optional<std::string> inconclusive;

  /// True if no device differs from the reference, even if that is inconclusive.
  bool agrees() const;
  /// True if there are devices, and they agree with the reference on values that say something.
  bool ok() const;
};

TOPOS_API std::ostream& operator<<(std::ostream& stream, const Divergence& divergence);
TOPOS_API std::ostream& operator<<(std::ostream& stream, const Report& report);

struct CheckOptions {
  /// With none, every device that is present, the emulators included.
  std::vector<DeviceId> devices;
  Numerics numerics = Numerics::exact;
};

namespace detail {
TOPOS_API Report check_call(const CheckOptions& options, const Call& call);
}  // namespace detail

/// Runs `function` as one plan on each device and on the reference, and compares the results. For
/// a result that is all zeros, NaNs or infinities, it also compares the last values that are not.
/// Arguments and captured tensors are copied to each device, wherever they lie. An absent device
/// or a failed `require` throws, as it would in a call.
template <class Function, class... Args>
Report check(const CheckOptions& options, Function&& function, const Args&... args) {
  return detail::check_call(options, detail::erase_call(function, std::tie(args...)));
}

template <class Function, class... Args>
  requires std::invocable<Function&, Args&...>
Report check(Function&& function, const Args&... args) {
  return check(CheckOptions{}, function, args...);
}

}  // namespace topos
