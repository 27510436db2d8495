#include "core/shard/stepping.hpp"

#include <algorithm>

#include "core/control/support.hpp"

namespace topos::detail {
namespace {

/// The rows of the first steps, then zeros. They are joined a few at a time, so that no plan grows
/// with the length of the loop.
Tensor stacked_rows(Tensors rows, const Form& form, DeviceId device) {
  constexpr std::size_t kAtOnce = 16;
  if (rows.empty()) return broadcast_to(zeros({}, form.dtype).to(device), form.shape);
  const std::int64_t unvisited = form.shape[0] - std::ssize(rows);
  for (Tensor& row : rows) row = reshape(row.to(device), with_first_axis(row.shape(), 1));
  while (rows.size() > 1) {
    Tensors runs;
    for (std::size_t first = 0; first < rows.size(); first += kAtOnce)
      runs.push_back(concatenate(part(rows, first, std::min(kAtOnce, rows.size() - first)), 0));
    rows = std::move(runs);
  }
  return pad_axis(rows.front(), 0, {0, unvisited});
}

}  // namespace

Tensors step_through(const Scan& scan, Tensors operands, std::span<const Form> results,
                     DeviceId device, FunctionRef<Tensor(const Tensor&)> agreed,
                     FunctionRef<Tensors(Tensors)> step) {
  const Trip& trip = scan.trip;
  const std::int64_t count =
      trip.extent == Extent::counted ? agreed(operands.back()).item<std::int64_t>() : trip.length;
  const Tensors captured = part(operands, 0, scan.captured);
  const Tensors xs = part(operands, scan.captured + scan.carries, scan.sliced);
  Tensors carries = part(operands, scan.captured, scan.carries);
  operands.clear();

  std::vector<Tensors> rows(results.size() - scan.carries);
  for (std::int64_t done = 0; done < count; ++done) {
    if (trip.extent == Extent::guarded) {
      carries[0] = agreed(carries[0]);
      if (!carries[0].item<bool>()) break;
    }
    Tensors arguments = chain(captured, std::exchange(carries, {}));
    const std::int64_t row = trip.reversed ? count - 1 - done : done;
    for (const Tensor& x : xs)
      arguments.push_back(take(x.to(device), scalar(row), 0, OutOfRange::clamp));
    carries = step(std::move(arguments));
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i].push_back(carries[scan.carries + i]);
    carries.resize(scan.carries);
  }
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (trip.reversed) std::ranges::reverse(rows[i]);
    carries.push_back(stacked_rows(std::move(rows[i]), results[scan.carries + i], device));
  }
  return carries;
}

}  // namespace topos::detail
