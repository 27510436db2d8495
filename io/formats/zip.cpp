#include "io/formats/zip.hpp"

#include <algorithm>
#include <limits>

#define ZLIB_CONST
#include <minizip/unzip.h>

#include "io/formats/limits.hpp"

namespace topos::io {

namespace {

// minizip's view of an InputFile. No exception may pass through its frames.

InputFile& file_behind(void* stream) { return *static_cast<InputFile*>(stream); }

uLong read_for_minizip(void* /*opaque*/, void* stream, void* into, uLong bytes) try {
  InputFile& file = file_behind(stream);
  bytes = std::min<std::uint64_t>(bytes, file.remaining());
  file.read({static_cast<std::byte*>(into), bytes});
  return bytes;
} catch (const std::exception&) {
  return 0;
}

long seek_for_minizip(void* /*opaque*/, void* stream, ZPOS64_T offset, int origin) try {
  InputFile& file = file_behind(stream);
  if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += file.position();
  if (origin == ZLIB_FILEFUNC_SEEK_END) offset += file.size();
  if (offset > file.size()) return -1;
  file.seek(offset);
  return 0;
} catch (const std::exception&) {
  return -1;
}

unzFile open_archive(InputFile& file) {
  zlib_filefunc64_def calls{
      .zopen64_file = [](void* opaque, const void* /*name*/, int /*mode*/) { return opaque; },
      .zread_file = read_for_minizip,
      .ztell64_file = [](void* /*opaque*/, void* stream) -> ZPOS64_T {
        return file_behind(stream).position();
      },
      .zseek64_file = seek_for_minizip,
      .zclose_file = [](void* /*opaque*/, void* /*stream*/) { return 0; },
      // It is asked after a short read. Without an error, the missing bytes would count as zeros.
      .zerror_file = [](void* /*opaque*/, void* /*stream*/) { return 1; },
      .opaque = &file,
  };
  return unzOpen2_64("", &calls);
}

}  // namespace

void Zip::Close::operator()(void* archive) const { unzClose(archive); }

Zip::Zip(InputFile file) : file_(std::move(file)) {
  if (!file_.head().starts_with("PK"))
    file_.fail("expected a zip archive, which starts with \"PK\", found {}", excerpt(file_.head()));
  const auto expect = [this](bool is_sound) {
    if (!is_sound) detail::fail("{}: the zip archive is truncated or damaged", name());
  };
  const auto check_bytes = [this](std::uint64_t bytes) {
    if (bytes <= kMostZipBytes) return;
    detail::fail(
        "{}: it or one of its members is past the limit of 2 GiB, or is listed with Zip64 sizes; "
        "save it as .npy, .safetensors or .mtx",
        name());
  };
  check_bytes(file_.size());
  // minizip takes an archive without members for a damaged one.
  constexpr std::uint64_t kEmptyBytes = 22;
  if (file_.size() == kEmptyBytes && file_.head().starts_with("PK\5\6")) return;
  archive_.reset(open_archive(file_));
  unz_global_info64 whole{};
  expect(archive_ && unzGetGlobalInfo64(archive_.get(), &whole) == UNZ_OK);

  std::string text(std::numeric_limits<std::uint16_t>::max(), '\0');
  std::uint64_t total = 0;
  for (std::uint64_t number = 0; number < whole.number_entry; ++number) {
    unz_file_info64 record{};
    unz64_file_pos place{};
    expect((number == 0 ? unzGoToFirstFile : unzGoToNextFile)(archive_.get()) == UNZ_OK);
    expect(unzGetCurrentFileInfo64(archive_.get(), &record, text.data(), text.size(), nullptr, 0,
                                   nullptr, 0) == UNZ_OK);
    expect(unzGetFilePos64(archive_.get(), &place) == UNZ_OK);
    check_bytes(record.uncompressed_size);
    check_unpacked_bytes(name(), file_.size(), total += record.uncompressed_size);

    const std::string member = text.substr(0, record.size_filename);
    if (member.ends_with('/')) continue;
    constexpr uLong kEncrypted = 1;
    if ((record.flag & kEncrypted) != 0 ||
        (record.compression_method != 0 && record.compression_method != Z_DEFLATED)) {
      detail::fail("{}: {} is encrypted, or compressed otherwise than by deflate", name(),
                   excerpt(member));
    }
    const Member found{record.uncompressed_size, place.pos_in_zip_directory, place.num_of_file};
    if (!members_.emplace(member, found).second)
      detail::fail("{}: the zip archive holds {} twice", name(), excerpt(member));
  }
}

InputFile Zip::unpack(const std::string& member) {
  constexpr std::size_t kPieceBytes = std::size_t{1} << 20;
  const Member& found = members_.at(member);
  std::string where = fmt::format("{}: {}", name(), excerpt(member));
  const auto expect = [&](bool is_sound) {
    if (!is_sound) detail::fail("{}: its compressed data or its checksum is damaged", where);
  };
  const unz64_file_pos place{found.offset, found.number};
  expect(unzGoToFilePos64(archive_.get(), &place) == UNZ_OK &&
         unzOpenCurrentFile(archive_.get()) == UNZ_OK);
  // The announced length is not trusted with memory until the data bears it out.
  std::string content;
  content.reserve(std::min(found.bytes, file_.size()));
  while (content.size() < found.bytes) {
    const std::size_t start = content.size();
    const std::size_t piece = std::min<std::uint64_t>(found.bytes - start, kPieceBytes);
    content.resize(start + piece);
    expect(std::cmp_equal(unzReadCurrentFile(archive_.get(), &content[start], piece), piece));
  }
  expect(unzCloseCurrentFile(archive_.get()) == UNZ_OK);
  return {std::move(where), std::move(content)};
}

}  // namespace topos::io
