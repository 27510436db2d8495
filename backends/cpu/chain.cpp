// The sparse chain. A thread carries a tile of records through all the layers, between two buffers
// that stay in its cache. At a few checkpoints, records that are all zero leave the tile. The rest
// wait there until enough have gathered to fill a tile again, so that no layer runs on dead lanes.

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "backends/common/chain_analysis.hpp"
#include "backends/cpu/cache.hpp"
#include "backends/cpu/chain_layer.hpp"
#include "backends/cpu/parallel.hpp"
#include "backends/cpu/transpose.hpp"

namespace topos::detail::cpu {
namespace {

/// No tile has more records than a mask has bits.
constexpr std::int64_t kMostRecords = 64;

/// Checkpoints stand this many layers after the first at which a record may be dropped. They thin
/// out, since records die early or not at all, and are few, since each needs a waiting room.
constexpr std::array<std::size_t, 12> kCheckpoints{0, 1, 2, 3, 4, 6, 8, 12, 16, 32, 128, 512};

std::int64_t widest(const ChainStep& step) {
  return std::max(step.layers[0].inputs,
                  std::ranges::max(step.layers, {}, &ChainLayer::outputs).outputs);
}

template <class T>
void copy_rows(std::int64_t rows, std::int64_t length, const T* from, std::int64_t from_stride,
               T* to, std::int64_t to_stride) {
  if (length == from_stride && length == to_stride) length *= std::exchange(rows, 1);
  for (std::int64_t i = 0; i < rows; ++i)
    std::copy_n(from + i * from_stride, length, to + i * to_stride);
}

template <class T>
class ChainKernel final : public Kernel {
 public:
  ChainKernel(const ChainStep& step, const Context& context)
      : step_(step),
        loops_(std::get<ChainLoops<T>>(chain_loops(context.target, step.records))),
        transpose_(transposer(context.target, sizeof(T))),
        dead_(analyse_dead_records(context.plan, context.constants, step)),
        widest_(widest(step)),
        layers_(step.layers.size()),
        checkpoint_at_(step.layers.size()) {
    // Narrower tiles, where that gives every thread one.
    const std::int64_t vectors = divide_up(divide_up(step.records, loops_.lanes), host_threads());
    stride_ = std::min(vectors, vectors_in_cache()) * loops_.lanes;

    const std::int64_t layers = std::ssize(layers_);
    parallel_for(layers, layers * widest_ * kMostRecords,
                 [&](std::int64_t i) { layers_[i].emplace(step, i, stride_, context); });
    for (const auto& layer : layers_) weights_ += layer->weights();
    for (const std::size_t after : kCheckpoints) {
      if (dead_.first_layer + after >= layers_.size()) break;
      checkpoint_at_[dead_.first_layer + after] = checkpoints_.size();
      checkpoints_.push_back(dead_.first_layer + after);
    }
  }

  void run(const Frame& frame, std::byte* result) const override {
    const std::int64_t tiles = divide_up(step_.records, stride_);
    parallel(tiles, (weights_ + widest_) * step_.records, [&](Tasks& tasks) {
      Worker worker(*this, frame, reinterpret_cast<T*>(result));
      while (const auto task = tasks.next()) worker.take(Piece(*task, stride_, step_.records));
      worker.finish();
    });
  }

  std::string remark() const override {
    std::int64_t shared = 0;
    for (const auto& layer : layers_) shared += layer->shared_weights();
    return fmt::format("tiles of {} records; {}% of the weights share loads; {}", stride_,
                       100 * shared / std::max<std::int64_t>(weights_, 1),
                       checkpoints_.empty()
                           ? "no record may be dropped"
                           : fmt::format("zero records drop from layer {}", checkpoints_[0] + 1));
  }

 private:
  /// Every term reads the tile at random, so it narrows, down to a cache line for each feature, if
  /// it then stays in L2. The narrowest is still the best when it takes all of L2.
  std::int64_t vectors_in_cache() const {
    const std::int64_t vector_bytes = loops_.lanes * std::int64_t{sizeof(T)};
    const std::int64_t fitting = resident_bytes() / widest_ / vector_bytes;
    const std::int64_t least = divide_up(kCacheLineBytes, vector_bytes);
    if (loops_.fetches_records || widest_ * kCacheLineBytes > 2 * resident_bytes())
      return loops_.most_vectors;
    return std::min<std::int64_t>(std::max(fitting, least), loops_.most_vectors);
  }

  /// Records that are alive at a checkpoint, fewer than a tile of them. A feature's row has room
  /// for two tiles.
  struct WaitingRoom {
    std::optional<HostBuffer> values;
    std::vector<std::int64_t> records;
  };

  class Worker {
   public:
    Worker(const ChainKernel& kernel, const Frame& frame, T* result)
        : kernel_(kernel),
          step_(kernel.step_),
          stride_(kernel.stride_),
          frame_(frame),
          result_(result),
          buffers_(room_for_gathers(2 * kernel.widest_ * stride_ * sizeof(T))),
          tile_(buffers_.data<T>()),
          spare_(tile_ + kernel.widest_ * stride_) {}

    void take(Piece records) {
      records_.resize(records.count);
      std::iota(records_.begin(), records_.end(), records.begin);
      const std::int64_t features = step_.layers[0].inputs;
      const auto* input = reinterpret_cast<const T*>(frame_.address(step_.input));
      if (step_.side == SparseSide::left || step_.records == 1) {
        load(input + records.begin, step_.records, features);
      } else {
        clear_if_partial(features);
        kernel_.transpose_(
            {records.count, features, input + records.begin * features, features, tile_, stride_});
      }
      if (passes(0)) carry(0);
    }

