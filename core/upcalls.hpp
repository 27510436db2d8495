#pragma once

// The only calls that go from a lower layer of the library to a higher one. An operation must be
// able to run, and a tensor to be read, though both stand below the code that dispatches to
// devices. tests/layers/layers.py has the order of the layers, and fails on any other such call.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/tensor/buffer.hpp"
#include "core/tensor/function_ref.hpp"
#include "topos/api.hpp"
#include "topos/layouts.hpp"

namespace topos::abi {
struct Wire;
}

namespace topos::detail {

struct BackendFamily;
struct ClosedProgram;
class PatternBuilder;
class CallSignature;

// In dispatch/.

enum class Results : std::uint8_t { may_be_views, stored };

/// Runs a program that has no arguments. Its plan is cached by the program's structure, and takes
/// the constants at run time.
std::vector<Tensor> execute(const ClosedProgram& closed, Results results = Results::may_be_views);

/// Runs what `body` records, and traces it only if no plan is cached for `signature`.
std::vector<Tensor> execute(const CallSignature& signature, FunctionRef<std::vector<Tensor>()> body,
                            Results results = Results::may_be_views);

// In runtime/.

using topos::contiguous;
using topos::default_device;

/// What "auto" names.
DeviceId best_device();

/// A dense tensor's elements on the host. Waits for its device, and throws the faults of the work
/// that made it.
TOPOS_API HostBufferRef host_buffer(const Tensor& tensor);

/// A dense tensor's elements on `device`, in row-major order, copied there at most once.
BufferRef buffer_on(const Tensor& tensor, DeviceId device);

/// Null for a device whose memory is the host's.
PatternBuilder* pattern_builder_of(DeviceId device);

// In shard/.

/// A tensor of `Shards` as one of this process's devices holds it whole.
Tensor gathered(const Tensor& tensor);

/// Gives `copy`, which is about to move to `target`, the fingerprint of the uncommitted `original`.
/// So a tensor that moves across ranks many times is hashed once.
void pass_fingerprint(const Tensor& original, const Tensor& copy, const Placement& target);

// In backends/.

/// Every kind of device.
std::span<const BackendFamily> backends();

/// What an offline device may stand for, by its index.
std::vector<std::string_view> offline_architectures();

/// Loads the plug-in that joins processes, or throws DeviceError.
const abi::Wire& load_wire();

}  // namespace topos::detail
