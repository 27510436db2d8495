// The sampled product. Each entry reads a row of the right factor at random, so the entries are
// taken by stripes of columns whose rows stay in L2. Tasks are equal runs of entries, however
// uneven the rows are. Block CSR is taken block by block, since a block reuses both factors.

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>

#include "backends/cpu/block_loops.hpp"
#include "backends/cpu/cache.hpp"
#include "backends/cpu/kernel.hpp"
#include "backends/cpu/parallel.hpp"
#include "backends/cpu/product_loops.hpp"
#include "core/tensor/block_place.hpp"
#include "core/tensor/dispatch.hpp"
#include "core/tensor/locks.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::cpu {
namespace {

/// A pattern's entries, stripe after stripe, and within a stripe as they are stored.
std::vector<SampledEntry> by_stripes(const Pattern& pattern, std::int32_t width) {
  std::vector<std::int64_t> next(pattern.width() / width + 2);
  for (const std::int32_t column : pattern.columns()) ++next[column / width + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<SampledEntry> entries(pattern.entries());
  for (std::int32_t row = 0; row < pattern.height(); ++row) {
    for (auto entry = pattern.offsets()[row]; entry < pattern.offsets()[row + 1]; ++entry) {
      const std::int32_t column = pattern.columns()[entry];
      entries[next[column / width]++] = {row, column, entry};
    }
  }
  return entries;
}

/// What a pattern keeps: its entries for each width of stripe that has been asked for.
class Stripings {
 public:
  const std::vector<SampledEntry>& of(const Pattern& pattern, std::int32_t width) const {
    const Lock lock(mutex_);
    const auto known = known_.find(width);
    if (known != known_.end()) return known->second;
    return known_.emplace(width, by_stripes(pattern, width)).first->second;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::int32_t, std::vector<SampledEntry>> known_;
};

constexpr std::int64_t kTermsInATask = 1 << 16;

template <class T>
void sample_blocks(const BlockLoops<T>& loops, const Pattern& pattern, std::int64_t depth,
                   const T* left, const T* right, T* out) {
  const Pattern& blocks = *pattern.blocks();
  const BlockSides sides = *pattern.block();
  const std::vector<std::int64_t>& offsets = blocks.offsets();
  const std::int64_t terms = std::max<std::int64_t>(depth, kSampledChains);
  // A task's blocks share their left rows, and few of their results share a line with another's.
  constexpr std::int64_t kLeastBlocks = 16;
  const std::int64_t size =
      std::max(divide_up(kTermsInATask, terms * sides.entries()), kLeastBlocks);
  parallel_pieces(blocks.entries(), size, pattern.entries() * terms, [&](Piece some) {
    std::int64_t row = std::ranges::upper_bound(offsets, some.begin) - offsets.begin() - 1;
    for (std::int64_t block = some.begin; block < some.end(); ++block) {
      while (offsets[row + 1] <= block) ++row;
      const BlockPlace place = place_of_block(blocks, sides, row, block);
      loops.sampled({left + row * sides.rows * depth,
                     right + blocks.columns()[block] * depth * sides.columns, sides.rows,
                     sides.columns, depth, out + place.first, place.row_stride});
    }
  });
}

/// Each stripe reads the left factor again, which pays only if rows have several entries in it.
std::int32_t stripe_width(const Pattern& pattern, std::int64_t depth, std::size_t size) {
  constexpr std::int64_t kLeastInARow = 2;
  std::int64_t resident = std::max<std::int64_t>(resident_bytes() / size / depth, 1);
  const std::int64_t stripes = divide_up(pattern.width(), resident);
  const bool pays = pattern.entries() / pattern.height() >= kLeastInARow * stripes;
  return static_cast<std::int32_t>(divide_up(pattern.width(), pays ? stripes : 1));
}

template <class T>
void sample_stripes(const ProductLoops<T>& loops, const Pattern& pattern, std::int64_t depth,
                    const T* left, const T* right, T* out) {
  const auto& stripings = pattern.derived<Stripings>(
      DeviceId(DeviceKind::cpu), [] { return std::make_shared<const Stripings>(); });
  const std::int32_t width = stripe_width(pattern, depth, sizeof(T));
  const std::vector<SampledEntry>& entries = stripings.of(pattern, width);
  const std::int64_t terms = std::max<std::int64_t>(depth, kSampledChains);
  // Where there are stripes for every thread, each takes neighbouring ones. Then no two fetch the
  // same stripe, and few of their results share a cache line.
  const std::int64_t threads = host_threads();
  const std::int64_t size = divide_up(pattern.width(), width) >= threads
                                ? divide_up(pattern.entries(), threads)
                                : divide_up(kTermsInATask, terms);
  parallel_pieces(pattern.entries(), size, pattern.entries() * terms, [&](Piece some) {
    loops.sampled_entries({left, right, depth, &entries[some.begin], some.count, out});
  });
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const SampledStep& step, const Context& context) {
  const Form& form = context.plan.form(step.pattern);
  return dispatch_accumulator(context.plan.form(step.left).dtype, [&]<class T>(T) {
    const auto for_entries = std::get<ProductLoops<T>>(product_loops(context.target));
    const auto for_blocks = std::get<BlockLoops<T>>(block_loops(context.target));
    const auto run = [=, &step, &form](const Frame& frame, std::byte* result) {
      const Pattern& pattern = frame.pattern(step.pattern);
      const auto* left = reinterpret_cast<const T*>(frame.address(step.left));
      const auto* right = reinterpret_cast<const T*>(frame.address(step.right));
      auto* out = reinterpret_cast<T*>(result);
      frame.work.executed_edges += pattern.entries() * step.depth;
      std::fill(out + pattern.entries(), out + *form.capacity, T{});
      if (pattern.entries() == 0) return;
      if (form.block) return sample_blocks(for_blocks, pattern, step.depth, left, right, out);
      sample_stripes(for_entries, pattern, step.depth, left, right, out);
    };
    return kernel_of(form.block ? "runs of blocks" : "runs of entries, by stripes of columns", run);
  });
}

}  // namespace topos::detail::cpu
