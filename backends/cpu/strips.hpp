#pragma once

// Runs an expression with no compiler: one SIMD loop for each node or cascade, over strips that fit
// L1.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cpu/cascade.hpp"
#include "backends/cpu/kernel.hpp"
#include "backends/cpu/lookahead.hpp"

namespace topos::detail::cpu {

/// The most elements that one pass over the nodes takes.
inline constexpr std::int64_t kStrip = 1024;

/// An expression with its loops found and its temporaries numbered.
class Strips {
 public:
  /// No evaluation will take more than `longest` elements, which sizes the temporaries.
  Strips(const Expression& expression, Target target, std::int64_t longest);

  /// The bytes of one element of the expression's value.
  std::size_t size() const { return nodes_.back().size; }
  std::int64_t cost() const { return std::ssize(nodes_); }
  bool is_result() const { return nodes_.back().kind == Kind::result; }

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

    /// The expression at up to kStrip indices, valid until the next call. A plain load is not
    /// copied.
    const void* read(std::int64_t begin, std::int64_t count);
    /// The same for any count. What must be computed or copied goes to `room`.
    const void* read(std::int64_t begin, std::int64_t count, void* room);

    /// What `count` indices from `begin` will read, if the expression is one load of runs.
    Lookahead lookahead(std::int64_t begin, std::int64_t count) const;

   private:
    const void* evaluate(std::int64_t begin, std::int64_t count, const std::byte* results,
                         void* out);
    void load(std::size_t node, std::int64_t begin, std::int64_t count, void* target);
    std::byte* slot(std::size_t node);

    const Strips& strips_;
    std::optional<HostBuffer> slots_;
    struct Place {
      const std::byte* source;
      const void* strip;
      /// See Link::repeats.
      bool repeats;
    };
    std::array<Place, kMostNodes> places_;
  };

 private:
  using Kind = Expression::Node::Kind;

  struct Node : Expression::Node {
    std::size_t size;
    Loop loop = nullptr;
    ViewReader reader = nullptr;
    std::size_t slot = 0;
    /// For a load whose values soon repeat, such as a scalar or a bias: after how many indices. It
    /// is then written out once, and each strip is a window on that. Otherwise 0.
    std::int64_t period = 0;
    /// For a cascade: what it does with each operand.
    std::vector<Link::Kind> links;
    /// Whether it is part of a later cascade, and whether cascades are its only readers.
    bool is_absorbed = false, feeds_cascades = false;
  };

  void form_cascades();
  void assign_slots();

  std::vector<Node> nodes_;
  Cascade cascade_;
  /// Strips end at multiples of this, if it is not 0, so that some loads are uniform in each.
  std::int64_t run_ = 0;
  /// One cascade that reads everything in place has no limit.
  std::int64_t longest_pass_ = kStrip;
  std::size_t slots_ = 0;
  std::int64_t length_;
  std::size_t slot_bytes_ = 0;
  /// The bytes of one of the step's own values, or 0 if the expression reads none.
  std::size_t result_size_ = 0;
};

}  // namespace topos::detail::cpu
