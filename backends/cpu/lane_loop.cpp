// A whole scan as one kernel, in which each column has one SIMD lane. A thread takes a tile of
// columns through every row, with the carries and temporaries in L1. Rows whose columns lie side by
// side are read and written where they lie.

#include <algorithm>
#include <cstring>

#include "backends/cpu/cache.hpp"
#include "backends/cpu/kernel.hpp"
#include "backends/cpu/lane_code.hpp"
#include "backends/cpu/parallel.hpp"
#include "core/tensor/dispatch.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail::cpu {
namespace {

/// The accumulator machine is given a multiple of this many columns, which is whole vectors on
/// every target and so takes the fewest blocks.
constexpr std::int64_t kColumnGroup = 16;

/// Copies `columns` between a tile's place and the positions that `access` gives them in a buffer.
/// The first column writes what is the same in all.
template <bool kWrites>
void copy_columns(std::byte* buffer, const Access& access, Piece columns, std::byte* place,
                  std::size_t size) {
  if (kWrites && access.is_uniform()) {
    if (columns.begin == 0) std::memcpy(buffer + access.offset * size, place, size);
    return;
  }
  dispatch_width(size, [&]<class Word>(Word) {
    access.for_each_run(columns.begin, columns.count,
                        [&](std::int64_t done, std::int64_t first, Access::Axis run) {
                          Word* far = reinterpret_cast<Word*>(buffer) + first;
                          Word* near = reinterpret_cast<Word*>(place) + done;
                          for (std::int64_t i = 0; i < run.length; ++i) {
                            if constexpr (kWrites) {
                              far[i * run.stride] = near[i];
                            } else {
                              near[i] = far[i * run.stride];
                            }
                          }
                        });
  });
}

class LaneLoopKernel final : public Kernel {
 public:
  LaneLoopKernel(const LaneLoopStep& step, Target target)
      : step_(step), code_(compile_lane_loop(step, target)) {
    // A place is 16 of the widest vectors, or 8 if the busy ones would then overflow L1.
    constexpr std::size_t kPlaceBytes = 1024;
    constexpr std::size_t kL1Bytes = 32 << 10;
    std::size_t floating = sizeof(float);
    for (const Expression::Node& node : step.work.nodes) {
      widest_ = std::max(widest_, size_of(node.dtype));
      if (node.dtype == DType::f64) floating = sizeof(double);
    }
    tile_ = static_cast<std::int64_t>(kPlaceBytes / floating);
    if (code_.busy_places * kPlaceBytes > kL1Bytes) tile_ /= 2;
    tile_ = std::min(tile_, in_groups(step.columns));
  }

  void run(const Frame& frame, std::byte* /*no result*/) const override {
    std::int64_t rows = step_.trip.length;
    if (step_.count) {
      rows = *reinterpret_cast<const std::int64_t*>(frame.address(*step_.count));
    }
    const std::int64_t tile = std::min(tile_, in_groups(divide_up(step_.columns, host_threads())));
    const double cost = 1.0 * rows * step_.columns * std::ssize(step_.work.nodes);
    parallel(divide_up(step_.columns, tile), static_cast<std::int64_t>(std::min(cost, 1e18)),
             [&](Tasks& tasks) {
               Tile worker(*this, frame);
               while (const auto task = tasks.next())
                 worker.run({*task, tile, step_.columns}, rows);
             });
    for (const auto& [row, pitch] : step_.outputs) {
      if (row.access.offset != 0) continue;
      const std::size_t bytes = pitch * node_size(row.node);
      std::memset(frame.target(row.value) + rows * bytes, 0, (step_.trip.length - rows) * bytes);
    }
  }

  std::string remark() const override {
    return fmt::format("tiles of {} columns, {} pass{} a step", tile_, code_.step.size(),
                       code_.step.size() == 1 ? "" : "es");
  }

 private:
  using Place = accumulator::Place;

  static std::int64_t in_groups(std::int64_t columns) {
    return divide_up(columns, kColumnGroup) * kColumnGroup;
  }

  std::size_t node_size(std::size_t node) const { return size_of(step_.work.nodes[node].dtype); }

  /// One thread's places.
  class Tile {
   public:
    Tile(const LaneLoopKernel& kernel, const Frame& frame)
        : kernel_(kernel),
          step_(kernel.step_),
          code_(kernel.code_),
          frame_(frame),
          // One more line each, so that the first lines of the places fall in different sets.
          place_bytes_(divide_up(kernel.tile_ * kernel.widest_, kCacheLineBytes) * kCacheLineBytes +
                       kCacheLineBytes),
          memory_(code_.places * place_bytes_),
          places_(code_.places) {
      // The machine computes whole groups, so the columns past the last must hold numbers.
      std::memset(memory_.data(), 0, memory_.bytes());
    }

