#include <ranges>

#include <dlpack/dlpack.h>

#include "core/runtime/borrow.hpp"
#include "core/tensor/fail.hpp"

namespace topos {
namespace detail {
namespace {

/// kDLBool, which headers before DLPack 0.8 lack.
constexpr std::uint8_t kDlpackBool = 6;

DLDataType dlpack_type(DType dtype) {
  std::uint8_t code = kDlpackBool;
  if (is_integer(dtype)) code = is_signed_integer(dtype) ? kDLInt : kDLUInt;
  if (is_floating(dtype)) code = dtype == DType::bf16 ? kDLBfloat : kDLFloat;
  return {code, static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_from(DLDataType type) {
  for (const DTypeTraits& row : kDTypes) {
    const DLDataType known = dlpack_type(row.dtype);
    if (type.code == known.code && type.bits == known.bits && type.lanes == 1) return row.dtype;
  }
  fail(
      "from_dlpack: the elements have the type code {}, {} bits and {} lanes; expected one lane of "
      "one of {}",
      type.code, type.bits, type.lanes,
      fmt::join(kDTypes | std::views::transform(&DTypeTraits::name), ", "));
}

DLDevice dlpack_device(DeviceId device) {
  switch (device.kind()) {
    case DeviceKind::cuda:
      return {kDLCUDA, device.index()};
    case DeviceKind::hip:
      return {kDLROCM, device.index()};
    case DeviceKind::emu32:
    case DeviceKind::emu64:
      return {kDLExtDev, 0};
    default:
      return {kDLCPU, 0};
  }
}

/// What stands behind a tensor that this library exports.
struct Exported {
  static void destroy(DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }

  Lent loan;
  std::vector<std::int64_t> lengths;
  DLManagedTensor managed{.dl_tensor = {.device = {.device_type = kDLCPU}}};
};

/// Empty for host memory.
std::optional<DeviceId> device_from(const DLManagedTensor& managed) {
  const DLDevice& device = managed.dl_tensor.device;
  switch (static_cast<int>(device.device_type)) {
    case kDLCPU:
    case kDLCUDAHost:
    case kDLROCMHost:
      return std::nullopt;
    case kDLCUDA:
    case kDLCUDAManaged:
    case kDLROCM:
      if (device.device_id < 0) break;
      return DeviceId(device.device_type == kDLROCM ? DeviceKind::hip : DeviceKind::cuda,
                      device.device_id);
    case kDLExtDev:
      // Its meaning is the producer's own.
      if (managed.deleter != Exported::destroy) break;
      return static_cast<const Exported*>(managed.manager_ctx)->loan.device;
    default:
      break;
  }
  fail("from_dlpack: the tensor is on device {} of the type {}; expected the host, CUDA or ROCm",
       device.device_id, static_cast<int>(device.device_type));
}

}  // namespace
}  // namespace detail

Tensor from_dlpack(DLManagedTensor* tensor) {
  using namespace detail;
  if (tensor == nullptr) fail("from_dlpack: the tensor is null");
  const DLTensor& given = tensor->dl_tensor;
  if (given.ndim < 0 || (given.ndim > 0 && given.shape == nullptr))
    fail("from_dlpack: the tensor has {} axes, and no lengths for them", given.ndim);
  BorrowOptions options{.device = device_from(*tensor), .release = [tensor] {
                          if (tensor->deleter != nullptr) tensor->deleter(tensor);
                        }};
  if (given.strides != nullptr) options.strides.assign(given.strides, given.strides + given.ndim);
  const auto* data = static_cast<const std::byte*>(given.data);
  return borrowed("from_dlpack", data != nullptr ? data + given.byte_offset : nullptr,
                  dtype_from(given.dtype), std::vector(given.shape, given.shape + given.ndim),
                  std::move(options));
}

DLManagedTensor* to_dlpack(const Tensor& x) {
  using namespace detail;
  auto* exported = new Exported{lent("to_dlpack", x), x.shape().lengths()};
  Lent& loan = exported->loan;
  // The offset is in the address, as NumPy and PyTorch put it and as every consumer takes it.
  exported->managed = {.dl_tensor = {.data = const_cast<void*>(loan.first.get()),
                                     .device = dlpack_device(loan.device),
                                     .ndim = x.rank(),
                                     .dtype = dlpack_type(x.dtype()),
                                     .shape = exported->lengths.data(),
                                     .strides = loan.strides.data()},
                       .manager_ctx = exported,
                       .deleter = Exported::destroy};
  return &exported->managed;
}

}  // namespace topos
