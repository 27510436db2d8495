#pragma once

// The contract between the library and a driver plug-in. Only plain data and function pointers
// cross it: no exception, no standard container, and no memory that the other side must free.

#include <cstddef>
#include <cstdint>

#include "core/runtime/plugin_status.h"

namespace topos::abi {

/// Raised by any change to this file. The library refuses a plug-in of another version.
inline constexpr std::uint32_t kVersion = 5;

/// The symbol that a driver exports: `extern "C" const Table* topos_driver()`.
inline constexpr const char* kEntryPoint = "topos_driver";

// Handles. Only the plug-in that made one knows what it points to.
struct Stream;
struct Event;
struct Module;
struct Kernel;
struct Graph;
struct Spmm;
struct Dense;

/// Receives text or bytes, which are valid only during the call.
struct Sink {
  void* context;
  void (*write)(void* context, const char* data, std::size_t size);
};

struct Dim3 {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;
};

inline constexpr std::size_t kTextSize = 256;

struct Limits {
  std::int32_t warp_size;
  std::int32_t multiprocessors;
  std::int32_t threads_per_block;
  Dim3 block;
  Dim3 grid;
  /// The most that `grid * block` may be along one axis.
  std::uint64_t threads_per_axis;
  /// Static and dynamic shared memory together, for a kernel that asks for it when loaded.
  std::size_t shared_bytes_per_block;
  std::size_t shared_bytes_per_multiprocessor;
  std::size_t l2_bytes;
  std::size_t memory_bytes;
};

struct Properties {
  char name[kTextSize];
  char architecture[kTextSize];
  char driver_version[kTextSize];
  char runtime_version[kTextSize];
  Limits limits;
  bool captures_graphs;
};

enum class Direction : std::int32_t { upload, download, within_device };

struct SourceFile {
  const char* name;
  const char* text;
};

enum class Output : std::int32_t {
  /// What `load_module` takes: a cubin or PTX, an AMD code object or a shared object.
  code,
  /// PTX from NVRTC. The other compilers give their code, which a disassembler reads.
  inspectable,
};

struct Compilation {
  const char* source;
  const char* architecture;
  const SourceFile* headers;
  std::size_t header_count;
  /// Normally `Table::exact_options`. Ends with a null pointer.
  const char* const* arithmetic_options;
  /// Fails if a kernel spills registers or uses local memory.
  bool strict;
  Output output;
};

struct Launch {
  Dim3 grid;
  Dim3 block;
  /// Dynamic shared memory.
  std::size_t shared_bytes = 0;
};

enum class Scalar : std::int32_t { f32, f64, f16, bf16 };
enum class Order : std::int32_t { row_major, column_major };

constexpr std::int64_t size_of(Scalar scalar) {
  if (scalar == Scalar::f64) {
    return sizeof(double);
  }
  return scalar == Scalar::f32 ? sizeof(float) : sizeof(std::uint16_t);
}

/// `result[rows, width] = sparse[rows, inner] * dense[inner, width]`, with both dense matrices
/// packed in the same order, in f32 or f64. No extent is zero, there is an entry, and no row
/// repeats a column.
struct SpmmShape {
  Scalar scalar;
  Order order;
  std::int32_t rows;
  std::int32_t inner;
  std::int32_t width;
  std::int32_t entries;
  /// The CSR pattern, on the device. The vendors want offsets as narrow as the columns.
  const std::int32_t* offsets;
  const std::int32_t* columns;
};

/// Device addresses, each a multiple of 16.
struct SpmmOperands {
  const void* values;
  const void* dense;
  void* result;
};

/// Where the matrices of a batch lie. Distances are in elements.
struct MatrixLayout {
  Order order;
  /// From one row to the next, or one column in column-major order. They do not overlap.
  std::int64_t leading;
  /// From one matrix to the next. It may be 0.
  std::int64_t spacing;
};

/// `result[batch, rows, columns] = left[batch, rows, depth] * right[batch, depth, columns]`.
struct GemmShape {
  std::int32_t batch;
  std::int32_t rows;
  std::int32_t depth;
  std::int32_t columns;
  MatrixLayout left;
  MatrixLayout right;
};

struct ConvolutionAxis {
  std::int32_t length = 1;
  std::int32_t taps = 1;
  /// Zeros, at each end.
  std::int32_t padding = 0;
  std::int32_t stride = 1;
  std::int32_t dilation = 1;

