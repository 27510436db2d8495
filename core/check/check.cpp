#include "topos/check.hpp"

#include <algorithm>
#include <ostream>

#include "core/check/divergence.hpp"
#include "core/check/witnesses.hpp"
#include "core/dispatch/buckets.hpp"
#include "core/program/traced_call.hpp"
#include "core/runtime/compiled.hpp"
#include "core/tensor/fail.hpp"

namespace topos {

using namespace detail;

namespace {

/// Notes in `outcome` if its device gives other witnesses than `expected`.
void compare_witnesses(const Witnesses& witnesses, const std::vector<Tensor>& arguments,
                       const std::vector<Tensor>& expected, Numerics numerics,
                       DeviceReport& outcome) {
  const DeviceId device = outcome.device;
  const Comparison comparison =
      compare(results_on(device, numerics, witnesses.closed, arguments), expected, numerics);
  if (comparison.ok()) return;
  outcome.comparison = comparison;
  outcome.comparison.first_mismatch = "among the witnesses, " + comparison.first_mismatch;
  outcome.comparison.first_element.reset();  // It is in none of the function's results.
  outcome.divergence = find_divergence(witnesses.closed, arguments, device, numerics);
}

}  // namespace

bool Report::ok() const { return !devices.empty() && !inconclusive && agrees(); }

bool Report::agrees() const {
  return std::ranges::all_of(devices, [](const auto& device) { return device.comparison.ok(); });
}

std::ostream& operator<<(std::ostream& stream, const Report& report) {
  stream << fmt::format("{:<10} {}  {} numerics, version {}\n", "reference",
                        report.reference_digest, to_string(report.numerics), kNumericsVersion);
  for (const auto& [device, digest, comparison, divergence] : report.devices) {
    stream << fmt::format("{:<10} {}  ", device, digest);
    if (!comparison.ok()) {
      stream << "DIFFERS in " << comparison.mismatches
             << " elements: " << comparison.first_mismatch;
    } else {
      stream << (digest == report.reference_digest ? "same bits" : "within tolerance");
    }
    if (comparison.error > 0)
      stream << fmt::format("; error {:.3g}, bound {:.3g}", comparison.error, comparison.bound);
    if (divergence) stream << fmt::format("\n{:<10} ", "") << *divergence;
    stream << '\n';
  }
  if (report.witnesses > 0) {
    stream << fmt::format("{:<10} {}: the last values before a result that says nothing\n",
                          "witnesses", report.witnesses);
  }
  if (report.inconclusive && report.agrees())
    stream << "INCONCLUSIVE: " << *report.inconclusive << '\n';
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
  const TracedCall traced = trace_call(call, bucketed(forms_of(call.arguments.tensors)));
  const std::vector<Tensor>& arguments = call.arguments.tensors;
  const std::vector<Tensor> expected =
      results_on(reference, Numerics::exact, traced.closed, arguments);
  Report report{options.numerics, digest(expected)};
  const bool has_other = std::ranges::any_of(
      targets, [](DeviceId device) { return device.kind() != DeviceKind::reference; });
  const std::optional<Witnesses> witnesses = has_other && needs_witnesses(expected)
                                                 ? find_witnesses(traced.closed, arguments)
                                                 : std::nullopt;
  std::vector<Tensor> earlier;
  if (witnesses) {
    earlier = results_on(reference, Numerics::exact, witnesses->closed, arguments);
    report.witnesses = std::ssize(earlier);
  } else if (!has_other || !any_says_something(expected)) {
    report.inconclusive = has_other ? kNothingToCompare : kOnlyTheReference;
  }

  for (const DeviceId device : targets) {
    const std::vector<Tensor> found =
        results_on(device, options.numerics, traced.closed, arguments);
    DeviceReport outcome{device, digest(found), compare(found, expected, options.numerics)};
    if (!outcome.comparison.ok()) {
      outcome.divergence = find_divergence(traced.closed, arguments, device, options.numerics);
    } else if (witnesses) {
      compare_witnesses(*witnesses, arguments, earlier, options.numerics, outcome);
    }
    report.devices.push_back(std::move(outcome));
  }
  return report;
}

}  // namespace topos
