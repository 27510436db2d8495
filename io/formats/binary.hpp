#pragma once

// What the binary formats share.

#include <bit>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "io/formats/file.hpp"
#include "io/formats/output_file.hpp"
#include "topos/files.hpp"

namespace topos::io {

static_assert(std::endian::native == std::endian::little);

/// How a file holds one tensor's elements.
struct Stored {
  DType dtype = DType::f32;
  Shape shape;
  bool big_endian = false;
  bool column_major = false;
  /// The file has 16 bits of each i32 or u32.
  bool is_short = false;

  std::size_t element_bytes() const { return is_short ? sizeof(std::int16_t) : size_of(dtype); }
  std::uint64_t bytes() const { return shape.elements() * element_bytes(); }
  /// For example "i16[2, 3]".
  std::string describe() const;
};

/// Reads a little-endian length of `length_bytes` bytes, then a header of that length.
std::string read_header(InputFile& file, std::size_t length_bytes);
void write_header(OutputFile& file, std::size_t length_bytes, std::string_view header);

/// A shape in a file's header. An impossible one is an error that names the file.
Shape stored_shape(std::string_view file, std::vector<std::int64_t> lengths);

/// Reads the next tensor. The caller has checked that the file holds that many bytes.
Tensor read_elements(InputFile& file, const Stored& stored);

/// How to read each of a file's tensors, by name.
using TensorReaders = std::map<std::string, std::function<Tensor(const TextOptions&)>>;

/// Reads the whole of `file`.
Tensor read_npy(InputFile& file);
/// The text of an npy file that holds one ASCII string; nothing if it has another dtype.
std::optional<std::string> read_npy_word(InputFile& file);
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

TensorReaders open_safetensors(InputFile file);
/// Every tensor, in one pass over the file.
NamedTensors read_safetensors(InputFile& file);
/// The tensors of the shards that an index lists, which lie in its folder.
TensorReaders open_shards(const Source& index);
void write_safetensors(const std::filesystem::path& path, const NamedTensors& tensors);

/// What a safetensors file holds after its length: the header, then these tensors' bytes.
struct SafetensorsParts {
  std::string header;
  std::vector<Tensor> tensors;
};
SafetensorsParts safetensors_parts(const std::filesystem::path& path, const NamedTensors& tensors,
                                   const std::map<std::string, std::string>& metadata);

}  // namespace topos::io
