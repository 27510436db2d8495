#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <typeindex>
#include <vector>

#include "core/tensor/buffer.hpp"
#include "topos/device.hpp"
#include "topos/dtype.hpp"

namespace topos::detail {

/// Which entries of a matrix are stored, as compressed rows on the host. It is immutable, and
/// keeps what is derived from it for as long as it lives.
class Pattern {
 public:
  /// The arrays must be valid; `csr` checks what users give.
  Pattern(std::int32_t width, std::vector<std::int64_t> offsets, std::vector<std::int32_t> columns);

  std::int32_t height() const { return static_cast<std::int32_t>(offsets_.size() - 1); }
  std::int32_t width() const { return width_; }
  std::int64_t entries() const { return offsets_.back(); }
  const std::vector<std::int64_t>& offsets() const { return offsets_; }
  const std::vector<std::int32_t>& columns() const { return columns_; }
  /// The number of entries in the longest row.
  std::int64_t longest_row() const { return longest_row_; }

  bool operator==(const Pattern& other) const {
    return this == &other ||
           (width_ == other.width_ && offsets_ == other.offsets_ && columns_ == other.columns_);
  }

  /// The `T` that `make` gave the first time that it was asked for on `device`. `make` returns a
  /// shared pointer, may ask for other derived values, and must not keep this pattern alive.
  template <class T, class Make>
  const T& derived(DeviceId device, Make make) const {
    return *static_cast<const T*>(find_or_make(typeid(T), device, make));
  }

 private:
  struct Derived {
    std::type_index type;
    DeviceId device;
    std::shared_ptr<const void> value;
  };

  const void* find_or_make(std::type_index type, DeviceId device,
                           const std::function<std::shared_ptr<const void>()>& make) const;

  std::int32_t width_;
  std::int64_t longest_row_ = 0;
  std::vector<std::int64_t> offsets_;
  std::vector<std::int32_t> columns_;
  mutable std::recursive_mutex mutex_;
  mutable std::vector<Derived> derived_;
};

using PatternRef = std::shared_ptr<const Pattern>;

struct Transposed {
  PatternRef pattern;
  /// Entry i of `pattern` is entry `order[i]` of the original.
  std::vector<std::int64_t> order;

  /// The original's values in the order of `pattern`.
  std::shared_ptr<HostBuffer> reorder(const void* values, DType dtype) const;
};

/// A stable transposition: each column's entries keep their stored order.
Transposed transposed(const Pattern& pattern);

}  // namespace topos::detail
