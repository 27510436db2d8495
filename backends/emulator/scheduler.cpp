// A thread runs until it meets others: its warp at a shuffle, or its block at a barrier. A warp
// whose lanes have all met goes on at once, ahead of any other, so warps drift as far apart as the
// barriers let them. That is what exposes a missing barrier, and it keeps few stacks in the cache.

#include "backends/emulator/scheduler.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "backends/emulator/fiber.hpp"
#include "backends/emulator/memory.hpp"
#include "backends/gpu/driver/plugin.hpp"

namespace topos::plugin {
namespace {

using simt::Site;
using simt::emulated::Block;
using simt::emulated::Exchange;
using simt::emulated::kWidestWarp;
using simt::emulated::Thread;

constexpr std::size_t kDynamicSharedAlignment = 16;

enum class Scope { warp, block };

struct Meeting {
  Scope scope;
  Site site;

  bool operator==(const Meeting& other) const {
    return scope == other.scope && site.line == other.site.line &&
           (site.file == other.site.file || std::strcmp(site.file, other.site.file) == 0);
  }

  std::string describe() const {
    return fmt::format("the {} at {}:{}", scope == Scope::block ? "barrier" : "warp operation",
                       site.file, site.line);
  }
};

struct Warp {
  int lanes = 0;
  int arrived = 0;
  Meeting meeting{};
  std::array<Fiber*, kWidestWarp> waiting{};
  /// Two, because the first lane may reach the next meeting before the last has read this one.
  std::array<Exchange, 2> exchanges{};
  int parity = 0;
};

struct StaticShared {
  const void* key;
  Region region;
};

/// The fibers, which outlive launches since making one costs two system calls.
struct Workers {
  std::deque<Fiber> all;
  std::vector<Fiber*> idle;
};

class Scheduler : public Block {
 public:
  Scheduler(const Grid& job, const void* arguments)
      : Block{},
        kernel_(*job.kernel),
        arguments_(arguments),
        schedule_(job.schedule),
        static_shared_limit_(job.static_shared_limit),
        dynamic_shared_(job.launch.shared_bytes, kDynamicSharedAlignment) {
    size = {job.launch.block.x, job.launch.block.y, job.launch.block.z};
    grid = {job.launch.grid.x, job.launch.grid.y, job.launch.grid.z};
    dynamic_shared = dynamic_shared_.data();
    barrier = [](Block* block, bool predicate, Site site) {
      return static_cast<Scheduler*>(block)->meet_block(predicate, site);
    };
    exchange = [](Block* block, unsigned long long value, Site site) {
      return static_cast<Scheduler*>(block)->meet_warp(value, site);
    };
    static_shared = [](Block* block, const void* key, unsigned long bytes, unsigned alignment) {
      return static_cast<Scheduler*>(block)->find_static_shared(key, bytes, alignment);
    };
    misaligned = [](Block* block, const void* address, int bytes, Site site) {
      static_cast<Scheduler*>(block)->abandon(
          "misaligned access at {}:{}: the address is {} past a multiple of {}", site.file,
          site.line, reinterpret_cast<std::uintptr_t>(address) % bytes, bytes);
    };
    lay_out_threads();
  }

  void run() {
    active = this;
    const std::uint64_t count = std::uint64_t{grid.x} * grid.y * grid.z;
    const Schedule::Walk walk = schedule_.walk(count);
    std::uint64_t block = walk.first;
    for (std::uint64_t done = 0; done < count; ++done, block = (block + walk.step) % count) {
      index = unflatten(block, grid);
      run_block();
      if (!fault_.empty()) {
        workers() = {};
        fail("block ({}, {}, {}): {}", index.x, index.y, index.z, fault_);
      }
    }
  }

 private:
  static inline Scheduler* active = nullptr;

  static Workers& workers() {
    static auto* const instance = new Workers;
    return *instance;
  }

  static simt::Index unflatten(std::uint64_t flat, simt::Index extent) {
    return {static_cast<unsigned>(flat % extent.x),
            static_cast<unsigned>(flat / extent.x % extent.y),
            static_cast<unsigned>(flat / extent.x / extent.y)};
  }

  void lay_out_threads() {
    const int count = size.x * size.y * size.z;
    const int width = kernel_.warp_size;
    warps_.resize((count + width - 1) / width);
    for (int flat = 0; flat < count; ++flat) {
      threads_.push_back({unflatten(flat, size), flat % width, flat / width});
      ++warps_[flat / width].lanes;
    }
    // The last warp may lack some lanes, whose values are undefined.
    std::memset(warps_.back().exchanges.data(), kPoison, sizeof(Warp::exchanges));
    warp_turns_.resize(warps_.size());
    lane_turns_.resize(width);
    starts_.resize(count);
    ready_.resize(count);
    // A worker is made here, where a failure can be thrown, for each thread that might wait.
    Workers& pool = workers();
    while (pool.all.size() <= threads_.size()) {
      pool.idle.push_back(&pool.all.emplace_back(work, pool.all.size()));
    }
  }

  void run_block() {
    schedule_.arrange(warp_turns_);
    schedule_.arrange(lane_turns_);
    const Thread** start = starts_.data();
    for (const int warp : warp_turns_) {
      for (const int lane : lane_turns_) {
        if (lane < warps_[warp].lanes) {
          *start++ = &threads_[warp * kernel_.warp_size + lane];
        }
      }
    }
    unstarted = starts_.data();
    unstarted_end = start;
    dynamic_shared_.poison();
    for (StaticShared& variable : static_shared_) {
      variable.region.poison();
    }
    yield();
    if (fault_.empty()) {
      check_finished_block();
    }
  }

