#pragma once

// Writes a random program by calling the public operations inside a trace, so every program is one
// that a user could have written. The order of two calls in one expression is unspecified, so each
// draw is a statement of its own.

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "core/ops/support.hpp"
#include "io/models/random.hpp"
#include "io/tracing/named_program.hpp"

namespace topos::io::conformance {

class Generator;

/// Records an operation or a few, and gives the result.
struct Move {
  Tensor (*play)(Generator& g);
  /// How often it is drawn.
  int weight;
};

using Moves = std::initializer_list<Move>;
extern const Moves kElementwiseMoves, kArrayMoves, kLayerMoves, kConstructMoves;

/// Which moves a body is made of.
enum class Repertory : std::uint8_t { everything, elementwise };

class Generator {
 public:
  explicit Generator(std::uint64_t seed)
      : random_(Purpose::programs, seed), scale_(seed % kLargeEvery == kLargeEvery - 1 ? 4 : 1) {}

  /// It has an example of each input. Call it once.
  NamedProgram program();

  /// How many times longer than usual the sides of an image or a matrix may be.
  std::int64_t scale() const { return scale_; }
  /// No operand that is drawn has more.
  std::int64_t most_elements() const { return scale_ * scale_ << 14; }

  // Choices

  /// From `low` to `high`, both included.
  std::int64_t integer(std::int64_t low, std::int64_t high);
  bool one_in(int count) { return random_.below(count) == 0; }
  template <class List>
  auto among(const List& items) {
    return std::begin(items)[integer(0, std::ssize(items) - 1)];
  }
  template <class T>
  T among(std::initializer_list<T> items) {
    return among(std::span(items));
  }

  /// From 1 to `most`: mostly small, else a prime or near the side of a tile.
  std::int64_t length(std::int64_t most);
  /// Now and then it has no elements.
  Shape shape(int rank, std::int64_t most);
  DType dtype(const detail::Accepts& accepts);
  int axis(const Tensor& x) { return static_cast<int>(integer(0, x.rank() - 1)); }
  /// `count` distinct axes, in any order.
  Axes axes(const Tensor& x, int count);

  // Values

  Tensor constant(const Shape& shape, DType dtype);
  /// Finite, and between -1 and 1 if it is floating.
  Tensor weights(const Shape& shape, DType dtype);
  /// An earlier value, most often a recent one, of an accepted dtype and `rank` axes or more.
  Tensor operand(const detail::Accepts& accepts = detail::kAnyDType, int rank = 0);
  /// An earlier value that is made to fit, a constant or a new input.
  Tensor operand(const Shape& shape, DType dtype);
  /// The same, with some of the axes left to be broadcast.
  Tensor beside(const Tensor& x);
  /// Integers that are mostly below `length`; with `strays`, not all.
  Tensor indices(const Shape& shape, std::int64_t length, bool strays);

  /// Lets later moves read a second result of this one.
  void remember(const Tensor& value) { pool_.push_back(value); }

  /// The value that a few moves make of `arguments`, and of what they capture, in this form.
  Tensor body(const std::vector<Tensor>& arguments, const detail::Form& result,
              Repertory repertory = Repertory::everything);

  /// Set while a body is written that forward mode will meet.
  bool is_forward = false;

 private:
  /// One seed in so many gives a large program, whose work fills several tiles and threads.
  static constexpr std::uint64_t kLargeEvery = 64;

  Tensor input(const Tensor& example);
  Tensor data(const Shape& shape, DType dtype, bool is_tame);
  void play(int moves);

  Random random_;
  std::int64_t scale_;
  detail::Trace trace_;
  std::vector<Tensor> examples_;
  /// The values that a move may read.
  std::vector<Tensor> pool_;
  Repertory repertory_ = Repertory::everything;
  int depth_ = 0;
};

/// The elements of `x`, truncated or repeated, in another form.
Tensor fitted(const Tensor& x, const Shape& shape, DType dtype);

}  // namespace topos::io::conformance
