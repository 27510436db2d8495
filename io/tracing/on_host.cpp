#include "io/tracing/on_host.hpp"

#include <algorithm>
#include <limits>

#include "core/program/trace.hpp"
#include "core/runtime/compiled.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/state.hpp"
#include "topos/indexing.hpp"
#include "topos/statistics.hpp"

namespace topos::io {

std::vector<Tensor> compute_on_host(detail::FunctionRef<std::vector<Tensor>()> work) {
  detail::Trace trace;
  std::vector<Tensor> results = work();
  if (std::ranges::none_of(results, detail::is_traced)) return results;

  const detail::ClosedProgram closed = trace.finish(results);
  auto open = std::make_shared<detail::Program>(*closed.program);
  open->constants = 0;
  const detail::Compiled compiled({open}, DeviceId(DeviceKind::reference), Numerics::exact);
  results = compiled.run(closed.constants);
  for (Tensor& result : results) {
    result = detail::host_tensor(result.dtype(), result.shape(), detail::host_buffer(result));
  }
  return results;
}

Tensor cast_on_host(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return compute_on_host([&] { return std::vector{cast(x, dtype)}; }).front();
}

Tensor transpose_on_host(const Tensor& x) {
  return compute_on_host([&] { return std::vector{transpose(x)}; }).front();
}

Tensor checked_cast(const Tensor& x, DType dtype, std::string_view subject) {
  if (x.dtype() == dtype) return x;
  const Tensor all = reshape(x.to("cpu"), {x.shape().elements()});
  const Tensor result = cast(all, dtype);
  const Tensor before = cast(all, DType::f64), after = cast(result, DType::f64);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Tensor lost = is_floating(dtype) ? (abs(after) == kInfinity) & (abs(before) != kInfinity)
                                         : (after != before) | (cast(result, x.dtype()) != all);
  if (any(lost).item<bool>()) {
    const Tensor first = argmax(cast(lost, DType::u8), 0);
    detail::fail("{} is {}, which cannot hold element {}, {}", subject, dtype,
                 first.item<std::int64_t>(), take(before, first).item<double>());
  }
  return from_bytes(result.to_bytes(), dtype, x.shape());
}

}  // namespace topos::io