  void check_finished_block() {
    int waiting = 0;
    for (const Warp& warp : warps_) {
      waiting += warp.arrived;
    }
    const auto stuck = std::ranges::find_if(warps_, &Warp::arrived);
    if (stuck != warps_.end()) {
      fault_ = fmt::format("divergence: {} of {} threads returned while others wait for {}",
                           threads_.size() - waiting, threads_.size(), stuck->meeting.describe());
    }
    bool intact = dynamic_shared_.intact();
    for (StaticShared& variable : static_shared_) {
      intact &= variable.region.intact();
    }
    if (!intact) {
      fault_ = "a thread wrote outside its shared memory";
    }
  }

  /// The life of a worker.
  [[noreturn]] static void work() {
    while (true) {
      active->kernel_.run_threads(active, active->arguments_);
      workers().idle.push_back(active->running_);
      active->yield();
    }
  }

  /// Runs a thread that is ready, else starts another, else goes back to `run_block`. Nothing here
  /// may touch the scheduler after the switch, since an idle worker wakes in a later launch.
  void yield() {
    Fiber* next = &caller_;
    if (ready_count_ != 0) {
      next = ready_[--ready_count_];
    } else if (unstarted != unstarted_end) {
      next = workers().idle.back();
      workers().idle.pop_back();
    }
    switch_to(*next);
  }

  void switch_to(Fiber& next) {
    Fiber& current = *std::exchange(running_, &next);
    if (&current != &next) {
      current.switch_to(next);
    }
  }

  /// Ends the launch from within a thread, whose stack is then dropped.
  template <class... Args>
  [[noreturn, gnu::cold]] void abandon(fmt::format_string<Args...> message, Args&&... args) {
    fault_ = fmt::format(message, std::forward<Args>(args)...);
    leave();
  }

  [[noreturn]] void leave() {
    switch_to(caller_);
    std::abort();
  }

  [[noreturn, gnu::cold, gnu::noinline]] void diverge(const Meeting& first, const Meeting& second) {
    fault_ = fmt::format("divergence: some threads wait for {}, and others for {}",
                         first.describe(), second.describe());
    leave();
  }

  /// Returns whether this thread completes its warp.
  bool arrive(Warp& warp, const Meeting& meeting) {
    if (warp.arrived == 0) {
      warp.meeting = meeting;
    } else if (warp.meeting != meeting) {
      diverge(warp.meeting, meeting);
    }
    warp.waiting[warp.arrived++] = running_;
    return warp.arrived == warp.lanes;
  }

  /// The lanes go on in the order in which they came, before anything that was ready already.
  void release(Warp& warp) {
    while (warp.arrived != 0) {
      ready_[ready_count_++] = warp.waiting[--warp.arrived];
    }
  }

  void suspend() {
    const Thread* const self = thread;
    yield();
    thread = self;
  }

  const Exchange* meet_warp(unsigned long long value, Site site) {
    Warp& warp = warps_[thread->warp];
    Exchange& shared = warp.exchanges[warp.parity];
    shared.values[thread->lane] = value;
    if (arrive(warp, {Scope::warp, site})) {
      warp.parity ^= 1;
      release(warp);
    }
    suspend();
    return &shared;
  }

  bool meet_block(bool predicate, Site site) {
    gathering_any_ |= predicate;
    const Meeting meeting{Scope::block, site};
    if (arrive(warps_[thread->warp], meeting)) {
      arrive_as_warp(meeting);
    }
    suspend();
    return released_any_;
  }

  void arrive_as_warp(const Meeting& meeting) {
    if (warps_arrived_ == 0) {
      block_meeting_ = meeting;
    } else if (block_meeting_ != meeting) {
      diverge(block_meeting_, meeting);
    }
    if (++warps_arrived_ == warps_.size()) {
      warps_arrived_ = 0;
      released_any_ = std::exchange(gathering_any_, false);
      schedule_.arrange(warp_turns_);
      for (auto warp = warp_turns_.rbegin(); warp != warp_turns_.rend(); ++warp) {
        release(warps_[*warp]);
      }
    }
  }

  void* find_static_shared(const void* key, std::size_t bytes, std::size_t alignment) {
    std::size_t total = bytes;
    for (const StaticShared& variable : static_shared_) {
      if (variable.key == key) {
        return variable.region.data();
      }
      total += variable.region.size();
    }
    if (total > static_shared_limit_) {
      abandon("the kernel has {} bytes of static shared memory, but the launch leaves {}", total,
              static_shared_limit_);
    }
    return static_shared_.emplace_back(StaticShared{key, Region(bytes, alignment)}).region.data();
  }

  const simt::emulated::Kernel& kernel_;
  const void* arguments_;
  Schedule schedule_;
  std::size_t static_shared_limit_;
  Region dynamic_shared_;
  std::vector<StaticShared> static_shared_;

  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  std::vector<int> warp_turns_;
  std::vector<int> lane_turns_;
  std::vector<const Thread*> starts_;

  Fiber caller_;
  Fiber* running_ = &caller_;
  /// A stack: the last runs next.
  std::vector<Fiber*> ready_;
  std::size_t ready_count_ = 0;

  Meeting block_meeting_{};
  std::size_t warps_arrived_ = 0;
  bool gathering_any_ = false;
  bool released_any_ = false;
  std::string fault_;
};

}  // namespace

void run_grid(const Grid& grid, const void* arguments) { Scheduler(grid, arguments).run(); }

}  // namespace topos::plugin
