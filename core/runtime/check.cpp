#include "topos/check.hpp"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "core/runtime/compiled.hpp"
#include "core/runtime/site.hpp"
#include "core/tensor/dispatch.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/names.hpp"
#include "kernels/math/cast.hpp"

namespace topos {

using namespace detail;

namespace {

double tolerance(DType dtype, Numerics numerics) {
  if (dtype == DType::f64) return 1e-12;
  return dtype == DType::f32 && numerics == Numerics::fast ? 1e-4 : 2e-2;
}

/// Calls `differs` with the position of each element that does not agree.
template <class T, class Differs>
void find_mismatches(std::span<const T> found, std::span<const T> expected,
                     std::optional<double> share, Differs differs) {
  const auto bits = [](T x) { return math::bit_cast<math::Bits<T>>(math::canonical(x)); };
  double largest = 0;
  if (share) {
    for (const T element : expected) {
      const double magnitude = std::abs(math::cast<double>(element));
      if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
    }
  }
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (bits(found[i]) == bits(expected[i])) continue;
    const double distance =
        std::abs(math::cast<double>(found[i]) - math::cast<double>(expected[i]));
    if (!share || !(distance <= *share * largest)) differs(static_cast<std::int64_t>(i));
  }
}

/// The dense results of the program on one device.
std::vector<Tensor> results_on(DeviceId device, Numerics numerics, const TracedCall& traced,
                               const Call& call) {
  std::vector<Tensor> results =
      Compiled(traced.closed, device, numerics).run(call.arguments.tensors);
  std::erase_if(results, [](const Tensor& result) { return form_of(result).is_pattern(); });
  return results;
}

}  // namespace

Comparison compare(const std::vector<Tensor>& found, const std::vector<Tensor>& expected,
                   Numerics numerics) {
  if (found.size() != expected.size()) {
    return {0, fmt::format("there are {} results; expected {}", found.size(), expected.size())};
  }
  const IeeeMode mode;
  Comparison comparison;
  for (std::size_t result = 0; result < found.size(); ++result) {
    const Form& form = form_of(expected[result]);
    if (found[result].dtype() != form.dtype || found[result].shape() != form.shape) {
      comparison.mismatches += form.shape.elements();
      if (comparison.ok()) {
        comparison.first_mismatch =
            fmt::format("result {} is {}; expected {}", result, form_of(found[result]), form);
      }
      continue;
    }
    const HostBufferRef ours = host_buffer(found[result]);
    const HostBufferRef theirs = host_buffer(expected[result]);
    const auto differs = [&](std::int64_t position) {
      ++comparison.mismatches;
      if (!comparison.ok()) return;
      comparison.first_mismatch = fmt::format("result {} at {} is {}; expected {}", result,
                                              position_text(form.shape, position),
                                              element_text(form.dtype, ours->data(), position),
                                              element_text(form.dtype, theirs->data(), position));
    };
    const bool loose = numerics != Numerics::exact && is_floating(form.dtype);
    const auto count = static_cast<std::size_t>(form.shape.elements());
    dispatch(form.dtype, [&]<class T>(T) {
      find_mismatches<T>({ours->data<T>(), count}, {theirs->data<T>(), count},
                         loose ? std::optional(tolerance(form.dtype, numerics)) : std::nullopt,
                         differs);
    });
  }
  return comparison;
}

bool Report::ok() const {
  return std::ranges::all_of(devices, [](const auto& device) { return device.comparison.ok(); });
}

std::ostream& operator<<(std::ostream& stream, const Report& report) {
  stream << fmt::format("{:<10} {}  {} numerics, version {}\n", "reference",
                        report.reference_digest, to_string(report.numerics), kNumericsVersion);
  for (const auto& [device, digest, comparison] : report.devices) {
    stream << fmt::format("{:<10} {}  ", device, digest);
    if (!comparison.ok()) {
      stream << "DIFFERS in " << comparison.mismatches
             << " elements: " << comparison.first_mismatch;
    } else {
      stream << (digest == report.reference_digest ? "same bits" : "within tolerance");
    }
    stream << '\n';
  }
  return stream;
}

Report detail::check_call(const CheckOptions& options, const Call& call) {
  const DeviceId reference(DeviceKind::reference);
  std::vector<DeviceId> targets = options.devices;
  if (targets.empty()) {
    for (const DeviceInfo& info : devices()) {
      if (info.present && info.id != reference) targets.push_back(info.id);
    }
  }
  // An absent device is reported before the slow reference run, not after it.
  for (const DeviceId device : targets) backend_of(device);

  const NumericsScope scope(options.numerics);
  const TracedCall traced = trace_call(call, forms_of(call.arguments.tensors));
  const std::vector<Tensor> expected = results_on(reference, Numerics::exact, traced, call);
  Report report{options.numerics, digest(expected)};
  for (const DeviceId device : targets) {
    const std::vector<Tensor> found = results_on(device, options.numerics, traced, call);
    report.devices.push_back({device, digest(found), compare(found, expected, options.numerics)});
  }
  return report;
}

}  // namespace topos
