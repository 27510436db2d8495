#pragma once

// The entries of the emulator's two tables, which abi.h and links_abi.h describe. Each enforces the
// rules that a card's runtime does. All but `exchange` are called with `device_mutex` held.

#include "backends/gpu/driver/abi.h"
#include "backends/gpu/driver/links_abi.h"

namespace topos::emulator {

// transfers.cpp

void allocate(int device, std::size_t bytes, void** address);
void release(int device, void* address);
void allocate_pinned(int device, std::size_t bytes, void** address);
void release_pinned(int device, void* address);
void copy(int device, abi::Stream* stream, abi::Direction direction, void* to, const void* from,
          std::size_t bytes);
void fill(int device, abi::Stream* stream, void* to, std::uint8_t value, std::size_t bytes);

// streams.cpp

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

// launches.cpp

void load_module(int device, const void* code, std::size_t bytes, abi::Module** module);
void unload_module(int device, abi::Module* module);
void find_kernel(int device, abi::Module* module, const char* name, std::size_t shared_bytes,
                 abi::Kernel** kernel);
void launch(int device, abi::Stream* stream, abi::Kernel* kernel, const abi::Launch* shape,
            const void* arguments, std::size_t argument_bytes);

// libraries.cpp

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
void sort_by_key(int device, abi::Stream* stream, const abi::KeySort* request, void* scratch,
                 std::size_t scratch_bytes);

// exchange.cpp

void card_address(int device, abi::CardAddress* address);
void make_ticket(int device, abi::Ticket* ticket);
void open_links(const abi::Ticket* ticket, int count, const abi::Seat* seats, int own,
                abi::Link** opened);
void destroy_link(int device, abi::Link* link);
void exchange(int device, abi::Stream* stream, abi::Link* link, abi::Parcels sends,
              abi::Parcels receives);
void finish_links();

}  // namespace topos::emulator
