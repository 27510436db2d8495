#pragma once

#include <cstddef>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "topos/api.hpp"
#include "topos/dtype.hpp"
#include "topos/placement.hpp"
#include "topos/representation.hpp"
#include "topos/shape.hpp"

namespace topos {

namespace detail {
struct TensorState;
struct Handles;
}  // namespace detail

/// An immutable dense array: data on a device, or a variable of an open trace. Copies share their
/// elements, and any thread may use one.
///
/// Reading elements waits for the device, and throws any fault that the computation met. Reading
/// the elements of a traced value is an InputError.
class TOPOS_API Tensor {
 public:
  /// Holds nothing. Any use but assignment is an InputError.
  Tensor() = default;

  DType dtype() const;
  const Shape& shape() const;
  int rank() const { return shape().rank(); }
  Representation representation() const;

  /// Where the tensor lies. An uncommitted tensor lies on the default device.
  Placement placement() const;
  /// True once `to` has placed the tensor, or one that it was computed from.
  bool committed() const;
  /// The same elements, committed to `placement`. Throws DeviceError if a device is absent.
  Tensor to(const Placement& placement) const;

  /// The elements in row-major order. `T` must be the tensor's own dtype.
  template <Element T>
  std::vector<T> to_vector() const {
    if constexpr (std::same_as<T, bool>) {
      std::vector<unsigned char> bytes(shape().elements());
      read("to_vector", DType::boolean, std::as_writable_bytes(std::span(bytes)));
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<T> values(shape().elements());
      read("to_vector", kDTypeOf<T>, std::as_writable_bytes(std::span(values)));
      return values;
    }
  }

  /// The only element. `T` must be the tensor's own dtype.
  template <Element T>
  T item() const {
    T value{};
    read("item", kDTypeOf<T>, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  /// The elements' bytes in row-major order, with every NaN made the canonical one.
  std::vector<std::byte> to_bytes() const;

 private:
  friend detail::Handles;

  void read(const char* operation, DType dtype, std::span<std::byte> into) const;

  std::shared_ptr<const detail::TensorState> state_;
};

/// A tensor that holds a copy of `bytes`, in row-major order. Any byte but 0 is a true `bool`.
TOPOS_API Tensor from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape);

/// A tensor that holds a copy of `values`, in row-major order.
template <Element T>
Tensor tensor(const std::vector<T>& values, const Shape& shape) {
  if constexpr (std::same_as<T, bool>) {
    const std::vector<unsigned char> bytes(values.begin(), values.end());
    return from_bytes(std::as_bytes(std::span(bytes)), DType::boolean, shape);
  } else {
    return from_bytes(std::as_bytes(std::span(values)), kDTypeOf<T>, shape);
  }
}

/// A tensor of rank 0 with the dtype of `T`.
template <Element T>
Tensor scalar(T value) {
  return from_bytes(std::as_bytes(std::span(&value, 1)), kDTypeOf<T>, {});
}

/// 32 hexadecimal digits that hash the tensors' dtypes, shapes and bits. All NaNs hash alike.
TOPOS_API std::string digest(const std::vector<Tensor>& tensors);

/// Prints the dtype, shape and elements, leaving out the middle of long axes, and then a newline.
TOPOS_API std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace topos
