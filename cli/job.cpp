#include "cli/job.hpp"

#include <algorithm>
#include <numeric>

#include "topos/error.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

namespace {

constexpr DeviceId kHost(DeviceKind::cpu);

std::vector<DeviceId> local_devices(const DeviceSet& devices) {
  std::vector<DeviceId> local;
  for (const DeviceId device : devices) {
    if (device.rank().value_or(this_rank()) == this_rank()) local.push_back(device.local());
  }
  return local;
}

/// The model's inputs. One that declares no shape has that of its tensor.
std::vector<io::Port> shaped_ports(const io::Model& model, const io::NamedTensors& inputs) {
  std::vector<io::Port> ports = model.inputs();
  for (io::Port& port : ports) {
    const Shape& shape = inputs.at(port.name).shape();
    if (!port.has_rank()) port.shape.assign(shape.begin(), shape.end());
  }
  return ports;
}

/// The first axis of the first input that has one.
io::Dimension batch_of(const std::vector<io::Port>& ports) {
  for (const io::Port& port : ports) {
    if (!port.shape.empty()) return port.shape.front();
  }
  throw InputError("--device: several devices split the batch, but no input has an axis");
}

/// A name says which axis is the batch. A mere length can only be it in first place.
std::optional<int> batch_axis(const io::Port& port, const io::Dimension& batch) {
  const auto found = std::ranges::find(port.shape, batch);
  if (found == port.shape.end()) return std::nullopt;
  if (found != port.shape.begin() && !std::holds_alternative<std::string>(batch))
    return std::nullopt;
  return static_cast<int>(found - port.shape.begin());
}

}  // namespace

Job::Job(const std::optional<std::string>& list)
    : devices_(list ? job_devices(*list) : job_devices()), local_(local_devices(devices_)) {}

Hardware Job::hardware() const {
  const DeviceInfo first = device_info(local_.empty() ? kHost : local_.front());
  return {{devices_.begin(), devices_.end()}, first.description, first.software};
}

io::NamedTensors Job::place(const io::Model& model, io::NamedTensors inputs) const {
  const std::vector<io::Port> ports = shaped_ports(model, inputs);
  for (const io::Port& port : ports) {
    Tensor& input = inputs.at(port.name);
    if (is_one_device()) {
      input = input.to(devices_[0]);
    } else if (const std::optional<int> axis = batch_axis(port, batch_of(ports))) {
      input = input.to(Placement::split(devices_, *axis));
    } else {
      input = input.to(Placement::replicated(devices_));
    }
  }
  wait();
  return inputs;
}

std::optional<io::NamedTensors> Job::collect(io::NamedTensors results) const {
  if (is_one_device()) return results;
  const DeviceId reporter = devices_[0].rank() ? kHost.on_rank(0) : kHost;
  for (auto& [name, result] : results) {
    const std::vector<Tensor> whole = parts(result.to(reporter));
    if (!whole.empty()) result = whole.front();
  }
  return this_rank() == 0 ? std::optional(std::move(results)) : std::nullopt;
}

void Job::wait() const {
  for (const DeviceId device : local_) synchronize(device);
  synchronize_ranks();
}

void Job::drop_faults() const {
  for (const DeviceId device : local_) {
    try {
      synchronize(device);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first has been reported.
    }
  }
}

DeviceCounters Job::own_work() const {
  DeviceCounters total;
  for (const DeviceId device : local_) {
    const DeviceCounters some = counters(device);
    total.launches += some.launches;
    total.executed_edges += some.executed_edges;
  }
  return total;
}

std::int64_t sum_over_ranks(std::int64_t own) {
  if (rank_count() == 1) return own;
  const DeviceSet hosts = job_devices("cpu");
  const Tensor all = from_parts({tensor<std::int64_t>({own}, {1}).to(kHost)}, {rank_count()},
                                Placement::split(hosts, 0));
  const auto each = all.to(Placement::replicated(hosts)).to_vector<std::int64_t>();
  return std::reduce(each.begin(), each.end());
}

}  // namespace topos::cli
