#include "backends/gpu/driver/loader.hpp"
#include "core/transport/wire.h"
#include "core/upcalls.hpp"

namespace topos::detail {

const abi::Wire& load_wire() {
  return *static_cast<const abi::Wire*>(
      gpu::load_table("mpi", abi::kWireEntryPoint, abi::kWireVersion, gpu::plugin_directories()));
}

}  // namespace topos::detail
