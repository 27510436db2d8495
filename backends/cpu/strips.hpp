#pragma once

// Runs an expression with no run-time code generation, as passes of SIMD loops over strips that fit
// L1. A pass is one node, or consecutive arithmetic on the accumulator machine.

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cpu/accumulator_code.hpp"
#include "backends/cpu/kernel.hpp"
#include "backends/cpu/lookahead.hpp"

namespace topos::detail::cpu {

/// The most elements that go through the passes at once.
inline constexpr std::int64_t kStrip = 1024;

/// An expression with its loops found and its temporaries numbered.
class Strips {
 public:
  /// No evaluation will take more than `longest` elements, which sizes the temporaries.
  Strips(const Expression& expression, Target target, std::int64_t longest);

  /// The bytes of one element of the expression's value.
  std::size_t size() const { return size_; }
  std::int64_t cost() const { return std::ssize(nodes_); }
  bool is_result() const { return nodes_.back().kind == Kind::result; }
  /// Where the expression is one pass of the machine over a value in place, and its other operands
  /// stay the same for long runs of indices, as those of a batch norm do for a plane: the length of
  /// a run.
  std::optional<std::int64_t> uniform_run() const;

  /// Evaluator::write for the indices from 0 up to `elements`, on all threads.
  void write_all(const Frame& frame, std::int64_t elements, std::byte* out,
                 const std::byte* results = nullptr) const;

  /// One thread's temporaries.
  class Evaluator {
   public:
    Evaluator(const Strips& strips, const Frame& frame);

    /// Writes the expression at `count` indices from `begin` to `out`. `results` holds the step's
    /// own values at those indices, and may be `out` if both have one dtype.
    void write(std::int64_t begin, std::int64_t count, void* out, const void* results = nullptr);

    /// The expression at `count` indices. A plain load is not copied, and anything else goes to
    /// `room`. Without one, `count` is at most kStrip, and the values last until the next call.
    const void* read(std::int64_t begin, std::int64_t count, void* room = nullptr);

    /// For an expression that has a uniform run: its instructions and their places, from `begin`
    /// to the end of that run. The first instruction loads the value in place.
    struct Run {
      std::span<const accumulator::Instruction> instructions;
      const accumulator::Place* places;
    };
    Run run_at(std::int64_t begin);
    /// Applies the last such run to `values` instead, in place.
    void apply_run(std::byte* values, std::int64_t count);

    /// What `count` indices from `begin` will read, if the expression is one load of runs.
    /// They may lie past its end.
    Lookahead lookahead(std::int64_t begin, std::int64_t count) const;
    /// Asks for the first stretch of that at once.
    void prefetch(std::int64_t begin, std::int64_t count) const {
      Lookahead wanted = lookahead(begin, count);
      wanted.fetch(wanted.end - wanted.next);
    }

   private:
    const void* evaluate(std::int64_t begin, std::int64_t count, const std::byte* results,
                         void* out);
    void load(const accumulator::Pass& pass, std::int64_t begin, std::int64_t count, void* target);
    void accumulate(const accumulator::Pass& pass, std::int64_t count);
    std::byte* slot(std::size_t node);

    const Strips& strips_;
    std::optional<HostBuffer> slots_;
    /// For each node: the value that it reads, its present strip, and whether one element serves
    /// for that.
    std::array<const std::byte*, kMostNodes> sources_;
    std::array<accumulator::Place, kMostNodes> places_;
    std::bitset<kMostNodes> is_element_;
  };

 private:
  using Kind = Expression::Node::Kind;

  /// How a node that is a load is read.
  struct Reading {
    ViewReader reader = nullptr;
    /// For values that soon repeat, such as a scalar or a bias: after how many indices. The load is
    /// then written out once, and each strip is a window on that. Otherwise 0.
    std::int64_t period = 0;
    /// Whether only the machine reads it, so that one element may serve for a strip.
    bool feeds_machine = false;
  };

  /// Whether a load is uniform in each run.
  bool has_runs(std::size_t load) const {
    return readings_[load].period == 0 && nodes_[load].access.axes.back() == Access::Axis{run_, 0};
  }
  void compile(Target target, std::int64_t longest);
  /// Whether the expression is one pass of the machine that stores only its value, after loads.
  bool is_one_cascade() const;

  std::vector<accumulator::Value> nodes_;
  std::vector<Reading> readings_;
  std::vector<accumulator::Pass> passes_;
  /// Strips end at multiples of this, if it is not 0, so that some loads are uniform in each.
  std::int64_t run_ = 0;
  /// One cascade that reads everything in place has no limit.
  std::int64_t longest_strip_ = kStrip;
  std::uint32_t slots_ = 0;
  std::int64_t length_;
  std::size_t size_, slot_bytes_ = 0;
  /// The bytes of one of the step's own values, or 0 if the expression reads none.
  std::size_t result_size_ = 0;
};

}  // namespace topos::detail::cpu
