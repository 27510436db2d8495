#include "backends/gpu/driver/loader.hpp"
#include "core/transport/wire.h"
#include "core/upcalls.hpp"

namespace topos::detail {

const abi::Wire& load_wire() {
  return *gpu::load_table<abi::Wire>("mpi", abi::kWireEntryPoint, abi::kWireVersion,
                                     gpu::plugin_directories());
}

}  // namespace topos::detail
