#include "cli/chosen_jobs.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/tensor/fail.hpp"
#include "topos/limits.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

namespace {

void limit_memory_of(const Job& job, const Arguments& arguments) {
  for (const DeviceId device : job.own_devices()) limit_memory(device, arguments.memory_limit);
}

/// `purpose` is what a card is needed for.
void refuse_offline(const Job& job, std::string_view purpose) {
  for (const DeviceId device : job.devices()) {
    if (device.kind() == DeviceKind::offline) {
      detail::fail("{} has no card to {}; it takes `plan` and `compile`", to_string(device),
                   purpose);
    }
  }
}

}  // namespace

Job only_job(const Arguments& arguments) {
  const Job job = arguments.device_lists.empty() ? Job() : Job(arguments.device_lists.front());
  if (arguments.command != Command::plan) refuse_offline(job, "time");
  limit_memory_of(job, arguments);
  return job;
}

std::vector<Job> jobs_to_check(const Arguments& arguments) {
  std::vector<Job> chosen;
  for (const std::string& list : arguments.device_lists) {
    Job job(list);
    refuse_offline(job, "check");
    if (std::ranges::find(chosen, job) == chosen.end()) chosen.push_back(std::move(job));
  }
  // Ranks need not have the same devices.
  if (chosen.empty() && rank_count() > 1) chosen.emplace_back();
  std::vector<std::string> reasons;
  if (chosen.empty()) {
    for (const DeviceInfo& device : devices()) {
      // The reference can differ from saved results, but not from itself.
      if (device.present && (device.id.kind() != DeviceKind::reference || arguments.expect))
        chosen.emplace_back(to_string(device.id));
      if (!device.present && device.id.is_gpu()) {
        reasons.push_back("; " + device.description);
      }
    }
  }
  if (chosen.empty()) throw DeviceError("check: no device is present but the reference");
  const auto has_gpu = [](const Job& job) {
    return std::ranges::any_of(job.devices(), &DeviceId::is_gpu);
  };
  if (arguments.require_gpu && std::ranges::none_of(chosen, has_gpu)) {
    throw DeviceError(fmt::format("--require gpu: none of the devices to check is a GPU{}",
                                  fmt::join(reasons, "")));
  }
  for (const Job& job : chosen) limit_memory_of(job, arguments);
  return chosen;
}

}  // namespace topos::cli
