#include "io/programs/container.hpp"

#include <algorithm>
#include <array>

#include "io/formats/checksum.hpp"

namespace topos::io {
namespace {

/// A transfer that clears the top bit or changes line ends spoils it.
constexpr std::string_view kMagic = "\x89TOPOS\r\n";
/// The header and each array end at a multiple of this, counted from the start of the file.
constexpr std::uint64_t kArrayAlignment = 64;

struct Preamble {
  std::array<char, kMagic.size()> magic;
  std::uint64_t version, header_bytes, data_bytes;
};

constexpr std::uint64_t aligned(std::uint64_t bytes) {
  return (bytes + kArrayAlignment - 1) / kArrayAlignment * kArrayAlignment;
}

constexpr std::uint64_t kFrameBytes = sizeof(Preamble) + sizeof(Checksum::Bytes);

Preamble read_preamble(InputFile& file) {
  const std::uint64_t size = file.remaining();
  Preamble preamble{};
  const std::span bytes = std::as_writable_bytes(std::span(&preamble, 1));
  file.read(bytes.first(std::min<std::uint64_t>(size, bytes.size())));
  if (!kMagic.starts_with({preamble.magic.data(), std::min<std::uint64_t>(size, kMagic.size())}))
    file.fail("it is not a .topos file: it does not start with the format's signature");
  if (size < kFrameBytes) file.fail("it is truncated: it has only {} bytes", size);
  if (preamble.version < 1 || preamble.version > kProgramFormat) {
    file.fail("it has the format version {}, but this release reads up to {}; {}", preamble.version,
              kProgramFormat, preamble.version == 0 ? "it is damaged" : "use a newer release");
  }
  const std::uint64_t room = size - kFrameBytes;
  if (preamble.header_bytes > room || preamble.data_bytes != room - preamble.header_bytes) {
    const bool is_short =
        preamble.header_bytes > room || preamble.data_bytes > room - preamble.header_bytes;
    file.fail("it is {}: it announces {} bytes of header and {} of data, but has room for {}",
              is_short ? "truncated" : "too long", preamble.header_bytes, preamble.data_bytes,
              room);
  }
  if (preamble.header_bytes > kMostProgramHeaderBytes) {
    file.fail("it announces a header of {} bytes; the limit is {}", preamble.header_bytes,
              kMostProgramHeaderBytes);
  }
  return preamble;
}

void verify_checksum(InputFile& file) {
  file.seek(0);
  Checksum checksum;
  Checksum::Bytes stored{};
  checksum.add_rest(file, stored.size());
  file.read(stored);
  if (stored != checksum.result()) file.fail("it is damaged or altered: its checksum is wrong");
}

}  // namespace

void write_container(const std::filesystem::path& path, std::string header,
                     std::span<const Tensor> arrays) {
  header.resize(aligned(sizeof(Preamble) + header.size()) - sizeof(Preamble), ' ');
  if (header.size() > kMostProgramHeaderBytes) {
    detail::fail("{}: the header would take {} bytes; the limit is {}", path.string(),
                 header.size(), kMostProgramHeaderBytes);
  }
  Preamble preamble{.version = kProgramFormat, .header_bytes = header.size()};
  std::ranges::copy(kMagic, preamble.magic.begin());
  for (const Tensor& array : arrays)
    preamble.data_bytes += aligned(Stored{array.dtype(), array.shape()}.bytes());

  OutputFile file(path);
  Checksum checksum;
  const auto write = [&](std::span<const std::byte> bytes) {
    checksum.add(bytes);
    file.write(bytes);
  };
  write(std::as_bytes(std::span(&preamble, 1)));
  write(std::as_bytes(std::span(header)));
  for (const Tensor& array : arrays) {
    const std::vector<std::byte> bytes = array.to_bytes();
    write(bytes);
    write(std::vector<std::byte>(aligned(bytes.size()) - bytes.size()));
  }
  file.write(checksum.result());
  file.commit();
}

Container::Container(const std::filesystem::path& path) : file_(path, Pipes::read) {
  const Preamble preamble = read_preamble(file_);
  verify_checksum(file_);
  file_.seek(sizeof(Preamble));
  header_ = file_.read_text(preamble.header_bytes);
}

std::vector<Tensor> Container::read_arrays(std::span<const Stored> arrays) {
  const auto left = [&] { return file_.remaining() - sizeof(Checksum::Bytes); };
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const Stored& array : arrays) {
    if (aligned(array.bytes()) > left()) {
      detail::fail("array {} is {}{}, but only {} bytes of data are left", tensors.size(),
                   array.dtype, array.shape, left());
    }
    tensors.push_back(read_elements(file_, array));
    file_.skip(aligned(array.bytes()) - array.bytes());
  }
  if (left() > 0) detail::fail("{} bytes of data belong to no array", left());
  return tensors;
}

}  // namespace topos::io