    /// Sends on those that still wait, earliest checkpoint first, so that they meet the others.
    void finish() {
      finishing_ = true;
      for (std::size_t i = 0; i < kernel_.checkpoints_.size(); ++i) {
        if (rooms_[i].records.empty()) continue;
        call_from(rooms_[i], kernel_.checkpoints_[i]);
        carry(kernel_.checkpoints_[i]);
      }
      frame_.work.executed_edges += edges_;
    }

   private:
    int vectors() const {
      return static_cast<int>(divide_up(std::ssize(records_), kernel_.loops_.lanes));
    }

    /// Spare lanes start as zeros, since a stray subnormal can slow a whole vector.
    void clear_if_partial(std::int64_t features) {
      if (std::ssize(records_) < stride_) std::fill_n(tile_, features * stride_, T{});
    }

    void load(const T* from, std::int64_t from_stride, std::int64_t features) {
      clear_if_partial(features);
      copy_rows(features, std::ssize(records_), from, from_stride, tile_, stride_);
    }

    /// Runs the layers from `layer` on, until the tile reaches the end or is left at a checkpoint.
    void carry(std::size_t layer) {
      do {
        kernel_.layers_[layer]->apply(frame_, tile_, spare_, vectors());
        edges_ += kernel_.layers_[layer]->weights() * std::ssize(records_);
        std::swap(tile_, spare_);
        if (++layer == kernel_.layers_.size()) return write_tile();
      } while (passes(layer));
    }

    /// Holds the checkpoint before `layer`, if there is one. False if no tile goes on.
    bool passes(std::size_t layer) {
      if (!kernel_.checkpoint_at_[layer]) return true;
      WaitingRoom& room = rooms_[*kernel_.checkpoint_at_[layer]];
      const std::int64_t features = step_.layers[layer].inputs;
      const std::uint64_t present = ~std::uint64_t{0} >> (kMostRecords - records_.size());
      const std::uint64_t alive =
          present & kernel_.loops_.alive(tile_, stride_, features, vectors());
      const bool none_to_meet = finishing_ && room.records.empty();
      if (alive == present && (std::ssize(records_) == stride_ || none_to_meet)) return true;

      if (alive != 0) {
        if (!room.values) room.values.emplace(features * 2 * stride_ * sizeof(T));
        kernel_.loops_.pack(tile_, stride_, features, alive,
                            room.values->template data<T>() + room.records.size(), 2 * stride_);
      }
      std::size_t dead = 0;
      for (std::size_t lane = 0; lane < records_.size(); ++lane) {
        if ((alive >> lane & 1) != 0) {
          room.records.push_back(records_[lane]);
        } else {
          records_[dead++] = records_[lane];
        }
      }
      write_dead(std::span(records_).first(dead));
      if (std::ssize(room.records) < stride_) return false;
      call_from(room, layer);
      return true;
    }

    /// Fills the tile with the last to arrive, so that the others need not move.
    void call_from(WaitingRoom& room, std::size_t layer) {
      const std::int64_t staying = std::max<std::int64_t>(std::ssize(room.records) - stride_, 0);
      records_.assign(room.records.begin() + staying, room.records.end());
      room.records.resize(staying);
      load(room.values->template data<T>() + staying, 2 * stride_, step_.layers[layer].inputs);
    }

    void write_dead(std::span<const std::int64_t> records) {
      const std::int64_t outputs = step_.layers.back().outputs;
      const T* values = kernel_.dead_.result->template data<T>();
      if (step_.side == SparseSide::right) {
        for (const std::int64_t record : records)
          std::copy_n(values, outputs, result_ + record * outputs);
        return;
      }
      for (std::int64_t i = 0; i < outputs; ++i) {
        for (const std::int64_t record : records) result_[i * step_.records + record] = values[i];
      }
    }

    void write_tile() {
      const std::int64_t outputs = step_.layers.back().outputs;
      const std::int64_t count = std::ssize(records_);
      const std::int64_t* records = records_.data();
      if (step_.side == SparseSide::right && step_.records > 1) {
        kernel_.transpose_({outputs, count, tile_, stride_, result_, outputs, records});
      } else if (std::ranges::is_sorted(records_) && records[count - 1] - records[0] == count - 1) {
        copy_rows(outputs, count, tile_, stride_, result_ + records[0], step_.records);
      } else {
        for (std::int64_t i = 0; i < outputs; ++i) {
          for (std::int64_t lane = 0; lane < count; ++lane)
            result_[i * step_.records + records[lane]] = tile_[i * stride_ + lane];
        }
      }
    }

    const ChainKernel& kernel_;
    const ChainStep& step_;
    std::int64_t stride_;
    const Frame& frame_;
    T* result_;
    HostBuffer buffers_;
    T* tile_;
    T* spare_;
    /// The record in each lane of the tile.
    std::vector<std::int64_t> records_;
    std::array<WaitingRoom, kCheckpoints.size()> rooms_;
    std::int64_t edges_ = 0;
    bool finishing_ = false;
  };

  const ChainStep& step_;
  ChainLoops<T> loops_;
  Transposer transpose_;
  DeadRecords dead_;
  std::int64_t widest_;
  /// The records in a full tile.
  std::int64_t stride_ = 0;
  std::int64_t weights_ = 0;
  std::vector<std::optional<PackedLayer<T>>> layers_;
  /// The layers that have a checkpoint before them, and each layer's place in that list.
  std::vector<std::size_t> checkpoints_;
  std::vector<std::optional<std::size_t>> checkpoint_at_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const ChainStep& step, const Context& context) {
  if (step.dtype == DType::f32) return std::make_unique<ChainKernel<float>>(step, context);
  return std::make_unique<ChainKernel<double>>(step, context);
}

}  // namespace topos::detail::cpu
