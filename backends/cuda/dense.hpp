#pragma once

// Dense products in NVIDIA's libraries, each of which is loaded on first use.

#include <memory>
#include <string>

#include "backends/gpu/driver/vendor/common.hpp"

namespace topos::plugin {

// Both throw `Unsupported` if the library is absent or has no kernel for the shape.

std::unique_ptr<DenseRoutine> make_gemm(int device, const abi::DenseShape& shape);
std::unique_ptr<DenseRoutine> make_convolution(int device, const abi::DenseShape& shape);

/// A library whose work the project's kernels can do if it is missing.
inline SharedLibrary optional_library(const std::string& name) {
  try {
    return SharedLibrary(name);
  } catch (const std::runtime_error& error) {
    throw Unsupported(error.what());
  }
}

/// Owns a descriptor. Its deleter is the library's function, whose status can only be success.
template <class Handle, class Status>
using Descriptor = std::unique_ptr<std::remove_pointer_t<Handle>, Status (*)(Handle)>;

}  // namespace topos::plugin
