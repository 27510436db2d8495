#pragma once

// Sharing memory and streams with the rest of a program, with no copy.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "topos/api.hpp"
#include "topos/tensor.hpp"

/// Defined in <dlpack/dlpack.h>.
struct DLManagedTensor;

namespace topos {

/// While it lives, this thread's work on a GPU goes into the caller's stream, in order with the
/// caller's own. Scopes nest. The stream must outlive the scope, and must not be capturing a graph.
class TOPOS_API StreamScope {
 public:
  /// `stream` is a cudaStream_t or a hipStream_t of `device`. Null is the default stream. As in
  /// DLPack, -1 is no stream: work stays in the thread's own, and the caller must wait for the
  /// device before it reads what it is lent.
  StreamScope(DeviceId device, void* stream);
  /// Waits only to call a `release` or a DLPack deleter whose memory is still being read.
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
};

struct BorrowOptions {
  /// The device whose memory it is, and which the tensor is committed to. Without one it is host
  /// memory, and the tensor is uncommitted.
  std::optional<DeviceId> device;
  /// The distance along each axis, in elements and of any sign. Without them it is row-major.
  std::vector<std::int64_t> strides;
  /// Called once, on any thread, when no work will read the memory any more. It must not throw.
  std::function<void()> release;
};

/// A tensor over the caller's memory, whose first element is at `data`. The library never writes to
/// that memory. The caller must neither change nor free it while the tensor, a view of it or a
/// function that has captured it exists. A `bool` must be 0 or 1.
///
/// On a GPU, the work that writes the memory must be finished, or be in the stream of the open
/// StreamScope. If the last of those tensors goes within that same scope, the stream's later work
/// may reuse the memory and nothing waits; `release` is called once the readers have finished, by
/// the end of the scope. Anywhere else, it waits for the work that reads it.
///
/// If this throws, `release` is not called.
TOPOS_API Tensor borrow(const void* data, DType dtype, const Shape& shape,
                        BorrowOptions options = {});

/// The same, with the dtype of `T`.
template <Element T>
Tensor borrow(const T* data, const Shape& shape, BorrowOptions options = {}) {
  return borrow(data, kDTypeOf<T>, shape, std::move(options));
}

/// The address of the elements, in row-major order, on the tensor's device. The caller may read
/// them while it holds the pointer. Only a tensor in another layout is copied. It throws any fault
/// that the computation met.
///
/// Within a StreamScope the elements are ready for the stream's later work, and nothing waits
/// unless the computation could fault. Anywhere else it waits for them. Letting go of a GPU's
/// pointer outside the scope that it was taken in waits for the whole device.
TOPOS_API std::shared_ptr<const void> lend(const Tensor& x);

/// `borrow` for a DLPack tensor on the host or a GPU, with its strides. Unless this throws, the
/// library takes it over, and calls its deleter.
TOPOS_API Tensor from_dlpack(DLManagedTensor* tensor);

/// `lend` as a DLPack tensor, which keeps a view's strides. The consumer must call its deleter, and
/// must not write to the elements.
TOPOS_API DLManagedTensor* to_dlpack(const Tensor& x);

}  // namespace topos
