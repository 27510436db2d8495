// Chooses a reader or a writer by a file's format.

#include "io/formats/formats.hpp"

#include <algorithm>
#include <array>
#include <memory>

#include "core/tensor/float_mode.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "io/formats/binary.hpp"
#include "io/formats/delimited.hpp"
#include "io/formats/foreign.hpp"
#include "io/formats/sealed.hpp"
#include "io/formats/text.hpp"
#include "io/onnx/graph.hpp"

namespace topos::io {

namespace fs = std::filesystem;

namespace {

struct FormatName {
  std::string_view name;
  Format format;
};

constexpr auto kFormatNames = std::to_array<FormatName>({
    {"mtx", Format::matrix_market},
    {"tsv", Format::tsv},
    {"table", Format::table},
    {"csv", Format::csv},
    {"npy", Format::npy},
    {"npz", Format::npz},
    {"safetensors", Format::safetensors},
    {"json", Format::safetensors_index},
    {"pb", Format::pb},
    {"onnx", Format::onnx},
    {"topos", Format::topos},
});

constexpr std::string_view kTensorExtensions =
    ".npy, .npz, .safetensors, .safetensors.index.json, .pb, .mtx, .tsv or .csv";

constexpr bool is_text(Format format) {
  return format == Format::matrix_market || format == Format::tsv || format == Format::table ||
         format == Format::csv;
}

Format written_format(const fs::path& path) {
  const std::optional<Format> format = format_of(path);
  if (format != Format::npy && format != Format::safetensors) {
    fail_extension(path, ".npy or .safetensors");
  }
  return *format;
}

Format tensor_format(const Source& source) {
  const std::optional<Format> format = read_format(source);
  if (format == Format::onnx || format == Format::topos)
    detail::fail("{}: expected tensors, found a model", input_name(source.path));
  if (!format) fail_extension(source.path, kTensorExtensions);
  return *format;
}

FileMatrix read_text_matrix(Lines& lines, Format format, const TextOptions& options, Use use) {
  for (const auto& side : {options.rows, options.columns}) {
    if (side && (*side < 0 || *side > kLongestSide)) {
      detail::fail("{}: expected sides from 0 to {}, but was asked for {}", lines.name(),
                   kLongestSide, *side);
    }
  }
  lines.return_to({});
  if (format == Format::matrix_market) return read_matrix_market(lines, options);
  return read_delimited(lines, format, options, use);
}

FileContents open_text(const Source& source, Format format) {
  const auto lines = std::make_shared<Lines>(source);
  const auto dense = [format, lines](const TextOptions& options) {
    return to_dense(read_text_matrix(*lines, format, options, Use::dense));
  };
  const auto matrix = [format, lines](const TextOptions& options) {
    return read_text_matrix(*lines, format, options, Use::sparse);
  };
  return {{{"", dense}}, matrix};
}

FileContents open_contents(const Source& source) {
  const Format format = tensor_format(source);
  if (is_text(format)) return open_text(source, format);
  if (format == Format::npz) return open_npz(source);
  if (format == Format::safetensors_index) return {open_shards(source)};
  if (format == Format::safetensors) return {open_checked(InputFile(source.path, Pipes::read))};
  const auto only = [](const Tensor& tensor) {
    return TensorReaders{{"", [tensor](const TextOptions& /*options*/) { return tensor; }}};
  };
  if (format == Format::pb) return {only(onnx::read_tensor(source.path))};
  InputFile file(source.path, Pipes::read);
  return {only(read_npy(file))};
}

Tensor only_tensor(const Source& source, const TensorReaders& readers, const TextOptions& options) {
  if (readers.size() != 1) {
    detail::fail("{}: expected one tensor, found {}; load_tensors reads them all",
                 input_name(source.path), readers.size());
  }
  return readers.begin()->second(options);
}

}  // namespace

void fail_extension(const fs::path& path, std::string_view expected) {
  detail::fail("{}: expected the extension {}, found {}", path.string(), expected,
               path.has_extension() ? excerpt(path.extension().string()) : "none");
}

std::optional<Format> format_of(const fs::path& path) {
  const bool gzipped = is_named_gzip(path);
  const std::string extension = lower_case((gzipped ? path.stem() : path).extension().string());
  if (extension.empty()) return std::nullopt;
  const auto* const found = std::ranges::find(kFormatNames, extension.substr(1), &FormatName::name);
  if (found == kFormatNames.end() || (gzipped && !is_text(found->format))) return std::nullopt;
  return found->format;
}

Format parse_format(std::string_view name) {
  if (const std::optional<Format> format = format_of("file." + std::string(name))) return *format;
  detail::fail("expected one of the formats {}, found {}",
               fmt::join(detail::map_to_vector(kFormatNames, &FormatName::name), ", "),
               excerpt(name));
}

std::optional<Format> read_format(const Source& source) {
  if (source.format) return source.format;
  if (const std::optional<Format> format = format_of(source.path)) return format;
  const std::string name = input_name(source.path);
  if (is_pipe(source.path)) {
    detail::fail(
        "{}: a pipe has no extension to tell its format; give it with --input-format, "
        "--expect-format or --model-format, or in C++ as {{path, format}}",
        name);
  }
  if (std::error_code error; fs::is_regular_file(source.path, error)) {
    InputFile(source.path).refuse_foreign();
    const std::string_view kind = foreign_extension(lower_case(source.path.extension().string()));
    if (!kind.empty()) detail::fail("{}: {}", name, kind);
  }
  return std::nullopt;
}

TensorReaders open_tensors(const Source& source) { return open_contents(source).tensors; }

FileMatrix read_matrix(const Source& source, const TextOptions& options) {
  const detail::IeeeMode mode;
  const FileContents contents = open_contents(source);
  if (contents.matrix) return contents.matrix(options);
  return nonzeros_of(input_name(source.path), only_tensor(source, contents.tensors, {}), options);
}

TensorFile::TensorFile(const Source& source) : file_(input_name(source.path)) {
  const detail::IeeeMode mode;
  readers_ = open_tensors(source);
}

std::vector<std::string> TensorFile::names() const {
  return detail::map_to_vector(readers_, &TensorReaders::value_type::first);
}

Tensor TensorFile::load(const std::string& name, const TextOptions& options) {
  const auto found = readers_.find(name);
  if (found == readers_.end()) detail::fail("{}: there is no tensor {}", file_, excerpt(name));
  const detail::IeeeMode mode;
  return found->second(options);
}

SparseTensor load_sparse(const Source& source, const TextOptions& options) {
  return to_sparse(read_matrix(source, options));
}

NamedTensors load_tensors(const Source& source, const TextOptions& options) {
  TensorFile file(source);
  NamedTensors tensors;
  for (const std::string& name : file.names()) tensors[name] = file.load(name, options);
  return tensors;
}

Tensor load_tensor(const Source& source, const TextOptions& options) {
  const detail::IeeeMode mode;
  return only_tensor(source, open_tensors(source), options);
}

void save_tensors(const fs::path& path, const NamedTensors& tensors) {
  if (written_format(path) == Format::safetensors) return write_safetensors(path, tensors);
  if (tensors.size() != 1) {
    detail::fail("{}: an npy file holds one tensor, found {}; write a .safetensors file",
                 path.string(), tensors.size());
  }
  write_npy(path, tensors.begin()->second);
}

void save_tensor(const fs::path& path, const Tensor& tensor) {
  save_tensors(path, {{"tensor", tensor}});
}

void save_text(const fs::path& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

void check_tensors_writable(const fs::path& path) {
  written_format(path);
  check_text_writable(path);
}

void check_text_writable(const fs::path& path) { const OutputFile uncommitted(path); }

}  // namespace topos::io
