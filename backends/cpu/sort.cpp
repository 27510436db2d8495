// A thread sorts whole rows of keys, each with its position: by comparisons when a row is short,
// and else a byte at a time from the lowest.

#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"

namespace topos::detail::cpu {
namespace {

template <class Key>
struct SortItem {
  Key key;
  std::int64_t position;

  auto operator<=>(const SortItem&) const = default;
};

constexpr std::size_t kDigits = 256;

/// Gives whichever of the two holds the sorted row.
template <class Item>
const Item* radix_sort(Item* items, Item* spare, std::int64_t length) {
  for (std::size_t byte = 0; byte < sizeof(Item::key); ++byte) {
    const auto digit = [&](const Item& item) { return (item.key >> (8 * byte)) % kDigits; };
    std::array<std::int64_t, kDigits> places{};
    for (const Item& item : std::span(items, length)) ++places[digit(item)];
    if (places[digit(items[0])] == length) continue;
    std::exclusive_scan(places.begin(), places.end(), places.begin(), std::int64_t{0});
    for (const Item& item : std::span(items, length)) spare[places[digit(item)]++] = item;
    std::swap(items, spare);
  }
  return items;
}

template <class Key>
std::unique_ptr<Kernel> sorting(const SortStep& step, Target target) {
  using Item = SortItem<Key>;
  const bool is_short = step.length * 8 < static_cast<std::int64_t>(kDigits * sizeof(Key));
  Strips strips(step.keys, target, step.length);
  auto run = [&step, is_short, load = std::move(strips)](const Frame& frame, std::byte* result) {
    constexpr std::int64_t kCostOfAKey = 50;
    const std::int64_t length = step.length;
    const std::int64_t together = divide_up(kStrip, length);
    parallel(divide_up(step.rows, together), step.rows * length * kCostOfAKey, [&](Tasks& tasks) {
      Strips::Evaluator keys(load, frame);
      HostBuffer loaded(length * sizeof(Key));
      HostBuffer room(2 * length * sizeof(Item));
      Item* const items = room.data<Item>();
      while (const auto task = tasks.next()) {
        const Piece rows(*task, together, step.rows);
        for (std::int64_t first = rows.begin * length; first < rows.end() * length;
             first += length) {
          keys.write(first, length, loaded.data());
          for (std::int64_t i = 0; i < length; ++i) items[i] = {loaded.data<Key>()[i], i};
          if (is_short) std::sort(items, items + length);
          const Item* sorted = is_short ? items : radix_sort(items, items + length, length);
          std::transform(sorted, sorted + length, reinterpret_cast<std::int64_t*>(result) + first,
                         [](const Item& item) { return item.position; });
        }
      }
    });
  };
  return kernel_of(is_short ? "comparison sort" : "radix sort", std::move(run));
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const SortStep& step, const Context& context) {
  if (step.keys.dtype() == DType::u32) return sorting<std::uint32_t>(step, context.target);
  return sorting<std::uint64_t>(step, context.target);
}

}  // namespace topos::detail::cpu