  std::int64_t positions() const {
    return (length + std::int64_t{2} * padding - (taps - 1) * std::int64_t{dilation} - 1) / stride +
           1;
  }
};

/// The cross-correlation of `left[batch, height, width, channels]` with
/// `right[filters, taps, taps, channels]`, which is `result[batch, positions, positions, filters]`.
struct ConvolutionShape {
  std::int32_t batch;
  std::int32_t channels;
  std::int32_t filters;
  ConvolutionAxis height;
  ConvolutionAxis width;
};

enum class DenseKind : std::int32_t { gemm, convolution };

/// A dense product, with no extent of zero. It sums in f32, or in f64 for f64, in any order. What
/// has no layout of its own is packed in row-major order.
struct DenseShape {
  DenseKind kind;
  Scalar factors;
  /// That of the factors, or f32 for a GEMM of f16 or bf16.
  Scalar result;
  /// Whether f32 factors may be narrowed to 11 significant bits.
  bool tf32;
  /// Only the one of its kind is read.
  GemmShape gemm;
  ConvolutionShape convolution;
};

/// Device addresses, each a multiple of 16, and the workspace's of 256.
struct DenseOperands {
  const void* left;
  const void* right;
  void* result;
  void* workspace;
};

/// A stable sort of `count` keys in [0, key_count). Every pointer is a device address.
struct KeySort {
  const std::int32_t* keys;
  std::int64_t count;
  std::int32_t key_count;
  /// Receives `count` positions in `keys`, ordered by key and then by position.
  std::int64_t* permutation;
  /// Receives `key_count + 1` numbers: `offsets[k]` keys are less than `k`.
  std::int64_t* offsets;
};

/// Every function may be called from any thread, and leaves the vendor's current device as it was.
/// driver.hpp gives the contract of each.
struct Table {
  std::uint32_t version;
  /// The message of this thread's last failure.
  const char* (*last_error)();

  // These need no device.
  const char* const* exact_options;
  Status (*compiler_version)(Sink text);
  /// Everything but the `Compilation` itself that decides what `compile` gives.
  Status (*compiler_identity)(Sink text);
  Status (*compile)(const Compilation* compilation, Sink output);
  /// Fails, with the reason, unless `compile` gives code that a card of this architecture runs.
  Status (*check_architecture)(const char* architecture);

  /// Gives `unsupported` rather than count no device. Any other failure is the driver's.
  Status (*device_count)(int* count);
  Status (*properties)(int device, Properties* properties);
  Status (*synchronize)(int device);

  Status (*allocate)(int device, std::size_t bytes, void** address);
  void (*release)(int device, void* address);
  Status (*allocate_pinned)(int device, std::size_t bytes, void** address);
  void (*release_pinned)(int device, void* address);

  Status (*create_stream)(int device, Stream** stream);
  void (*destroy_stream)(int device, Stream* stream);
  Status (*wait_for_stream)(int device, Stream* stream);
  Status (*copy)(int device, Stream* stream, Direction direction, void* to, const void* from,
                 std::size_t bytes);
  Status (*fill)(int device, Stream* stream, void* to, std::uint8_t value, std::size_t bytes);

  Status (*create_event)(int device, bool timed, Event** event);
  void (*destroy_event)(int device, Event* event);
  Status (*record_event)(int device, Stream* stream, Event* event);
  Status (*order_after_event)(int device, Stream* stream, Event* event);
  Status (*query_event)(int device, Event* event, bool* done);
  Status (*wait_for_event)(int device, Event* event);
  Status (*elapsed_seconds)(int device, Event* start, Event* stop, double* seconds);

  /// `code` outlives the module.
  Status (*load_module)(int device, const void* code, std::size_t bytes, Module** module);
  void (*unload_module)(int device, Module* module);
  Status (*find_kernel)(int device, Module* module, const char* name, std::size_t shared_bytes,
                        Kernel** kernel);
  Status (*launch)(int device, Stream* stream, Kernel* kernel, const Launch* launch,
                   const void* arguments, std::size_t argument_bytes);

  Status (*begin_capture)(int device, Stream* stream);
  Status (*end_capture)(int device, Stream* stream, Graph** graph, std::size_t* nodes);
  void (*destroy_graph)(int device, Graph* graph);
  Status (*replay)(int device, Stream* stream, Graph* graph);

  /// Loads the vendor's sparse library, or fails with the reason.
  Status (*load_spmm)();
  Status (*prepare_spmm)(int device, Stream* stream, const SpmmShape* shape,
                         const SpmmOperands* operands, Spmm** spmm);
  void (*destroy_spmm)(int device, Spmm* spmm);
  Status (*run_spmm)(int device, Stream* stream, Spmm* spmm, const SpmmOperands* operands);

  /// Loads the library that it needs. Gives `unsupported` if that is absent or lacks the shape.
  Status (*prepare_dense)(int device, const DenseShape* shape, Dense** dense,
                          std::size_t* workspace_bytes);
  void (*destroy_dense)(int device, Dense* dense);
  Status (*run_dense)(int device, Stream* stream, Dense* dense, const DenseOperands* operands);

  Status (*sort_scratch_bytes)(int device, std::int64_t count, std::int32_t key_count,
                               std::size_t* bytes);
  Status (*sort_by_key)(int device, Stream* stream, const KeySort* sort, void* scratch,
                        std::size_t scratch_bytes);
};

}  // namespace topos::abi
