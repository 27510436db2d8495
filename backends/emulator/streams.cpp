// Streams, and the events and graphs that order and repeat their work.

#include <chrono>
#include <utility>

#include "backends/emulator/injection.hpp"
#include "backends/emulator/state.hpp"
#include "backends/gpu/driver/entries.hpp"

namespace topos::abi {

struct Event {
  using Time = std::chrono::steady_clock::time_point;
  bool timed = false;
  bool queried = false;
  plugin::Mark mark;
  std::shared_ptr<Time> time;
};

struct Graph {
  std::shared_ptr<const std::vector<plugin::Operation>> operations;
  plugin::Mark last_replay;
};

}  // namespace topos::abi

namespace topos::plugin {
namespace {

void order_after(abi::Stream* stream, const Mark& mark) {
  if (mark.queue != stream->queue && !mark.reached()) {
    stream->queue->push([mark] { mark.wait(); });
  }
}

/// CUDA lets an event outlive its stream, but HIP would read the freed stream.
const Mark& mark_of(int device, const abi::Event* event) {
  if (event->mark.queue && !state(device).queues.contains(event->mark.queue)) {
    fail("the event was recorded in a stream that has been destroyed");
  }
  return event->mark;
}

}  // namespace

void synchronize(int device) {
  forbid_in_capture("waiting for the device");
  ruin_captures(device);
  state(device).finish();
  for (const std::shared_ptr<Queue>& queue : state(device).queues) {
    queue->report();
  }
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

void order_after_event(int device, abi::Stream* stream, abi::Event* event) {
  if (stream->capture) {
    forbid_in_capture("waiting for an event");
  }
  order_after(stream, mark_of(device, event));
}

/// The second query does the work, so that a loop which polls comes to an end.
void query_event(int device, abi::Event* event, bool* done) {
  forbid_in_capture("querying an event");
  const Mark& mark = mark_of(device, event);
  if (std::exchange(event->queried, true) && mark.queue) {
    mark.queue->advance(mark.position);
  }
  *done = mark.reached();
}

void wait_for_event(int device, abi::Event* event) {
  forbid_in_capture("waiting for an event");
  mark_of(device, event).wait();
}

void elapsed_seconds(int /*device*/, abi::Event* start, abi::Event* stop, double* seconds) {
  if (!start->time || !stop->time || !start->mark.reached() || !stop->mark.reached()) {
    fail("the time between two events needs both to be timed, recorded and done");
  }
  *seconds = std::chrono::duration<double>(*stop->time - *start->time).count();
}

void begin_capture(int device, abi::Stream* stream) {
  forbid_in_capture("another capture");
  refuse_if_ruined(stream);
  state(device).capturing_streams.insert(stream);
  stream->capture = abi::Stream::Capture{};
  capturing = stream;
  if (is_capture_to_be_spoiled()) ruin_captures(device);
}

void end_capture(int device, abi::Stream* stream, abi::Graph** graph, std::size_t* nodes) {
  const std::lock_guard lock(device_mutex);
  abi::Stream::Capture capture = std::exchange(stream->capture, std::nullopt).value();
  capturing = nullptr;
  state(device).capturing_streams.erase(stream);
  refuse_if_ruined(stream);
  if (capture.forbidden != nullptr) {
    fail("the capture was spoiled by {}", capture.forbidden);
  }
  *nodes = capture.operations.size();
  *graph = new abi::Graph{std::make_shared<std::vector<Operation>>(std::move(capture.operations))};
}

void destroy_graph(int device, abi::Graph* graph) { destroy_after_work(device, graph); }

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

}  // namespace topos::plugin
