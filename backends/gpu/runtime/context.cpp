#include "backends/gpu/runtime/context.hpp"

#include <cstdlib>

#include "backends/gpu/driver/loader.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail::gpu {
namespace {

const abi::Ranges* ranges_of(DriverKind kind) {
  if (kind != DriverKind::cuda) return nullptr;
  const auto* table = load_table<abi::Ranges>(to_string(kind), abi::kRangesEntryPoint,
                                              abi::kRangesVersion, plugin_directories());
  return table->push != nullptr ? table : nullptr;
}

bool nvtx_is_asked_for() {
  const char* const variable = std::getenv("TOPOS_NVTX");
  const std::string_view text = variable != nullptr ? variable : "";
  if (text != "1" && text != "0" && !text.empty())
    fail("TOPOS_NVTX: found {:?}; expected 0 or 1", text);
  return text == "1";
}

}  // namespace

Context::Context(DeviceId device_id, const Device& card)
    : id(device_id),
      device(card),
      streams(device_id, card),
      ranges(ranges_of(card.driver->kind())),
      marks_every_call(nvtx_is_asked_for() && card.driver->kind() == DriverKind::cuda),
      chain_edges(card, sizeof(std::int64_t)) {
  if (marks_every_call && ranges == nullptr)
    fail<DeviceError>("{}: TOPOS_NVTX is 1, but the plug-in was built without NVTX's headers", id);
  Submission submission(streams);
  submission.stream().fill(chain_edges.data(), 0, chain_edges.size());
  submission.wait();
}

Compiled Context::compile(const std::string& source) {
  Compiled compiled = device.driver->compile(source, device.architecture);
  if (compiled.ran_compiler) ++compilations;
  return compiled;
}

std::int64_t Context::read_chain_edges(Submission& submission) const {
  std::int64_t edges = 0;
  submission.stream().download(&edges, chain_edges.data(), sizeof(edges));
  submission.wait();
  return edges;
}

void Context::wait_and_check(Submission& submission, const ErrorWord* error) {
  kernels::Fault fault{kernels::kNoFault};
  if (error != nullptr && !error->is_clear) {
    submission.stream().download(&fault, submission.use(*error->word), sizeof(fault));
  }
  submission.wait();
  if (error == nullptr) return;
  unread.remove(*error);
  if (fault.word != kernels::kNoFault) conditions.raise(fault);
  error->is_clear = true;
}

void Context::throw_unread_fault() {
  const std::vector<DeviceBufferRef> words = unread.take();
  if (words.empty()) return;
  // Another thread may have merged into one of them since the device was last waited for.
  streams.synchronize();
  std::vector<kernels::Fault> faults(words.size());
  Submission submission(streams);
  for (std::size_t i = 0; i < words.size(); ++i)
    submission.stream().download(&faults[i], submission.use(*words[i]), sizeof(kernels::Fault));
  submission.wait();
  for (const kernels::Fault& fault : faults) {
    if (fault.word != kernels::kNoFault) conditions.raise(fault);
  }
}

}  // namespace topos::detail::gpu
