// NumPy's .npy format, versions 1 to 3.

#include <algorithm>
#include <charconv>
#include <set>

#include "io/formats/binary.hpp"

namespace topos::io {

namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kVersionBytes = 2;
constexpr std::size_t kDataAlignment = 64;

/// As in "f4". bf16 has none of its own, and gives that of f16.
std::string type_code(const detail::DTypeTraits& traits) {
  constexpr std::string_view kKinds = "biuf";
  return fmt::format("{}{}", kKinds.at(static_cast<std::size_t>(traits.kind)), traits.bytes);
}

/// The size of the field that gives the header's length.
std::size_t length_bytes(int version) { return version == 1 ? 2 : 4; }

/// Reads a header such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
 public:
  HeaderParser(const InputFile& file, std::string_view text) : file_(file), rest_(text) {}

  Stored parse() {
    Stored stored;
    std::set<std::string_view> keys;
    expect("{");
    each_item_until("}", [&] {
      const std::string_view key = quoted("a key");
      expect(":");
      if (key == "descr") {
        read_dtype(stored);
      } else if (key == "fortran_order") {
        stored.column_major = accept("True");
        if (!stored.column_major) expect("False");
      } else if (key == "shape") {
        stored.shape = read_shape();
      } else {
        file_.fail("the header has the unknown key {}", excerpt(key));
      }
      keys.insert(key);
    });
    for (const std::string_view key : {"descr", "fortran_order", "shape"}) {
      if (!keys.contains(key)) file_.fail("the header lacks the key \"{}\"", key);
    }
    return stored;
  }

 private:
  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_blanks();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void fail(std::string_view expected) const {
    file_.fail("expected {} in the header, found {}", expected, excerpt(rest_));
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(excerpt(token));
  }

  /// Reads items between commas. One may follow the last item too.
  template <class ReadItem>
  void each_item_until(std::string_view closer, ReadItem read_item) {
    while (!accept(closer)) {
      read_item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view quoted(std::string_view what) {
    skip_blanks();
    const bool opens = rest_.starts_with('\'') || rest_.starts_with('"');
    const std::size_t close = opens ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (close == std::string_view::npos) fail(what);
    const std::string_view text = rest_.substr(1, close - 1);
    rest_.remove_prefix(close + 1);
    return text;
  }

  void read_dtype(Stored& stored) {
    const std::string_view descriptor = quoted("a dtype without fields");
    const std::string_view code = descriptor.substr(descriptor.find_first_of("<>|=") == 0 ? 1 : 0);
    stored.is_short = code == "i2" || code == "u2";
    const std::string held = stored.is_short ? std::string{code[0], '4'} : std::string(code);
    const auto* const type = std::ranges::find(detail::kDTypes, held, type_code);
    if (type == detail::kDTypes.end()) {
      file_.fail(
          "the dtype {} is not supported; expected bool, an integer of 8 to 64 bits, "
          "float16, float32 or float64",
          excerpt(descriptor));
    }
    stored.dtype = type->dtype;
    stored.big_endian = descriptor.starts_with('>');
  }

  Shape read_shape() {
    std::vector<std::int64_t> lengths;
    expect("(");
    each_item_until(")", [&] {
      skip_blanks();
      const auto [stop, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), lengths.emplace_back());
      if (error != std::errc{}) fail("the length of an axis");
      rest_.remove_prefix(stop - rest_.data());
      accept("L");  // Python 2 wrote long integers so.
    });
    return stored_shape(file_.name(), std::move(lengths));
  }

  const InputFile& file_;
  std::string_view rest_;
};

/// The header, with the blanks and the line end that align the data after it.
std::string padded(std::string header) {
  const std::size_t used = kMagic.size() + kVersionBytes + length_bytes(1) + header.size() + 1;
  header.append((kDataAlignment - used % kDataAlignment) % kDataAlignment, ' ');
  return header + '\n';
}

std::string read_npy_header(InputFile& file) {
  file.seek(0);
  const std::string start = file.read_text(std::min(file.remaining(), kMagic.size()));
  if (start != kMagic) {
    file.fail("expected the mark of an npy file, \"\\x93NUMPY\", found {}", excerpt(start));
  }
  const int version = static_cast<unsigned char>(file.read_text(kVersionBytes)[0]);
  if (version < 1 || version > 3) file.fail("expected npy version 1, 2 or 3, found {}", version);
  return read_header(file, length_bytes(version));
}

}  // namespace

std::optional<std::string> read_npy_word(InputFile& file) {
  const std::string header = read_npy_header(file);
  const auto has = [&](std::string_view code) { return header.find(code) != std::string::npos; };
  if (!has("|S") && !has("<U") && !has(">U")) return std::nullopt;
  std::string word = file.read_text(file.remaining());
  std::erase(word, '\0');  // The padding, and three bytes of each letter in UTF-32.
  return word;
}

Tensor read_npy(InputFile& file) {
  const std::string header = read_npy_header(file);
  const Stored stored = HeaderParser(file, header).parse();
  if (stored.bytes() != file.remaining()) {
    file.fail("{} takes {} bytes, but the file has {} bytes of data", stored.describe(),
              stored.bytes(), file.remaining());
  }
  return read_elements(file, stored);
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  if (tensor.dtype() == DType::bf16) {
    detail::fail("{}: npy has no {}; write a .safetensors file", path.string(), tensor.dtype());
  }
  const Shape shape = stored_shape(path.string(), tensor.shape().lengths());
  const std::string header = fmt::format(
      "{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
      size_of(tensor.dtype()) == 1 ? '|' : '<', type_code(detail::traits_of(tensor.dtype())),
      fmt::join(shape.lengths(), ", "), shape.rank() == 1 ? "," : "");

  OutputFile file(path);
  file.write(std::string(kMagic) + '\1' + '\0');
  write_header(file, length_bytes(1), padded(header));
  file.write(tensor.to_bytes());
  file.commit();
}

}  // namespace topos::io
