#include "core/plan/sequence.hpp"

#include <vector>

#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {

template <class T>
std::optional<T> Sequencer::scalar_at(const std::byte* from) {
  T value{};
  return read(from, std::as_writable_bytes(std::span(&value, 1))) ? std::optional(value)
                                                                  : std::nullopt;
}

void Sequencer::run(const ControlStep& step, std::byte* workspace) {
  if (const auto* looping = std::get_if<Looping>(&step.flow)) return loop(*looping, workspace);
  branch(std::get<Branching>(step.flow));
}

void Sequencer::branch(const Branching& branching) {
  const std::vector<std::byte*> places = map_to_vector(
      branching.results, [&](const Portion& result) { return address(result.value); });
  if (const auto index = scalar_at<std::int64_t>(address(branching.index)))
    return run_body(*index, places);
  for (const auto& [value, bytes] : branching.results) {
    if (bytes > 0) clear(address(value), bytes);
  }
}

void Sequencer::loop(const Looping& loop, std::byte* workspace) {
  const std::int64_t rows =
      loop.count ? scalar_at<std::int64_t>(address(*loop.count)).value_or(0) : loop.trip.length;
  const std::size_t carries = loop.carries.size();
  std::vector<std::byte*> places(2 * carries + loop.inputs.size() + loop.outputs.size());
  const std::span present = std::span(places).first(carries);
  const std::span inputs = std::span(places).subspan(carries, loop.inputs.size());
  const std::span next = std::span(places).subspan(carries + inputs.size(), carries);
  const std::span outputs = std::span(places).last(loop.outputs.size());
  for (std::size_t i = 0; i < carries; ++i) present[i] = address(loop.carries[i].initial);

  const auto goes_on = [&] {
    return loop.trip.extent != Extent::guarded ||
           scalar_at<std::uint8_t>(present[0]).value_or(0) != 0;
  };
  std::int64_t done = 0;
  for (; done < rows && goes_on(); ++done) {
    const std::int64_t row = loop.trip.reversed ? rows - 1 - done : done;
    const auto row_of = [&](const Portion& stack) {
      return address(stack.value) + row * stack.bytes;
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = row_of(loop.inputs[i]);
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = row_of(loop.outputs[i]);
    // The last row's turn is at the results.
    for (std::size_t i = 0; i < carries; ++i) {
      const Looping::Carry& carry = loop.carries[i];
      next[i] = (rows - done) % 2 == 1 ? address(carry.result.value) : workspace + carry.spare;
    }
    run_body(0, places);
    std::ranges::copy(next, present.begin());
  }

  for (std::size_t i = 0; i < carries; ++i) {
    const auto& [value, bytes] = loop.carries[i].result;
    if (bytes > 0 && present[i] != address(value)) copy(address(value), present[i], bytes);
  }
  for (const auto& [value, bytes] : loop.outputs) {
    if (bytes > 0 && done < loop.trip.length)
      clear(address(value) + done * bytes, (loop.trip.length - done) * bytes);
  }
}

}  // namespace topos::detail
