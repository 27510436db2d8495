#include <ostream>

#include "core/tensor/dispatch.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/names.hpp"
#include "core/tensor/view.hpp"
#include "kernels/math/cast.hpp"

namespace topos {

std::string detail::element_text(DType dtype, const void* elements, std::int64_t position) {
  const IeeeMode mode;
  return dispatch(dtype, [&]<class T>(T) {
    const T element = math::canonical(static_cast<const T*>(elements)[position]);
    if constexpr (math::Half<T>) {
      return fmt::to_string(math::cast<float>(element));
    } else {
      return fmt::format("{}", element);
    }
  });
}

namespace {

/// An axis of more than `kLongAxis` shows only `kEdge` positions at each end.
constexpr std::int64_t kLongAxis = 8;
constexpr std::int64_t kEdge = 3;

/// Prints the block whose coordinates before `axis` are those of row-major position `block`.
void print_block(std::ostream& stream, const Tensor& tensor, const void* elements, int axis,
                 std::int64_t block) {
  if (axis == tensor.rank()) {
    stream << detail::element_text(tensor.dtype(), elements, block);
    return;
  }
  const std::int64_t length = tensor.shape()[axis];
  const std::string separator =
      axis + 1 == tensor.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  stream << '[';
  for (std::int64_t i = 0; i < length; ++i) {
    if (i > 0) stream << separator;
    if (length > kLongAxis && i == kEdge) {
      stream << "..." << separator;
      i = length - kEdge;
    }
    print_block(stream, tensor, elements, axis + 1, block * length + i);
  }
  stream << ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  const std::string form = to_string(detail::form_of(tensor));
  if (detail::is_traced(tensor)) return stream << form << " (traced)\n";
  if (detail::is_symbolic(tensor)) return stream << form << " (symbolic)\n";
  const auto buffer = detail::host_buffer(tensor);
  stream << form << (tensor.rank() > 1 ? '\n' : ' ');
  print_block(stream, tensor, buffer->data(), 0, 0);
  return stream << '\n';
}

std::ostream& operator<<(std::ostream& stream, const SparseTensor& matrix) {
  stream << fmt::format("{}{} sparse", matrix.dtype(), matrix.shape());
  if (detail::is_traced(detail::Handles::pattern(matrix))) return stream << " (traced)\n";
  return stream << ", " << matrix.entries() << " entries\n";
}

}  // namespace topos
