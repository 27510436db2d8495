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
class SortKernel final : public Kernel {
 public:
  SortKernel(const SortStep& step, Target target)
      : step_(step), keys_(step.keys, target, step.length) {}

  void run(const Frame& frame, std::byte* result) const override {
    constexpr std::int64_t kCostOfAKey = 50;
    const std::int64_t length = step_.length;
    const std::int64_t together = divide_up(kStrip, length);
    parallel(divide_up(step_.rows, together), step_.rows * length * kCostOfAKey, [&](Tasks& tasks) {
      Strips::Evaluator keys(keys_, frame);
      HostBuffer loaded(length * sizeof(Key));
      HostBuffer items(2 * length * sizeof(Item));
      while (const auto task = tasks.next()) {
        const Piece rows(*task, together, step_.rows);
        for (std::int64_t first = rows.begin * length; first < rows.end() * length;
             first += length) {
          keys.write(first, length, loaded.data());
          for (std::int64_t i = 0; i < length; ++i)
            items.data<Item>()[i] = {loaded.data<Key>()[i], i};
          const Item* sorted = sort(items.data<Item>(), items.data<Item>() + length);
          std::transform(sorted, sorted + length, reinterpret_cast<std::int64_t*>(result) + first,
                         [](const Item& item) { return item.position; });
        }
      }
    });
  }

  std::string remark() const override { return is_short() ? "comparison sort" : "radix sort"; }

 private:
  struct Item {
    Key key;
    std::int64_t position;

    auto operator<=>(const Item&) const = default;
  };

  static constexpr std::size_t kDigits = 256;

  bool is_short() const {
    return step_.length * 8 < static_cast<std::int64_t>(kDigits * sizeof(Key));
  }

  /// Gives whichever of the two holds the sorted row.
  const Item* sort(Item* items, Item* spare) const {
    const std::int64_t length = step_.length;
    if (is_short()) {
      std::sort(items, items + length);
      return items;
    }
    for (std::size_t byte = 0; byte < sizeof(Key); ++byte) {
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

  const SortStep& step_;
  Strips keys_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const SortStep& step, const Context& context) {
  if (step.keys.dtype() == DType::u32)
    return std::make_unique<SortKernel<std::uint32_t>>(step, context.target);
  return std::make_unique<SortKernel<std::uint64_t>>(step, context.target);
}

}  // namespace topos::detail::cpu
