#include "topos/ranks.hpp"

#include <algorithm>

#include "core/runtime/backend.hpp"
#include "core/runtime/devices.hpp"
#include "core/runtime/launcher.hpp"
#include "core/tensor/fail.hpp"
#include "core/transport/world.hpp"

namespace topos {
namespace {

std::vector<DeviceId> parse_list(std::string_view list) {
  std::vector<DeviceId> devices;
  for (std::size_t begin = 0; begin <= list.size();) {
    const std::size_t end = std::min(list.find(',', begin), list.size());
    const std::string_view text = list.substr(begin, end - begin);
    const DeviceId device(text);
    const bool is_only_a_kind = text.find_first_of(":@") == std::string_view::npos;
    devices.push_back(device.is_gpu() && is_only_a_kind
                          ? detail::own_card(device.kind()).value_or(device)
                          : device);
    begin = end + 1;
  }
  return devices;
}

}  // namespace

int this_rank() { return detail::launched_ranks() == 1 ? 0 : detail::World::get().rank(); }

int rank_count() {
  // Joining at once lets the others learn of it if this rank goes no further.
  this_rank();
  return detail::launched_ranks();
}

void synchronize_ranks() {
  if (rank_count() > 1) detail::World::get().synchronize();
}

DeviceSet job_devices(std::string_view list) {
  const int count = rank_count();
  const std::vector<DeviceId> own = parse_list(list);
  const bool is_whole_job = std::ranges::all_of(own, detail::has_rank);
  if (!is_whole_job && std::ranges::any_of(own, detail::has_rank))
    detail::fail("devices: in {:?} some name their rank; expected all or none", list);
  DeviceSet given(own);
  for (const DeviceId device : own) {
    if (detail::is_local(device)) detail::backend_of(device.local());
  }
  if (is_whole_job || count == 1) return given;

  std::vector<DeviceId> all;
  const auto lists = detail::World::get().share(detail::signature_of("job_devices"),
                                                fmt::format("{}", fmt::join(own, ",")));
  for (int rank = 0; rank < count; ++rank) {
    for (const DeviceId device : parse_list(lists[rank])) all.push_back(device.on_rank(rank));
  }
  return DeviceSet(all);
}

DeviceSet job_devices() { return job_devices(to_string(default_device())); }

}  // namespace topos
