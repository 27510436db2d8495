#include "tests/backends/gpu/support.hpp"

#include <fmt/format.h>

#include "backends/gpu/runtime/executable.hpp"
#include "core/dispatch/site.hpp"
#include "core/plan/graph.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using namespace detail;

/// The sample's program as a backend is given it, and the leaves of its arguments.
std::pair<ClosedProgram, Tensors> trace(const Sample& sample) {
  const auto arguments = std::tie(sample.tensors, sample.matrices);
  const Call call = erase_call(sample.function, arguments);
  const ClosedProgram closed = lowered(trace_call(call, forms_of(call.arguments.tensors)).closed);
  Program program = *closed.program;
  const Graph graph(*closed.program);
  for (ValueId& output : program.outputs) output = graph.storage(output);
  return {prune({std::make_shared<const Program>(std::move(program)), closed.constants}),
          call.arguments.tensors};
}

}  // namespace

gpu::Schedule schedule_of(const Sample& sample, const gpu::Target& target) {
  return make_schedule(trace(sample).first, target);
}

std::string remarks_of(const gpu::Schedule& schedule) {
  return fmt::to_string(fmt::join(schedule.remarks, "\n"));
}

gpu::Target card_like(int warp_size) {
  return {gpu::find_devices(gpu::DriverKind::emulator).devices.at(warp_size == 32 ? 0 : 1).limits};
}

gpu::Target shrunk(gpu::Target target) {
  target.limits.multiprocessors = 2;
  return target;
}

SparseTensor layer_of(Random& random, std::int64_t width, std::int64_t terms, int members,
                      DType dtype) {
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> inputs;
  const std::int64_t groups = (width + members - 1) / members;
  std::vector<std::int64_t> starts(groups);
  for (std::int64_t& start : starts) start = random.integer(0, width - 1);
  for (std::int64_t output = 0; output < width; ++output) {
    const std::int64_t group = output % groups;
    const std::int64_t spacing = 1 + group % (width / terms);
    for (std::int64_t term = 0; term < terms; ++term) {
      inputs.push_back(static_cast<std::int32_t>((starts[group] + term * spacing) % width));
    }
    offsets.push_back(std::ssize(inputs));
  }
  return transposed(csr(offsets, inputs, random.tensor({width * terms}, dtype), {width, width}));
}

gpu::GpuBackend& GpuTest::backend() const {
  return dynamic_cast<gpu::GpuBackend&>(backend_of(device()));
}

std::string GpuTest::expect_bits(const Sample& sample, const gpu::Target& target) const {
  const auto [closed, leaves] = trace(sample);
  gpu::Schedule schedule = make_schedule(closed, target);
  std::string remarks = remarks_of(schedule);
  std::vector<Argument> arguments;
  for (const Tensor& leaf : leaves) {
    arguments.push_back(form_of(leaf).is_pattern() ? Argument(pattern_of(leaf))
                                                   : Argument(buffer_on(leaf, device())));
  }
  const std::vector<BufferRef> buffers =
      gpu::GpuExecutable(backend().context(), std::move(schedule), closed.constants).run(arguments);

  Tensors on_reference;
  for (const Tensor& tensor : sample.tensors) on_reference.push_back(tensor.to("reference"));
  const Tensors expected = jit(sample.function)(on_reference, sample.matrices);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Tensor found =
        host_tensor(expected[i].dtype(), expected[i].shape(), backend().download(buffers.at(i)));
    EXPECT_EQ(compare({found}, {expected[i]}).first_mismatch, "") << "result " << i << " of\n"
                                                                  << remarks;
  }
  return remarks;
}

gpu::Event GpuTest::mark() const {
  gpu::Event event(backend().context().device);
  gpu::Submission(backend().context().streams).mark(event);
  return event;
}

DeviceCounters GpuTest::cost_of(const std::function<void()>& action) const {
  const DeviceCounters before = counters(device());
  action();
  const DeviceCounters after = counters(device());
  return {.launches = after.launches - before.launches,
          .compilations = after.compilations - before.compilations,
          .allocations = after.allocations - before.allocations,
          .executed_edges = after.executed_edges - before.executed_edges,
          .live_bytes = after.live_bytes - before.live_bytes};
}

}  // namespace topos::test
