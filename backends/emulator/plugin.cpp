// The emulator's function table: streams, events and graphs, and the rules that a card's runtime
// enforces on them.

#include "backends/gpu/driver/plugin.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <mutex>
#include <set>
#include <vector>

#include "backends/emulator/compiler.hpp"
#include "backends/emulator/dense.hpp"
#include "backends/emulator/devices.hpp"
#include "backends/emulator/memory.hpp"
#include "backends/emulator/module.hpp"
#include "backends/emulator/queue.hpp"
#include "backends/emulator/routines.hpp"

namespace topos::abi {

struct Stream {
  struct Capture {
    std::vector<emulator::Operation> operations;
    /// The call that spoiled the capture, if one did.
    const char* forbidden;
  };
  std::shared_ptr<emulator::Queue> queue = std::make_shared<emulator::Queue>();
  std::optional<Capture> capture;
};

struct Event {
  using Time = std::chrono::steady_clock::time_point;
  bool timed = false;
  bool queried = false;
  emulator::Mark mark;
  std::shared_ptr<Time> time;
};

struct Graph {
  std::shared_ptr<const std::vector<emulator::Operation>> operations;
  emulator::Mark last_replay;
};

struct Spmm {
  std::shared_ptr<const SpmmShape> shape;
};

struct Dense {
  DenseShape shape;
};

}  // namespace topos::abi

namespace topos::emulator {
namespace {

using plugin::fail;

struct Device {
  Heap memory;
  Heap pinned;
  std::set<std::shared_ptr<Queue>> queues;

  Heap& heap(abi::Memory kind) { return kind == abi::Memory::device ? memory : pinned; }

