#pragma once

#include <optional>
#include <span>

#include "core/tensor/pattern.hpp"

namespace topos::detail {

/// Makes patterns in the memory of one device. Sizes reach its kernels at run time, so no new graph
/// compiles anything. It is safe across threads, and throws the faults of the indices it is given.
class PatternBuilder {
 public:
  /// Numbers on the device.
  struct Vector {
    BufferRef buffer;
    DType dtype;

    std::int64_t length() const {
      return static_cast<std::int64_t>(buffer->bytes() / size_of(dtype));
    }
  };

  /// The distinct positions among some coordinates, with each row's columns ascending.
  struct Merged {
    PatternRef pattern;
    /// If values were given, the sum of each entry's, as `scatter_add` gives it. Otherwise the i64
    /// entry of each coordinate.
    BufferRef result;
  };

  virtual ~PatternBuilder() = default;

  /// Null unless the offsets, of which there are at least one, rise from 0 to the number of columns
  /// and every column is in range.
  virtual PatternRef compressed(const Vector& offsets, const Vector& columns,
                                std::int32_t width) = 0;

  /// The vectors have one length. Empty unless every coordinate lies within `shape`.
  virtual std::optional<Merged> merged(const Vector& rows, const Vector& columns,
                                       const std::optional<Vector>& values, const Shape& shape) = 0;

  /// The patterns along the diagonal of one of `shape`, from its first corner.
  virtual PatternRef diagonal(std::span<const PatternRef> patterns, const Shape& shape) = 0;

  /// The bytes of the buffers, one after another.
  virtual BufferRef joined(std::span<const BufferRef> buffers) = 0;
};

}  // namespace topos::detail
