// The classes of driver.hpp that own a plug-in's handles.

#include <utility>

#include "backends/gpu/driver/driver.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail::gpu {
namespace {

/// The least that any supported card and toolkit allows.
constexpr std::size_t kMaxArgumentBytes = 4096;

const abi::Table& table(const Device& device) { return device.driver->table(); }

/// Calls a function of the device's plug-in, and throws if it fails.
template <class Function, class... Args>
void call(const Device& device, Function abi::Table::* function, Args... args) {
  device.refuse_if_inherited();
  device.check((table(device).*function)(device.index, args...));
}

/// Calls a function whose last argument receives a new handle.
template <class Handle, class Create, class... Args>
Owned<Handle> create(const Device& device, Create abi::Table::* function,
                     void (*abi::Table::*destroy)(int, Handle*), Args... args) {
  Handle* handle = nullptr;
  call(device, function, args..., &handle);
  return {device, handle, table(device).*destroy};
}

/// Checked here because the vendors either say only "invalid value" or, in HIP's case, wrap around.
void check_launch(const Device& device, const Launch& launch, std::size_t argument_bytes) {
  const Limits& limits = device.limits;
  constexpr std::pair<char, std::uint32_t Dim3::*> kAxes[] = {
      {'x', &Dim3::x}, {'y', &Dim3::y}, {'z', &Dim3::z}};
  std::uint64_t threads = 1;
  for (const auto& [name, axis] : kAxes) {
    const std::uint64_t grid = launch.grid.*axis;
    const std::uint64_t block = launch.block.*axis;
    if (grid == 0 || grid > limits.grid.*axis) {
      fail<DeviceError>("{}: launch: the grid has {} blocks along {}, expected 1 to {}", device.id,
                        grid, name, limits.grid.*axis);
    }
    if (block == 0 || block > limits.block.*axis) {
      fail<DeviceError>("{}: launch: a block has {} threads along {}, expected 1 to {}", device.id,
                        block, name, limits.block.*axis);
    }
    if (grid * block > limits.threads_per_axis) {
      fail<DeviceError>("{}: launch: the grid has {} threads along {}, expected at most {}",
                        device.id, grid * block, name, limits.threads_per_axis);
    }
    threads *= block;
  }
  if (std::cmp_greater(threads, limits.threads_per_block)) {
    fail<DeviceError>("{}: launch: a block has {} threads, expected at most {}", device.id, threads,
                      limits.threads_per_block);
  }
  if (argument_bytes > kMaxArgumentBytes) {
    fail<DeviceError>("{}: launch: the arguments take {} bytes, expected at most {}", device.id,
                      argument_bytes, kMaxArgumentBytes);
  }
}

Owned<abi::Spmm> prepare_spmm(Stream& stream, const SpmmShape& shape,
                              const SpmmOperands& operands) {
  const Device& device = stream.device();
  if (shape.rows <= 0 || shape.inner <= 0 || shape.width <= 0 || shape.entries <= 0) {
    fail<DeviceError>(
        "{}: the vendor's sparse product got [{}, {}] with {} entries times [{}, {}], expected "
        "nothing empty",
        device.id, shape.rows, shape.inner, shape.entries, shape.inner, shape.width);
  }
  return create(device, &abi::Table::prepare_spmm, &abi::Table::destroy_spmm, stream.handle(),
                &shape, &operands);
}

}  // namespace

Allocation::Allocation(const Device& device, std::size_t bytes)
    : Owned(bytes == 0 ? Owned()
                       : create(device, &abi::Table::allocate, &abi::Table::release, bytes)),
      bytes_(bytes) {}

PinnedMemory::PinnedMemory(const Device& device, std::size_t bytes)
    : Owned(create(device, &abi::Table::allocate_pinned, &abi::Table::release_pinned, bytes)) {}

Module::Module(const Device& device, const Compiled& compiled)
    : code_(compiled.code),
      loaded_(create(device, &abi::Table::load_module, &abi::Table::unload_module, code_->data(),
                     code_->size())) {}

Kernel Module::kernel(const std::string& name, std::size_t shared_bytes) const {
  const Device& device = loaded_.device();
  if (shared_bytes > device.limits.shared_bytes_per_block) {
    fail<DeviceError>("{}: kernel {} asks for {} bytes of shared memory, but a block may have {}",
                      device.id, name, shared_bytes, device.limits.shared_bytes_per_block);
  }
  device.refuse_if_inherited();
  Kernel kernel;
  device.driver->check(table(device).find_kernel(device.index, loaded_.handle(), name.c_str(),
                                                 shared_bytes, &kernel.handle),
                       fmt::format("{}: kernel {}", device.id, name));
  return kernel;
}

Event::Event(const Device& device, Timing timing)
    : Owned(create(device, &abi::Table::create_event, &abi::Table::destroy_event,
                   timing == Timing::on)) {}

bool Event::done() const {
  bool done = false;
  call(device(), &abi::Table::query_event, handle(), &done);
  return done;
}

void Event::wait() const { call(device(), &abi::Table::wait_for_event, handle()); }

