#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "topos/device.hpp"

namespace topos {

/// How a value's elements lie in memory.
enum class Layout : std::uint8_t { scalar, contiguous };

/// What stands behind a value.
class Representation {
 public:
  enum class Kind : std::uint8_t { dense_tensor, sparse_tensor, lazy_expression };

  /// A variable of an open trace.
  Representation() = default;
  /// Data on a device.
  Representation(Kind kind, Layout layout, Placement placement)
      : kind_(kind), layout_(layout), placement_(placement) {}

  Kind kind() const { return kind_; }
  /// Stable text, such as "dense_tensor:contiguous:cpu" or "lazy_expression".
  std::string id() const;

 private:
  Kind kind_ = Kind::lazy_expression;
  Layout layout_ = Layout::contiguous;
  std::optional<Placement> placement_;
};

}  // namespace topos