    void run(Piece columns, std::int64_t rows) {
      start(columns);
      if (rows > 0) open_rows(columns, step_.trip.reversed ? rows - 1 : 0);
      for (std::int64_t done = 0; done < rows; ++done) {
        if (done > 0) advance();
        for (const Staged& row : staged_inputs_)
          copy_columns<false>(row.far.data, *row.access, columns, row.place, row.size);
        run(code_.step, columns.count);
        for (const Staged& row : staged_outputs_)
          copy_columns<true>(row.far.data, *row.access, columns, row.place, row.size);
      }
      for (const auto& [node, next] : step_.carries) {
        copy_columns<true>(frame_.target(next.value), next.access, columns,
                           places_[code_.of_node[node]].data, kernel_.node_size(node));
      }
    }

   private:
    /// A row that is copied to or from its place at each step.
    struct Staged {
      Place far;
      const Access* access;
      std::byte* place;
      std::size_t size;
    };

    void start(Piece columns) {
      for (std::size_t i = 0; i < places_.size(); ++i)
        places_[i] = {memory_.data() + i * place_bytes_, 0};
      for (std::size_t i = 0; i < step_.work.nodes.size(); ++i) {
        const Expression::Node& node = step_.work.nodes[i];
        std::byte* place = places_[code_.of_node[i]].data;
        if (node.kind == Expression::Node::Kind::index) {
          node.access.positions(columns.begin, {reinterpret_cast<std::int64_t*>(place),
                                                static_cast<std::size_t>(columns.count)});
        } else if (node.reads_value()) {
          copy_columns<false>(frame_.target(node.value), node.access, columns, place,
                              kernel_.node_size(i));
        }
      }
      run(code_.start, columns.count);
    }

    void open_rows(Piece columns, std::int64_t first_row) {
      moving_.clear();
      staged_inputs_.clear();
      staged_outputs_.clear();
      const auto open = [&](std::size_t node, ValueId value, const Access& access,
                            std::int64_t pitch, Place& place, std::vector<Staged>& staged) {
        const auto size = static_cast<std::int64_t>(kernel_.node_size(node));
        const Place far{frame_.target(value) + first_row * pitch * size,
                        (step_.trip.reversed ? -pitch : pitch) * size};
        if (columns.count % kColumnGroup == 0 && access.axes.size() == 1 &&
            access.axes[0].stride == 1) {
          place = {far.data + (access.offset + columns.begin) * size, far.pace};
          moving_.push_back(&place);
        } else {
          staged.push_back({far, &access, place.data, static_cast<std::size_t>(size)});
        }
      };
      for (const auto& [node, pitch] : step_.inputs) {
        const Expression::Node& load = step_.work.nodes[node];
        open(node, load.value, load.access, pitch, places_[code_.of_node[node]], staged_inputs_);
      }
      for (std::size_t i = 0; i < step_.outputs.size(); ++i) {
        const auto& [row, pitch] = step_.outputs[i];
        open(row.node, row.value, row.access, pitch, places_[code_.of_output[i]], staged_outputs_);
      }
    }

    void advance() {
      for (Place* place : moving_) place->data += place->pace;
      for (Staged& row : staged_inputs_) row.far.data += row.far.pace;
      for (Staged& row : staged_outputs_) row.far.data += row.far.pace;
    }

    void run(const std::vector<accumulator::Pass>& passes, std::int64_t columns) {
      for (const accumulator::Pass& pass : passes)
        pass.run(places_.data(), pass.interpreter != nullptr ? in_groups(columns) : columns);
    }

    const LaneLoopKernel& kernel_;
    const LaneLoopStep& step_;
    const LaneCode& code_;
    const Frame& frame_;
    std::size_t place_bytes_;
    HostBuffer memory_;
    std::vector<Place> places_;
    std::vector<Place*> moving_;
    std::vector<Staged> staged_inputs_, staged_outputs_;
  };

  const LaneLoopStep& step_;
  LaneCode code_;
  std::size_t widest_ = 1;
  std::int64_t tile_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const LaneLoopStep& step, const Context& context) {
  return std::make_unique<LaneLoopKernel>(step, context.target);
}

}  // namespace topos::detail::cpu
