#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "topos/api.hpp"

namespace topos {

/// A list of axes. A negative axis counts from the last.
using Axes = std::vector<int>;

/// The lengths of a tensor's axes, outermost first. A scalar has none.
class TOPOS_API Shape {
 public:
  Shape() = default;
  /// Throws InputError for a negative length, or for more than 2^59 elements.
  Shape(std::vector<std::int64_t> lengths);
  Shape(std::initializer_list<std::int64_t> lengths) : Shape(std::vector(lengths)) {}

  int rank() const { return static_cast<int>(lengths_.size()); }
  std::int64_t elements() const { return elements_; }
  /// The length of `axis`, which may be negative. Throws InputError if there is no such axis.
  std::int64_t operator[](int axis) const;
  const std::vector<std::int64_t>& lengths() const { return lengths_; }
  auto begin() const { return lengths_.begin(); }
  auto end() const { return lengths_.end(); }

  bool operator==(const Shape&) const = default;

 private:
  std::vector<std::int64_t> lengths_;
  std::int64_t elements_ = 1;
};

/// How many positions are added at the two ends of an axis.
struct Padding {
  std::int64_t before = 0;
  std::int64_t after = 0;

  bool operator==(const Padding&) const = default;
};

/// How windows move along one axis.
struct Slide {
  /// From one window to the next.
  std::int64_t stride = 1;
  /// From one element of a window to the next.
  std::int64_t dilation = 1;

  bool operator==(const Slide&) const = default;
};

/// For example "[64, 784]".
TOPOS_API std::string to_string(const Shape& shape);

}  // namespace topos
