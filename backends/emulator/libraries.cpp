// What the vendors' libraries ask of their callers, around the emulated ones that do the work.

#include <cstring>

#include "backends/emulator/dense.hpp"
#include "backends/emulator/routines.hpp"
#include "backends/emulator/state.hpp"
#include "backends/gpu/driver/entries.hpp"

namespace topos::abi {

struct Spmm {
  std::shared_ptr<const SpmmShape> shape;
};

struct Dense {
  DenseShape shape;
};

}  // namespace topos::abi

namespace topos::plugin {
namespace {

/// A dense product needs none, but asks for a workspace and overwrites it, as a card would.
constexpr std::size_t kDenseWorkspaceBytes = 4096;

void require_operand(int device, const char* role, const void* address, std::size_t bytes,
                     std::size_t alignment = 16) {
  require_device_memory(device, role, address, bytes);
  if (reinterpret_cast<std::uintptr_t>(address) % alignment != 0) {
    fail("the address of {} is not a multiple of {}", role, alignment);
  }
}

void check_spmm(int device, const abi::SpmmShape& shape, const abi::SpmmOperands& operands) {
  const std::size_t scalar = size_of(shape.scalar);
  const std::size_t index = sizeof(std::int32_t);
  require_device_memory(device, "the offsets", shape.offsets, index * shape.rows + index);
  require_device_memory(device, "the columns", shape.columns, index * shape.entries);
  require_operand(device, "the values", operands.values, scalar * shape.entries);
  require_operand(device, "the dense operand", operands.dense, scalar * shape.inner * shape.width);
  require_operand(device, "the result", operands.result, scalar * shape.rows * shape.width);
}

}  // namespace

void load_spmm() {}

void prepare_spmm(int device, abi::Stream* stream, const abi::SpmmShape* shape,
                  const abi::SpmmOperands* operands, abi::Spmm** spmm) {
  wait_for_stream(device, stream);
  check_spmm(device, *shape, *operands);
  *spmm = new abi::Spmm{std::make_shared<abi::SpmmShape>(*shape)};
}

void destroy_spmm(int device, abi::Spmm* spmm) { destroy_after_work(device, spmm); }

void run_spmm(int device, abi::Stream* stream, abi::Spmm* spmm, const abi::SpmmOperands* operands) {
  const auto check = [device, prepared = std::weak_ptr(spmm->shape), operands = *operands] {
    if (prepared.expired()) {
      fail("spmm: the prepared product has been destroyed");
    }
    check_spmm(device, *prepared.lock(), operands);
  };
  enqueue_checked(stream, check,
                  [shape = *spmm->shape, operands = *operands] { multiply(shape, operands); });
}

void prepare_dense(int /*device*/, const abi::DenseShape* shape, abi::Dense** dense,
                   std::size_t* workspace_bytes) {
  const std::lock_guard lock(device_mutex);
  forbid_in_capture("preparing a product");
  check_dense(*shape);
  *dense = new abi::Dense{*shape};
  *workspace_bytes = kDenseWorkspaceBytes;
}

void destroy_dense(int device, abi::Dense* dense) { destroy_after_work(device, dense); }

void run_dense(int device, abi::Stream* stream, abi::Dense* dense,
               const abi::DenseOperands* operands) {
  const auto check = [device, bytes = bytes_of(dense->shape), operands = *operands] {
    constexpr std::size_t kWorkspaceAlignment = 256;
    require_operand(device, "the left factor", operands.left, bytes.left);
    require_operand(device, "the right factor", operands.right, bytes.right);
    require_operand(device, "the result", operands.result, bytes.result);
    require_operand(device, "the workspace", operands.workspace, kDenseWorkspaceBytes,
                    kWorkspaceAlignment);
  };
  enqueue_checked(stream, check, [shape = dense->shape, operands = *operands] {
    multiply(shape, operands);
    std::memset(operands.workspace, kPoison, kDenseWorkspaceBytes);
  });
}

/// It needs none, but asks for some and overwrites it, as a card would.
void sort_scratch_bytes(int /*device*/, std::int64_t count, std::int32_t /*key_count*/,
                        std::size_t* bytes) {
  *bytes = count * sizeof(std::int32_t);
}

void sort_by_key(int device, abi::Stream* stream, const abi::KeySort* sort, void* scratch,
                 std::size_t scratch_bytes) {
  const auto check = [=, sort = *sort] {
    const std::size_t position = sizeof(std::int64_t);
    require_device_memory(device, "the keys", sort.keys, sizeof(std::int32_t) * sort.count);
    require_device_memory(device, "the permutation", sort.permutation, position * sort.count);
    require_device_memory(device, "the offsets", sort.offsets,
                          position * sort.key_count + position);
    require_device_memory(device, "the scratch memory", scratch, scratch_bytes);
  };
  enqueue_checked(stream, check, [=, sort = *sort] {
    std::memset(scratch, kPoison, scratch_bytes);
    sort_keys(sort);
  });
}

}  // namespace topos::plugin