  /// Faults stay with their streams, to be reported by a wait.
  void finish() {
    for (const std::shared_ptr<Queue>& queue : queues) {
      queue->advance(queue->end());
    }
  }
};

/// Never destroyed: destructors of statics may still free device memory.
Device& state(int device) {
  static auto* const devices = new std::array<Device, kDeviceCount>;
  return devices->at(device);
}

/// Held by every call but the compiler's, so kernels run one at a time.
std::mutex device_mutex;

thread_local abi::Stream* capturing = nullptr;

/// Spoils this thread's capture, if it has one, and says whether it did.
bool spoil_capture(const char* call) {
  if (capturing != nullptr) {
    capturing->capture->forbidden = call;
  }
  return capturing != nullptr;
}

void forbid_in_capture(const char* call) {
  if (spoil_capture(call)) {
    fail("{} is not allowed while a graph is being captured", call);
  }
}

void enqueue(abi::Stream* stream, Operation operation) {
  if (stream->capture) {
    stream->capture->operations.push_back(std::move(operation));
  } else {
    stream->queue->push(std::move(operation));
  }
}

void require_device_memory(int device, const char* role, const void* address, std::size_t bytes) {
  if (!state(device).memory.holds(address, bytes)) {
    fail("the {} bytes of {} are not within one allocation on the device", bytes, role);
  }
}

/// Checks once now, as a runtime would, and again before the work, when the memory may be gone.
template <class Check, class Work>
void enqueue_checked(abi::Stream* stream, Check check, Work work) {
  check();
  enqueue(stream, [check, work] {
    check();
    work();
  });
}

void device_count(int* count) { *count = kDeviceCount; }

void properties(int device, abi::Properties* result) {
  plugin::set_text(result->name, card(device).name);
  plugin::set_text(result->architecture, card(device).architecture);
  plugin::set_text(result->driver_version, TOPOS_VERSION);
  plugin::set_text(result->runtime_version, TOPOS_VERSION);
  result->limits = card(device).limits;
  result->limits.memory_bytes = memory_limit();
  result->captures_graphs = true;
}

void synchronize(int device) {
  forbid_in_capture("waiting for the device");
  state(device).finish();
  for (const std::shared_ptr<Queue>& queue : state(device).queues) {
    queue->report();
  }
}

void allocate(int device, abi::Memory kind, std::size_t bytes, void** address) {
  forbid_in_capture("allocating");
  *address = state(device).heap(kind).allocate(bytes, memory_limit());
}

void release(int device, abi::Memory kind, void* address) {
  spoil_capture("freeing memory");
  state(device).finish();
  state(device).heap(kind).release(address);
}

/// Destroys what pending work may still use.
template <class Handle>
void destroy_after_work(int device, Handle* handle) {
  spoil_capture("destroying a module, a graph or a product");
  state(device).finish();
  delete handle;
}

void create_stream(int device, abi::Stream** stream) {
  *stream = new abi::Stream;
  state(device).queues.insert((*stream)->queue);
}

void destroy_stream(int device, abi::Stream* stream) {
  stream->queue->advance(stream->queue->end());
  state(device).queues.erase(stream->queue);
  delete stream;
}

void wait_for_stream(int /*device*/, abi::Stream* stream) {
  forbid_in_capture("waiting for a stream");
  Mark::end_of(stream->queue).wait();
}

void copy(int device, abi::Stream* stream, abi::Direction direction, void* to, const void* from,
          std::size_t bytes) {
  const bool uploads = direction == abi::Direction::upload;
  const bool downloads = direction == abi::Direction::download;
  const bool needs_pinned = stream->capture && (uploads || downloads);
  const auto check = [=] {
    if (!downloads) {
      require_device_memory(device, "a copy's destination", to, bytes);
    }
    if (!uploads) {
      require_device_memory(device, "a copy's source", from, bytes);
    }
    if (needs_pinned && !state(device).pinned.holds(uploads ? from : to, bytes)) {
      fail("a copy in a graph needs pinned host memory");
    }
    const auto [low, high] =
        std::minmax({reinterpret_cast<std::uintptr_t>(to), reinterpret_cast<std::uintptr_t>(from)});
    if (high - low < bytes) {
      fail("a copy of {} bytes has ends that are only {} bytes apart", bytes, high - low);
    }
  };
  enqueue_checked(stream, check, [=] { std::memcpy(to, from, bytes); });
}

void fill(int device, abi::Stream* stream, void* to, std::uint8_t value, std::size_t bytes) {
  enqueue_checked(
      stream, [=] { require_device_memory(device, "a fill", to, bytes); },
      [=] { std::memset(to, value, bytes); });
}

void create_event(int /*device*/, bool timed, abi::Event** event) {
  *event = new abi::Event{.timed = timed};
}

void destroy_event(int /*device*/, abi::Event* event) { delete event; }

void record_event(int /*device*/, abi::Stream* stream, abi::Event* event) {
  if (stream->capture) {
    forbid_in_capture("recording an event");
  }
  if (event->timed) {
    event->time = std::make_shared<abi::Event::Time>();
    stream->queue->push([time = event->time] { *time = std::chrono::steady_clock::now(); });
  }
  event->mark = Mark::end_of(stream->queue);
  event->queried = false;
}

void order_after(abi::Stream* stream, const Mark& mark) {
  if (mark.queue != stream->queue && !mark.reached()) {
    stream->queue->push([mark] { mark.wait(); });
  }
}

void order_after_event(int /*device*/, abi::Stream* stream, abi::Event* event) {
  if (stream->capture) {
    forbid_in_capture("waiting for an event");
  }
  order_after(stream, event->mark);
}

/// The second query does the work, so that a loop which polls comes to an end.
void query_event(int /*device*/, abi::Event* event, bool* done) {
  forbid_in_capture("querying an event");
  if (std::exchange(event->queried, true) && event->mark.queue) {
    event->mark.queue->advance(event->mark.position);
  }
  *done = event->mark.reached();
}

void wait_for_event(int /*device*/, abi::Event* event) {
  forbid_in_capture("waiting for an event");
  event->mark.wait();
}

void elapsed_seconds(int /*device*/, abi::Event* start, abi::Event* stop, double* seconds) {
  if (!start->time || !stop->time || !start->mark.reached() || !stop->mark.reached()) {
    fail("the time between two events needs both to be timed, recorded and done");
  }
  *seconds = std::chrono::duration<double>(*stop->time - *start->time).count();
}

void load_module(int /*device*/, const void* code, std::size_t bytes, abi::Module** module) {
  *module = new abi::Module({static_cast<const char*>(code), bytes});
}

void find_kernel(int device, abi::Module* module, const char* name, std::size_t shared_bytes,
                 abi::Kernel** kernel) {
  forbid_in_capture("loading a kernel");
  *kernel = &module->find(card(device), name, shared_bytes);
}

void launch(int device, abi::Stream* stream, abi::Kernel* kernel, const abi::Launch* shape,
            const void* arguments, std::size_t argument_bytes) {
  const Grid grid = kernel->plan(card(device), *shape, argument_bytes);
  const auto* first = static_cast<const std::byte*>(arguments);
  enqueue(stream, [device, grid, name = kernel->name, library = kernel->library,
                   frozen = std::vector(first, first + argument_bytes)] {
    if (library.expired()) {
      fail("kernel {}: its module has been unloaded", name);
    }
    try {
      run_grid(grid, frozen.data());
    } catch (const std::exception& error) {
      state(device).memory.intact();
      fail("kernel {}: {}", name, error.what());
    }
    if (!state(device).memory.intact()) {
      fail("kernel {}: a thread wrote outside an allocation", name);
    }
  });
}

void begin_capture(int /*device*/, abi::Stream* stream) {
  forbid_in_capture("another capture");
  stream->capture = abi::Stream::Capture{};
  capturing = stream;
}

void end_capture(int /*device*/, abi::Stream* stream, abi::Graph** graph, std::size_t* nodes) {
  abi::Stream::Capture capture = std::exchange(stream->capture, std::nullopt).value();
  capturing = nullptr;
  if (capture.forbidden != nullptr) {
    fail("the capture was spoiled by {}", capture.forbidden);
  }
  *nodes = capture.operations.size();
  *graph = new abi::Graph{std::make_shared<std::vector<Operation>>(std::move(capture.operations))};
}

void replay(int /*device*/, abi::Stream* stream, abi::Graph* graph) {
  if (stream->capture) {
    forbid_in_capture("replaying a graph");
  }
  order_after(stream, graph->last_replay);
  stream->queue->push([operations = graph->operations] {
    for (const Operation& operation : *operations) {
      operation();
    }
  });
  graph->last_replay = Mark::end_of(stream->queue);
}

void load_spmm() {}

void require_operand(int device, const char* role, const void* address, std::size_t bytes,
                     std::size_t alignment = 16) {
  require_device_memory(device, role, address, bytes);
  if (reinterpret_cast<std::uintptr_t>(address) % alignment != 0) {
    fail("the address of {} is not a multiple of {}", role, alignment);
  }
}

void check_spmm(int device, const abi::SpmmShape& shape, const abi::SpmmOperands& operands) {
  const std::size_t scalar = shape.scalar == abi::Scalar::f32 ? sizeof(float) : sizeof(double);
  const std::size_t index = sizeof(std::int32_t);
  require_device_memory(device, "the offsets", shape.offsets, index * shape.rows + index);
  require_device_memory(device, "the columns", shape.columns, index * shape.entries);
  require_operand(device, "the values", operands.values, scalar * shape.entries);
  require_operand(device, "the dense operand", operands.dense, scalar * shape.inner * shape.width);
  require_operand(device, "the result", operands.result, scalar * shape.rows * shape.width);
}

void prepare_spmm(int device, abi::Stream* stream, const abi::SpmmShape* shape,
                  const abi::SpmmOperands* operands, abi::Spmm** spmm) {
  wait_for_stream(device, stream);
  check_spmm(device, *shape, *operands);
  *spmm = new abi::Spmm{std::make_shared<abi::SpmmShape>(*shape)};
}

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

/// It needs none, but asks for a workspace and overwrites it, as a card would.
constexpr std::size_t kDenseWorkspaceBytes = 4096;

void prepare_dense(int /*device*/, const abi::DenseShape* shape, abi::Dense** dense,
                   std::size_t* workspace_bytes) {
  forbid_in_capture("preparing a product");
  check_dense(*shape);
  *dense = new abi::Dense{*shape};
  *workspace_bytes = kDenseWorkspaceBytes;
}

void run_dense(int device, abi::Stream* stream, abi::Dense* dense,
               const abi::DenseOperands* given) {
  const auto check = [device, bytes = bytes_of(dense->shape), operands = *given] {
    constexpr std::size_t kWorkspaceAlignment = 256;
    require_operand(device, "the left factor", operands.left, bytes.left);
    require_operand(device, "the right factor", operands.right, bytes.right);
    require_operand(device, "the result", operands.result, bytes.result);
    require_operand(device, "the workspace", operands.workspace, kDenseWorkspaceBytes,
                    kWorkspaceAlignment);
  };
  enqueue_checked(stream, check, [shape = dense->shape, operands = *given] {
    multiply(shape, operands);
    std::memset(operands.workspace, kPoison, kDenseWorkspaceBytes);
  });
}

/// It needs none, but asks for some and overwrites it, as a card would.
void sort_scratch_bytes(int /*device*/, std::int64_t count, std::int32_t /*key_count*/,
                        std::size_t* bytes) {
  *bytes = count * sizeof(std::int32_t);
}

void sort_by_key(int device, abi::Stream* stream, const abi::KeySort* request, void* scratch,
                 std::size_t scratch_bytes) {
  const abi::KeySort sort = *request;
  const auto check = [=] {
    const std::size_t position = sizeof(std::int64_t);
    require_device_memory(device, "the keys", sort.keys, sizeof(std::int32_t) * sort.count);
    require_device_memory(device, "the permutation", sort.permutation, position * sort.count);
    require_device_memory(device, "the offsets", sort.offsets,
                          position * sort.key_count + position);
    require_device_memory(device, "the scratch memory", scratch, scratch_bytes);
  };
  enqueue_checked(stream, check, [=] {
    std::memset(scratch, kPoison, scratch_bytes);
    sort_keys(sort);
  });
}

template <auto Function>
struct Locked;

template <class... Args, void (*Function)(Args...)>
struct Locked<Function> {
  static void call(Args... args) {
    const std::lock_guard lock(device_mutex);
    Function(args...);
  }
};

template <auto Function>
constexpr auto kReporting = plugin::kReporting<&Locked<Function>::call>;

template <auto Function>
constexpr auto kIgnoring = plugin::kIgnoring<&Locked<Function>::call>;

constexpr abi::Table kTable{
    .version = abi::kVersion,
    .last_error = plugin::last_error,
    .exact_options = kExactOptions,
    .compiler_version = plugin::kReporting<compiler_version>,
    .compiler_identity = plugin::kReporting<compiler_identity>,
    .compile = plugin::kReporting<compile>,
    .device_count = kReporting<device_count>,
    .properties = kReporting<properties>,
    .synchronize = kReporting<synchronize>,
    .allocate = kReporting<allocate>,
    .release = kIgnoring<release>,
    .create_stream = kReporting<create_stream>,
    .destroy_stream = kIgnoring<destroy_stream>,
    .wait_for_stream = kReporting<wait_for_stream>,
    .copy = kReporting<copy>,
    .fill = kReporting<fill>,
    .create_event = kReporting<create_event>,
    .destroy_event = kIgnoring<destroy_event>,
    .record_event = kReporting<record_event>,
    .order_after_event = kReporting<order_after_event>,
    .query_event = kReporting<query_event>,
    .wait_for_event = kReporting<wait_for_event>,
    .elapsed_seconds = kReporting<elapsed_seconds>,
    .load_module = kReporting<load_module>,
    .unload_module = kIgnoring<destroy_after_work<abi::Module>>,
    .find_kernel = kReporting<find_kernel>,
    .launch = kReporting<launch>,
    .begin_capture = kReporting<begin_capture>,
    .end_capture = kReporting<end_capture>,
    .destroy_graph = kIgnoring<destroy_after_work<abi::Graph>>,
    .replay = kReporting<replay>,
    .load_spmm = kReporting<load_spmm>,
    .prepare_spmm = kReporting<prepare_spmm>,
    .destroy_spmm = kIgnoring<destroy_after_work<abi::Spmm>>,
    .run_spmm = kReporting<run_spmm>,
    .prepare_dense = kReporting<prepare_dense>,
    .destroy_dense = kIgnoring<destroy_after_work<abi::Dense>>,
    .run_dense = kReporting<run_dense>,
    .sort_scratch_bytes = kReporting<sort_scratch_bytes>,
    .sort_by_key = kReporting<sort_by_key>,
};

}  // namespace
}  // namespace topos::emulator

TOPOS_DRIVER_ENTRY { return &topos::emulator::kTable; }
