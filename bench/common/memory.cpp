#include "bench/common/memory.hpp"

#include "topos/model.hpp"

namespace topos::bench {

double bytes_added_by(const std::function<void()>& call, DeviceId device) {
  const std::int64_t before = counters(device).live_bytes;
  call();
  return static_cast<double>(counters(device).peak_bytes - before);
}

void measure_memory(benchmark::State& state, const std::string& model, std::int64_t batch,
                    DeviceId device) {
  const io::Model network = io::load_model(model, {.device = device});
  const Tensor input = network.generate_inputs({{"batch", batch}}).at("x").to(device);
  const auto call = [&] { network({{"x", input}}); };
  const std::int64_t loaded = counters(device).live_bytes;
  call();
  const std::int64_t warm = counters(device).live_bytes;
  for ([[maybe_unused]] const auto iteration : state) {
    state.counters["call_bytes"] = bytes_added_by(call, device);
  }
  state.counters["kept_bytes"] = static_cast<double>(warm - loaded);
  state.counters["arena_bytes"] = static_cast<double>(network.plan({{"x", input}}).arena_bytes);
}

}  // namespace topos::bench