double Event::seconds_since(const Event& start) const {
  double seconds = 0;
  call(device(), &abi::Table::elapsed_seconds, start.handle(), handle(), &seconds);
  return seconds;
}

Spmm::Spmm(Stream& stream, const SpmmShape& shape, const SpmmOperands& operands)
    : Owned(prepare_spmm(stream, shape, operands)) {}

Dense::Dense(const Device& device, const DenseShape& shape) {
  abi::Dense* dense = nullptr;
  call(device, &abi::Table::prepare_dense, &shape, &dense, &workspace_bytes_);
  Owned::operator=({device, dense, table(device).destroy_dense});
}

Stream::Stream(const Device& device)
    : Owned(create(device, &abi::Table::create_stream, &abi::Table::destroy_stream)) {}

Stream::Stream(const Device& device, abi::Stream* borrowed)
    : Owned(device, borrowed, [](int /*device*/, abi::Stream* /*kept*/) {}) {}

/// Puts one operation in the stream. If that fails, the stream is drained before the error is
/// thrown: earlier downloads may write to memory that the error is about to free, and other streams
/// must not run ahead of an event that was never recorded.
template <class Function, class... Args>
void Stream::submit(Function abi::Table::* function, Args... args) {
  try {
    call(device(), function, handle(), args...);
  } catch (const DeviceError&) {
    drain();
    throw;
  }
  ++enqueued_;
}

void Stream::transfer(abi::Direction direction, void* to, const void* from, std::size_t bytes) {
  if (bytes != 0) {
    submit(&abi::Table::copy, direction, to, from, bytes);
    if (direction != abi::Direction::within_device) crossed_bytes_ += bytes;
  }
}

void Stream::upload(void* to, const void* from, std::size_t bytes) {
  transfer(abi::Direction::upload, to, from, bytes);
}

void Stream::download(void* to, const void* from, std::size_t bytes) {
  transfer(abi::Direction::download, to, from, bytes);
}

void Stream::copy(void* to, const void* from, std::size_t bytes) {
  transfer(abi::Direction::within_device, to, from, bytes);
}

void Stream::fill(void* to, std::uint8_t value, std::size_t bytes) {
  if (bytes != 0) {
    submit(&abi::Table::fill, to, value, bytes);
  }
}

void Stream::launch(Kernel kernel, const Launch& launch, const void* arguments, std::size_t bytes) {
  check_launch(device(), launch, bytes);
  submit(&abi::Table::launch, kernel.handle, &launch, arguments, bytes);
}

void Stream::spmm(const Spmm& spmm, const SpmmOperands& operands) {
  submit(&abi::Table::run_spmm, spmm.handle(), &operands);
}

void Stream::dense(const Dense& dense, const DenseOperands& operands) {
  submit(&abi::Table::run_dense, dense.handle(), &operands);
}

void Stream::sort_by_key(const KeySort& sort, void* scratch, std::size_t scratch_bytes) {
  if (sort.count == 0) {
    fill(sort.offsets, 0, (sort.key_count + std::size_t{1}) * sizeof(*sort.offsets));
    return;
  }
  const std::size_t needed = device().sort_scratch_bytes(sort.count, sort.key_count);
  if (scratch_bytes < needed) {
    fail<DeviceError>("{}: sort_by_key: the scratch memory has {} bytes, expected at least {}",
                      device().id, scratch_bytes, needed);
  }
  submit(&abi::Table::sort_by_key, &sort, scratch, scratch_bytes);
}

void Stream::record(Event& event) { submit(&abi::Table::record_event, event.handle()); }

void Stream::order_after(const Event& event) {
  submit(&abi::Table::order_after_event, event.handle());
}

void Stream::wait() { call(device(), &abi::Table::wait_for_stream, handle()); }

void Stream::drain() const noexcept {
  if (!device().is_inherited()) table(device()).wait_for_stream(device().index, handle());
}

Graph Stream::capture(const std::function<void()>& enqueue) {
  if (!device().captures_graphs) {
    fail<DeviceError>("{}: runtime {} cannot capture launches in a graph", device().id,
                      device().runtime_version);
  }
  abi::Graph* captured = nullptr;
  std::size_t nodes = 0;
  const std::size_t before = enqueued_;
  call(device(), &abi::Table::begin_capture, handle());
  try {
    enqueue();
  } catch (...) {
    // The stream must leave capture mode, and the first error is the one that explains.
    if (table(device()).end_capture(device().index, handle(), &captured, &nodes) ==
        abi::Status::ok) {
      table(device()).destroy_graph(device().index, captured);
    }
    throw;
  }
  call(device(), &abi::Table::end_capture, handle(), &captured, &nodes);
  Graph graph(device(), captured, table(device()).destroy_graph);
  if (nodes < enqueued_ - before) {
    fail<DeviceError>("{}: the captured graph has {} nodes, expected at least {}", device().id,
                      nodes, enqueued_ - before);
  }
  return graph;
}

void Stream::replay(const Graph& graph) { submit(&abi::Table::replay, graph.handle()); }

}  // namespace topos::detail::gpu
