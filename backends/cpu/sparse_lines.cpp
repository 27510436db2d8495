#include "backends/cpu/sparse_lines.hpp"

#include <vector>

#include "core/tensor/block_place.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::cpu {
namespace {

const Transposed& by_columns(const Pattern& pattern) {
  return pattern.derived<Transposed>(DeviceId(DeviceKind::cpu), [&] {
    return std::make_shared<const Transposed>(transposed(pattern));
  });
}

/// A product by columns copies the values into their order, once for all its panels.
template <class T>
class PlainLines final : public SparseLines<T> {
 public:
  PlainLines(const Pattern& pattern, const T* values, SparseSide side, const ProductLoops<T>& loops)
      : lines_(side == SparseSide::left ? pattern : *by_columns(pattern).pattern),
        values_(side == SparseSide::left ? values : reordered(values, by_columns(pattern).order)),
        loops_(loops) {}

  std::int64_t bundle() const override { return 1; }
  std::int64_t terms_before(std::int64_t output) const override { return lines_.offsets()[output]; }

  void sum(Piece outputs, const Panel<T>& panel) const override {
    const SparseRows<T> rows{.offsets = lines_.offsets().data() + outputs.begin,
                             .rows = outputs.count,
                             .columns = lines_.columns().data(),
                             .values = values_,
                             .dense = panel.dense,
                             .dense_stride = panel.dense_stride,
                             .out = panel.out,
                             .out_stride = panel.out_stride};
    if (panel.vectors == 0) return loops_.sparse_rows_of_one(rows);
    loops_.sparse_rows(rows, panel.vectors);
  }

 private:
  const T* reordered(const T* values, const std::vector<std::int64_t>& order) {
    constexpr std::int64_t kValuesInATask = 8192;
    constexpr std::int64_t kCostOfAValue = 4;
    const std::int64_t count = std::ssize(order);
    T* copy = copy_.emplace(count * sizeof(T)).template data<T>();
    parallel_pieces(count, kValuesInATask, count * kCostOfAValue, [&](Piece some) {
      for (std::int64_t i = some.begin; i < some.end(); ++i) copy[i] = values[order[i]];
    });
    return copy;
  }

  std::optional<HostBuffer> copy_;
  const Pattern& lines_;
  const T* values_;
  const ProductLoops<T>& loops_;
};

/// The values are read in place, by rows and by columns.
template <class T>
class BlockLines final : public SparseLines<T> {
 public:
  BlockLines(const Pattern& pattern, const T* values, SparseSide side, const BlockLoops<T>& loops)
      : blocks_(*pattern.blocks()),
        sides_(*pattern.block()),
        transposed_(side == SparseSide::left ? nullptr : &by_columns(blocks_)),
        lines_(transposed_ != nullptr ? *transposed_->pattern : blocks_),
        values_(values),
        loops_(loops) {}

  std::int64_t bundle() const override {
    return transposed_ != nullptr ? sides_.columns : sides_.rows;
  }

  std::int64_t terms_before(std::int64_t output) const override {
    return lines_.offsets()[output / bundle()] * sides_.entries();
  }

  void sum(Piece outputs, const Panel<T>& panel) const override {
    std::vector<BlockRun> runs;
    for (std::int64_t output = outputs.begin; output < outputs.end();) {
      const std::int64_t skipped = output % bundle();
      const std::int64_t terms = list_runs(output / bundle(), panel.dense_stride, runs);
      const std::int64_t weight_stride = transposed_ != nullptr ? 1 : terms;
      const BlockLine<T> line{.runs = runs,
                              .outputs = std::min(bundle() - skipped, outputs.end() - output),
                              .weights = values_ + skipped * weight_stride,
                              .weight_stride = weight_stride,
                              .dense = panel.dense,
                              .dense_stride = panel.dense_stride,
                              .out = panel.out + (output - outputs.begin) * panel.out_stride,
                              .out_stride = panel.out_stride};
      panel.vectors == 0 ? loops_.line_of_one(line) : loops_.line(line, panel.vectors);
      output += line.outputs;
    }
  }

 private:
  /// Replaces `runs` with those of one line, and gives its number of terms.
  std::int64_t list_runs(std::int64_t line, std::int64_t dense_stride,
                         std::vector<BlockRun>& runs) const {
    const std::int64_t depth = sides_.entries() / bundle();
    const std::int64_t* bounds = &lines_.offsets()[line];
    std::int64_t terms = 0;
    runs.clear();
    for (std::int64_t place = bounds[0]; place < bounds[1]; ++place) {
      const std::int64_t input = lines_.columns()[place];
      const BlockPlace block =
          transposed_ != nullptr ? place_of_block(blocks_, sides_, input, transposed_->order[place])
                                 : place_of_block(blocks_, sides_, line, place);
      const std::int64_t step = transposed_ != nullptr ? block.row_stride : 1;
      for (std::int64_t k = 0; k < depth;) {
        const std::int64_t count =
            std::min({depth - k, kLongestRun, kDotChunk - terms % kDotChunk});
        runs.push_back({block.first + k * step, step, (input * depth + k) * dense_stride, count});
        k += count;
        terms += count;
      }
      // A column's weights lie far apart, and are all asked for at once.
      for (std::int64_t k = 0; transposed_ != nullptr && k < depth; ++k)
        __builtin_prefetch(values_ + block.first + k * step, 0, 2);
    }
    return terms;
  }

  const Pattern& blocks_;
  BlockSides sides_;
  /// Null if the lines are rows.
  const Transposed* transposed_;
  const Pattern& lines_;
  const T* values_;
  const BlockLoops<T>& loops_;
};

}  // namespace

template <class T>
std::unique_ptr<SparseLines<T>> SparseLines<T>::of(const Pattern& pattern, const T* values,
                                                   SparseSide side, const ProductLoops<T>& loops,
                                                   const BlockLoops<T>& blocks) {
  if (pattern.block()) return std::make_unique<BlockLines<T>>(pattern, values, side, blocks);
  return std::make_unique<PlainLines<T>>(pattern, values, side, loops);
}

template class SparseLines<float>;
template class SparseLines<double>;
template class SparseLines<std::uint32_t>;
template class SparseLines<std::uint64_t>;

}  // namespace topos::detail::cpu
