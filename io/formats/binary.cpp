#include "io/formats/binary.hpp"

#include <algorithm>
#include <memory>

#include "core/tensor/state.hpp"
#include "io/formats/context.hpp"
#include "io/formats/limits.hpp"
#include "io/tracing/on_host.hpp"

namespace topos::io {

namespace {

using detail::HostBuffer;

template <class Short, class Wide>
std::shared_ptr<HostBuffer> widened(const HostBuffer& source) {
  const std::size_t count = source.bytes() / sizeof(Short);
  auto result = std::make_shared<HostBuffer>(count * sizeof(Wide));
  std::copy_n(source.data<Short>(), count, result->data<Wide>());
  return result;
}

}  // namespace

std::string Stored::describe() const {
  if (!is_short) return fmt::format("{}{}", dtype, shape);
  return fmt::format("{}16{}", dtype == DType::i32 ? 'i' : 'u', shape);
}

std::string read_header(InputFile& file, std::size_t length_bytes) {
  std::uint64_t length = 0;
  file.read(std::as_writable_bytes(std::span(&length, 1)).first(length_bytes));
  if (length > file.remaining()) {
    file.fail("announces a header of {} bytes, but only {} follow", length, file.remaining());
  }
  if (length > kMostHeaderBytes)
    file.fail("announces a header of {} bytes; the limit is {}", length, kMostHeaderBytes);
  return file.read_text(length);
}

void write_header(OutputFile& file, std::size_t length_bytes, std::string_view header) {
  const std::uint64_t length = header.size();
  if (length > kMostHeaderBytes) {
    detail::fail("{}: the header would take {} bytes; the limit is {}", file.name(), length,
                 kMostHeaderBytes);
  }
  file.write(std::as_bytes(std::span(&length, 1)).first(length_bytes));
  file.write(header);
}

Shape stored_shape(std::string_view file, std::vector<std::int64_t> lengths) {
  return within(file, [&] { return limited_shape(std::move(lengths)); });
}

Tensor read_elements(InputFile& file, const Stored& stored) {
  check_tensor_bytes(file.name(), stored.dtype, stored.shape);
  auto buffer = std::make_shared<HostBuffer>(stored.bytes());
  const std::span bytes(buffer->data(), stored.bytes());
  file.read(bytes);
  if (stored.big_endian) {
    const std::size_t size = stored.element_bytes();
    for (std::size_t at = 0; at < bytes.size(); at += size) {
      std::ranges::reverse(bytes.subspan(at, size));
    }
  }
  if (stored.dtype == DType::boolean) {
    for (std::byte& flag : bytes) flag = static_cast<std::byte>(flag != std::byte{0});
  }
  if (stored.is_short) {
    buffer = stored.dtype == DType::i32 ? widened<std::int16_t, std::int32_t>(*buffer)
                                        : widened<std::uint16_t, std::uint32_t>(*buffer);
  }
  if (!stored.column_major || stored.shape.rank() < 2)
    return detail::host_tensor(stored.dtype, stored.shape, std::move(buffer));
  const Shape reversed =
      std::vector(stored.shape.lengths().rbegin(), stored.shape.lengths().rend());
  return transpose_on_host(detail::host_tensor(stored.dtype, reversed, std::move(buffer)));
}

}  // namespace topos::io
