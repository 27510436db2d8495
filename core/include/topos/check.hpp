#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "topos/jit.hpp"

namespace topos {

/// How two lists of tensors differ.
struct Comparison {
  /// Elements whose bits differ or, under `fast`, that lie outside the tolerance.
  std::int64_t mismatches = 0;
  /// The first difference in words, or empty if there is none.
  std::string first_mismatch;

  bool ok() const { return first_mismatch.empty(); }
};

/// Compares whole bits under `exact`, with every NaN equal to every other. Under `fast`, floating
/// results may differ by a share of the largest finite expected magnitude in their tensor: 1e-4 in
/// f32, 1e-12 in f64 and 2e-2 in f16 and bf16.
Comparison compare(const std::vector<Tensor>& found, const std::vector<Tensor>& expected,
                   Numerics numerics = Numerics::exact);

/// One device's results beside the reference's.
struct DeviceReport {
  DeviceId device;
  std::string digest;
  Comparison comparison;
};

struct Report {
  Numerics numerics = Numerics::exact;
  std::string reference_digest;
  std::vector<DeviceReport> devices;

  /// True if every device agrees with the reference.
  bool ok() const;
};

std::ostream& operator<<(std::ostream& stream, const Report& report);

struct CheckOptions {
  /// With none, every device that is present, the emulators included.
  std::vector<DeviceId> devices;
  Numerics numerics = Numerics::exact;
};

namespace detail {
Report check_call(const CheckOptions& options, const Call& call);
}  // namespace detail

/// Runs `function` as one plan on each device and on the reference, and compares the results.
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
