#pragma once

// The functions that every driver plug-in defines, and the two tables that they fill. abi.h and
// links_abi.h describe them. They report a failure by throwing.

#include "backends/gpu/driver/abi.h"
#include "backends/gpu/driver/links_abi.h"
#include "backends/gpu/driver/plugin.hpp"

namespace topos::plugin {

void compiler_version(abi::Sink text);
void compiler_identity(abi::Sink text);
void compile(const abi::Compilation* compilation, abi::Sink output);
void check_architecture(const char* architecture);

void device_count(int* count);
void properties(int device, abi::Properties* result);

void allocate(int device, std::size_t bytes, void** address);
void release(int device, void* address);
void allocate_pinned(int device, std::size_t bytes, void** address);
void release_pinned(int device, void* address);
void copy(int device, abi::Stream* stream, abi::Direction direction, void* to, const void* from,
          std::size_t bytes);
void fill(int device, abi::Stream* stream, void* to, std::uint8_t value, std::size_t bytes);

void synchronize(int device);
void create_stream(int device, abi::Stream** stream);
void destroy_stream(int device, abi::Stream* stream);
void wait_for_stream(int device, abi::Stream* stream);

void create_event(int device, bool timed, abi::Event** event);
void destroy_event(int device, abi::Event* event);
void record_event(int device, abi::Stream* stream, abi::Event* event);
void order_after_event(int device, abi::Stream* stream, abi::Event* event);
void query_event(int device, abi::Event* event, bool* done);
void wait_for_event(int device, abi::Event* event);
void elapsed_seconds(int device, abi::Event* start, abi::Event* stop, double* seconds);

void begin_capture(int device, abi::Stream* stream);
void end_capture(int device, abi::Stream* stream, abi::Graph** graph, std::size_t* nodes);
void destroy_graph(int device, abi::Graph* graph);
void replay(int device, abi::Stream* stream, abi::Graph* graph);

void load_module(int device, const void* code, std::size_t bytes, abi::Module** module);
void unload_module(int device, abi::Module* module);
void find_kernel(int device, abi::Module* module, const char* name, std::size_t shared_bytes,
                 abi::Kernel** kernel);
void launch(int device, abi::Stream* stream, abi::Kernel* kernel, const abi::Launch* shape,
            const void* arguments, std::size_t argument_bytes);

void load_spmm();
void prepare_spmm(int device, abi::Stream* stream, const abi::SpmmShape* shape,
                  const abi::SpmmOperands* operands, abi::Spmm** spmm);
void destroy_spmm(int device, abi::Spmm* spmm);
void run_spmm(int device, abi::Stream* stream, abi::Spmm* spmm, const abi::SpmmOperands* operands);

void prepare_dense(int device, const abi::DenseShape* shape, abi::Dense** dense,
                   std::size_t* workspace_bytes);
void destroy_dense(int device, abi::Dense* dense);
void run_dense(int device, abi::Stream* stream, abi::Dense* dense,
               const abi::DenseOperands* operands);

void sort_scratch_bytes(int device, std::int64_t count, std::int32_t key_count, std::size_t* bytes);
void sort_by_key(int device, abi::Stream* stream, const abi::KeySort* sort, void* scratch,
                 std::size_t scratch_bytes);

void card_address(int device, abi::CardAddress* address);
void make_ticket(int device, abi::Ticket* ticket);
void open_links(const abi::Ticket* ticket, int count, const abi::Seat* seats, int own,
                abi::Link** opened);
void destroy_link(int device, abi::Link* link);
void exchange(int device, abi::Stream* stream, abi::Link* link, abi::Parcels sends,
              abi::Parcels receives);
void finish_links();

template <class Guard, auto Function>
struct Guarded;

template <class Guard, class... Args, void (*Function)(int, Args...)>
struct Guarded<Guard, Function> {
  static void call(int device, Args... args) {
    const Guard guard(device);
    Function(device, args...);
  }
};

/// `Function`, during which a `Guard` of its device lives.
template <class Guard, auto Function>
inline constexpr auto kGuarded = &Guarded<Guard, Function>::call;

/// `Guard` gives the calling thread the use of a device. An entry that is not guarded here makes
/// its own, if and when it needs one.
template <class Guard>
constexpr abi::Table driver_table(const char* const* exact_options) {
  return {
      .version = abi::kVersion,
      .last_error = last_error,
      .exact_options = exact_options,
      .compiler_version = kReporting<compiler_version>,
      .compiler_identity = kReporting<compiler_identity>,
      .compile = kReporting<compile>,
      .check_architecture = kReporting<check_architecture>,
      .device_count = kReporting<device_count>,
      .properties = kReporting<properties>,
      .synchronize = kReporting<kGuarded<Guard, synchronize>>,
      .allocate = kReporting<kGuarded<Guard, allocate>>,
      .release = kIgnoring<kGuarded<Guard, release>>,
      .allocate_pinned = kReporting<kGuarded<Guard, allocate_pinned>>,
      .release_pinned = kIgnoring<kGuarded<Guard, release_pinned>>,
      .create_stream = kReporting<kGuarded<Guard, create_stream>>,
      .destroy_stream = kIgnoring<kGuarded<Guard, destroy_stream>>,
      .wait_for_stream = kReporting<kGuarded<Guard, wait_for_stream>>,
      .copy = kReporting<kGuarded<Guard, copy>>,
      .fill = kReporting<kGuarded<Guard, fill>>,
      .create_event = kReporting<kGuarded<Guard, create_event>>,
      .destroy_event = kIgnoring<kGuarded<Guard, destroy_event>>,
      .record_event = kReporting<kGuarded<Guard, record_event>>,
      .order_after_event = kReporting<kGuarded<Guard, order_after_event>>,
      .query_event = kReporting<kGuarded<Guard, query_event>>,
      .wait_for_event = kReporting<kGuarded<Guard, wait_for_event>>,
      .elapsed_seconds = kReporting<kGuarded<Guard, elapsed_seconds>>,
      .load_module = kReporting<kGuarded<Guard, load_module>>,
      .unload_module = kIgnoring<kGuarded<Guard, unload_module>>,
      .find_kernel = kReporting<kGuarded<Guard, find_kernel>>,
      .launch = kReporting<kGuarded<Guard, launch>>,
      .begin_capture = kReporting<kGuarded<Guard, begin_capture>>,
      .end_capture = kReporting<end_capture>,
      .destroy_graph = kIgnoring<kGuarded<Guard, destroy_graph>>,
      .replay = kReporting<kGuarded<Guard, replay>>,
      .load_spmm = kReporting<load_spmm>,
      .prepare_spmm = kReporting<kGuarded<Guard, prepare_spmm>>,
      .destroy_spmm = kIgnoring<kGuarded<Guard, destroy_spmm>>,
      .run_spmm = kReporting<kGuarded<Guard, run_spmm>>,
      .prepare_dense = kReporting<prepare_dense>,
      .destroy_dense = kIgnoring<kGuarded<Guard, destroy_dense>>,
      .run_dense = kReporting<kGuarded<Guard, run_dense>>,
      .sort_scratch_bytes = kReporting<sort_scratch_bytes>,
      .sort_by_key = kReporting<kGuarded<Guard, sort_by_key>>,
  };
}

inline constexpr abi::Links kLinks{
    .version = abi::kLinksVersion,
    .address = kReporting<card_address>,
    .make_ticket = kReporting<make_ticket>,
    .open = kReporting<open_links>,
    .destroy = kIgnoring<destroy_link>,
    .exchange = kReporting<exchange>,
    .finish = kReporting<finish_links>,
};

}  // namespace topos::plugin
