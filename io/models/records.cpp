#include <algorithm>
#include <memory>

#include "core/tensor/state.hpp"
#include "io/models/networks.hpp"
#include "io/models/parallel.hpp"
#include "io/tracing/on_host.hpp"

namespace topos::io {

Tensor generate_records(const Shape& shape, std::uint64_t seed, DrawRecord draw) {
  constexpr std::int64_t kRecordsATask = 256;
  const std::int64_t records = shape[0];
  const std::int64_t width = shape[1];
  auto buffer = std::make_shared<detail::HostBuffer>(shape.elements() * sizeof(float));
  const std::span elements(buffer->data<float>(), shape.elements());
  parallel_for((records + kRecordsATask - 1) / kRecordsATask, [&](std::int64_t task) {
    const std::int64_t end = std::min(records, (task + 1) * kRecordsATask);
    for (std::int64_t record = task * kRecordsATask; record < end; ++record) {
      Random random(Purpose::records, record, seed);
      draw(random, elements.subspan(record * width, width));
    }
  });
  return detail::host_tensor(DType::f32, shape, std::move(buffer));
}

Tensor generate_input(DType dtype, const Shape& shape, Random random, std::int32_t bound) {
  if (is_floating(dtype)) {
    std::vector<float> values(shape.elements());
    std::ranges::generate(values, [&] { return 2 * random.uniform() - 1; });
    return cast_on_host(tensor(values, shape), dtype);
  }
  std::vector<std::int32_t> values(shape.elements());
  std::ranges::generate(values, [&] { return random.below(bound); });
  return cast_on_host(tensor(values, shape), dtype);
}

void draw_uniform(Random& random, std::span<float> record) {
  for (float& value : record) value = random.uniform();
}

}  // namespace topos::io
