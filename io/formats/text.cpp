#include "io/formats/text.hpp"

#include <algorithm>
#include <memory>
#include <type_traits>

#include <iconv.h>
#define ZLIB_CONST
#include <zlib.h>

#include "core/tensor/function_ref.hpp"
#include "io/formats/file.hpp"
#include "io/formats/foreign.hpp"
#include "io/formats/limits.hpp"

namespace topos::io {

namespace {

/// Hands on the content of each of a gzip file's members, piece by piece.
void inflate_pieces(const std::string& file, std::string_view packed,
                    detail::FunctionRef<void(std::string_view)> take) {
  constexpr int kGzipFrame = 16;
  constexpr std::size_t kPieceBytes = std::size_t{1} << 18;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kGzipFrame) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ended(&stream, inflateEnd);
  std::string piece(kPieceBytes, '\0');
  while (true) {
    const std::size_t offered = std::min(packed.size(), kPieceBytes);
    stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_BUF_ERROR) detail::fail("{}: the gzip data is truncated", file);
    if (status != Z_OK && status != Z_STREAM_END) {
      detail::fail("{}: the gzip data is damaged: {}", file,
                   stream.msg != nullptr ? stream.msg : zError(status));
    }
    packed.remove_prefix(offered - stream.avail_in);
    take({piece.data(), piece.size() - stream.avail_out});
    if (status != Z_STREAM_END) continue;
    if (packed.find_first_not_of('\0') == std::string_view::npos) return;  // Zeros are padding.
    inflateReset(&stream);
  }
}

/// The first pass only counts, so that a bomb or a damaged file takes no memory.
std::string gunzipped(const std::string& file, std::string_view packed) {
  std::uint64_t bytes = 0;
  inflate_pieces(file, packed, [&](std::string_view piece) {
    bytes += piece.size();
    check_unpacked_bytes(file, packed.size(), bytes);
  });
  std::string text;
  text.reserve(bytes);
  inflate_pieces(file, packed, [&](std::string_view piece) { text += piece; });
  return text;
}

std::string from_utf16(const std::string& file, std::string wide) {
  const iconv_t opened = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(opened) == -1)
    detail::fail("{}: this system cannot read UTF-16; save the file as UTF-8", file);
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter(opened,
                                                                                    iconv_close);
  std::string text(wide.size() / 2 * 3, '\0');
  char* from = wide.data();
  char* to = text.data();
  std::size_t left = wide.size(), room = text.size();
  if (iconv(converter.get(), &from, &left, &to, &room) == static_cast<std::size_t>(-1))
    detail::fail("{}: the UTF-16 text is damaged at byte {}", file, wide.size() - left);
  text.resize(text.size() - room);
  return text;
}

bool is_tar(std::string_view content) {
  constexpr std::size_t kMarkAt = 257;
  return content.size() > kMarkAt && content.substr(kMarkAt).starts_with("ustar");
}

}  // namespace

bool is_named_gzip(const std::filesystem::path& path) {
  return lower_case(path.extension().string()) == ".gz";
}

std::string load_text(const Source& source) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  InputFile file(source.path, Pipes::read);
  const bool unpacks =
      file.head().starts_with(kGzipMark) && (source.format || is_named_gzip(source.path));
  if (!unpacks) file.refuse_foreign();
  std::string text = file.read_text(file.remaining());
  if (unpacks) text = gunzipped(file.name(), text);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    text = from_utf16(file.name(), std::move(text));
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.find('\0') == std::string::npos) return text;
  if (is_tar(text)) detail::fail("{}: it is a tar archive; unpack it with `tar -xf`", file.name());
  detail::fail("{}: expected text, found zero bytes, as in binary data or in UTF-16 without a mark",
               file.name());
}

}  // namespace topos::io
