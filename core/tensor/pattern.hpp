#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <typeindex>
#include <vector>

#include "core/tensor/buffer.hpp"
#include "core/tensor/form.hpp"
#include "topos/api.hpp"
#include "topos/device.hpp"
#include "topos/dtype.hpp"

namespace topos::detail {

class Pattern;
using PatternRef = std::shared_ptr<const Pattern>;

/// Which entries of a matrix are stored, as compressed rows. It is immutable, and keeps what is
/// derived from it for as long as it lives.
///
/// One that was built on a device, or from blocks, makes its host arrays when they are first asked
/// for. The arrays that a constructor takes must be valid; `csr` checks what users give.
class TOPOS_API Pattern {
 public:
  /// The i64 offsets and the i32 columns, in a device's own memory.
  struct Resident {
    DeviceId device;
    BufferRef offsets, columns;
  };

  Pattern(std::int32_t width, std::vector<std::int64_t> offsets, std::vector<std::int32_t> columns);
  Pattern(std::int32_t width, Resident arrays);
  /// Each entry of `blocks`, whose rows have ascending and distinct columns, stands for a full
  /// block. The entries are numbered as any pattern's are, row after row. So the values of a row of
  /// blocks are one row-major matrix.
  Pattern(PatternRef blocks, BlockSides sides);

  std::int32_t height() const { return height_; }
  std::int32_t width() const { return width_; }
  std::int64_t entries() const { return entries_; }
  const std::vector<std::int64_t>& offsets() const { return on_host().offsets; }
  const std::vector<std::int32_t>& columns() const { return on_host().columns; }

  /// Set if it was built on a device.
  const std::optional<Resident>& resident() const { return resident_; }
  /// Both are set if it is made of blocks.
  const PatternRef& blocks() const { return blocks_; }
  const std::optional<BlockSides>& block() const { return block_; }

  bool operator==(const Pattern& other) const;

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

  struct HostArrays {
    std::vector<std::int64_t> offsets;
    std::vector<std::int32_t> columns;
  };

  const HostArrays& on_host() const {
    if (!is_on_host_.load(std::memory_order_acquire)) bring_to_host();
    return host_;
  }
  void bring_to_host() const;
  HostArrays fetched() const;
  HostArrays expanded() const;
  const void* find_or_make(std::type_index type, DeviceId device,
                           const std::function<std::shared_ptr<const void>()>& make) const;

  std::int32_t height_, width_;
  std::int64_t entries_;
  std::optional<Resident> resident_;
  PatternRef blocks_;
  std::optional<BlockSides> block_;
  mutable HostArrays host_;
  mutable std::atomic<bool> is_on_host_ = false;
  mutable std::recursive_mutex mutex_;
  mutable std::vector<Derived> derived_;
};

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
