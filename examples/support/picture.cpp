#include "examples/support/picture.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string_view>

#include <libexif/exif-data.h>
#include <libexif/exif-utils.h>
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>
#include <topos/ops.hpp>

namespace example {

namespace {

namespace tp = topos;
using namespace std::string_view_literals;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

/// What libexif takes: a whole JPEG file, or a header and then a PNG file's eXIf chunk.
std::string exif_source(std::string_view file) {
  constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1a\n";
  // A chunk is a length, a name, its data and a checksum.
  constexpr std::size_t kField = 4;
  if (!file.starts_with(kPngSignature)) return std::string(file);
  for (std::size_t at = kPngSignature.size(); at + 3 * kField <= file.size();) {
    const std::size_t length = exif_get_long(bytes_of(file) + at, EXIF_BYTE_ORDER_MOTOROLA);
    if (file.substr(at + kField, kField) == "eXIf")
      return std::string("Exif\0\0"sv).append(file.substr(at + 2 * kField, length));
    at += 3 * kField + length;
  }
  return "";
}

/// From 1, for pixels that are stored upright, to 8.
int orientation_of(std::string_view file) {
  const std::string source = exif_source(file);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(bytes_of(source), source.size()), exif_data_unref);
  const ExifEntry* const entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->components == 0) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(exif.get());
  if (entry->format == EXIF_FORMAT_LONG) return static_cast<int>(exif_get_long(entry->data, order));
  return entry->format == EXIF_FORMAT_SHORT ? exif_get_short(entry->data, order) : 1;
}

tp::Tensor upright(tp::Tensor pixels, int orientation) {
  const auto among = [&](std::initializer_list<int> some) {
    return std::ranges::count(some, orientation) > 0;
  };
  if (among({5, 6, 7, 8})) pixels = tp::transpose(pixels, {1, 0, 2});
  if (among({3, 4, 7, 8})) pixels = tp::flip(pixels, 0);
  if (among({2, 3, 6, 7})) pixels = tp::flip(pixels, 1);
  return pixels;
}

/// As u8[height, width, colours].
tp::Tensor read_upright(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream || std::filesystem::is_directory(path))
    throw std::runtime_error(path + ": cannot open the image");
  const std::string file(std::istreambuf_iterator<char>(stream), {});
  const auto size = std::min<std::size_t>(file.size(), std::numeric_limits<int>::max());
  int width = 0;
  int height = 0;
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> image(
      stbi_load_from_memory(bytes_of(file), static_cast<int>(size), &width, &height, nullptr,
                            kColours),
      stbi_image_free);
  if (!image) throw std::runtime_error(path + ": cannot read an image: " + stbi_failure_reason());
  const tp::Shape shape{height, width, kColours};
  const std::vector<std::uint8_t> pixels(image.get(), image.get() + shape.elements());
  return upright(tp::tensor(pixels, shape).to("cpu"), orientation_of(file));
}

}  // namespace

tp::Tensor read_square(const std::string& path, int side) {
  const tp::Tensor image = read_upright(path);
  const auto height = static_cast<int>(image.shape()[0]);
  const auto width = static_cast<int>(image.shape()[1]);
  const int kept = std::min(width, height);
  const std::int64_t corner = std::int64_t{height - kept} / 2 * width + (width - kept) / 2;
  const std::vector<std::uint8_t> whole = image.to_vector<std::uint8_t>();
  std::vector<std::uint8_t> pixels(std::int64_t{side} * side * kColours);
  if (stbir_resize_uint8(whole.data() + corner * kColours, kept, kept, width * kColours,
                         pixels.data(), side, side, 0, kColours) == 0) {
    throw std::runtime_error(path + ": cannot resize the image");
  }
  return tp::tensor(pixels, {side, side, kColours});
}

}  // namespace example
