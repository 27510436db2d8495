// How a factor of a dense product reaches shared memory.
//
// A factor is seen as lines by depth: the left's lines are its rows, and the right's its columns.
// Its `Layout` places them in memory, `Load` reads there, and `Cast` gives the product's type.

#pragma once

#include "kernels/patches.hpp"

namespace topos::kernels {

/// The part of a factor that one tile needs: `kThreads * kEach` lines, `kStep` positions at a time.
template <class Config, class Factor, int kThreads, int kEach>
class Panel {
  using T = typename Config::T;
  using Index = typename Config::Index;
  using Layout = typename Factor::Layout;
  using Place = typename Layout::Place;

 public:
  static constexpr int kLength = kThreads * kEach;
  /// A thread's lines come in packs of this many.
  static constexpr int kPack = lesser(kEach, kPackOf<T>);
  static constexpr int kPacks = kEach / kPack;

 private:
  // Neighbouring threads load neighbouring runs. `near` counts along them, and `far` across.
  static constexpr bool kAlongDepth = Factor::kAlongDepth;
  static constexpr int kRun = Factor::kRun;
  static constexpr u32 kNear = (kAlongDepth ? Config::kStep : kLength) / kRun;
  static constexpr u32 kFar = kAlongDepth ? kLength : Config::kStep;
  static constexpr u32 kNearThreads = lesser<u32>(kNear, Config::kThreads);
  static constexpr u32 kFarThreads = Config::kThreads / kNearThreads;
  static constexpr int kNearTurns = kNear / kNearThreads;
  static constexpr int kTurns = kNearTurns * parts(kFar, kFarThreads);

  /// Runs along the depth are transposed as they are written. Shifting each by its share of the
  /// banks keeps those writes free of conflicts.
  static constexpr int kBankRowBytes = 128;
  static constexpr int kSkew =
      kAlongDepth ? parts<int>(parts<int>(kBankRowBytes / sizeof(T), kNear), kPack) * kPack : 0;

  static constexpr bool kHasTail = Config::kDepth % Config::kStep != 0;

 public:
  struct alignas(kPackBytes) Shared {
    T values[Config::kStep * kLength + kNear * kSkew];
  };

  /// A thread's lines at one position.
  using Fragment = Pack<Pack<T, kPack>, kPacks>;

  /// Where in the tile one of a thread's lines is. Packs of neighbouring threads are neighbours.
  TOPOS_FN static int line_of(int thread, int own) {
    return (own / kPack * kThreads + thread) * kPack + own % kPack;
  }

  TOPOS_FN static Fragment fragment(const Shared& shared, int position, int thread) {
    const T* own = shared.values + line_of(thread, 0);
    Fragment packs;
    TOPOS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) {
      packs[pack] = read_pack<kPack>(own + (offset_of(position) + line_of(0, pack * kPack)));
    }
    return packs;
  }

  /// `line_in_factor` places each line of the tile. Its matrix starts at `first_position`.
  template <class LineInFactor>
  TOPOS_FN Panel(const Memory& memory, const LineInFactor& line_in_factor, Index first_position)
      : load_(memory),
        cast_(memory),
        fill_(fill_of<T, Factor>(memory)),
        first_position_(first_position) {
    for_each_run([&](int turn, u32 line, u32 /*position*/) {
      lines_[turn] = Layout::row(line_in_factor(line));
    });
  }

  /// Starts to load the step from `first` on. Nothing here waits for the values, and nothing
  /// branches: padding, and a position past the depth, reads some other run of the factor.
  TOPOS_FN void fetch(Index first) {
    constexpr Index kLastRun = (Factor::kExtent - kRun) / kRun * kRun;
    for_each_run([&](int turn, u32 /*line*/, u32 position) {
      const Place place =
          add_packs(lines_[turn], Layout::column(first_position_ + first + position));
      is_inside_[turn] = Layout::is_inside(place);
      staged_[turn] = load_(Layout::kIsPadded || kHasTail ? lesser(place[0], kLastRun) : place[0],
                            Width<kRun>{});
    });
  }

  /// Writes the step that was fetched, with `beyond` at the positions past the depth.
  TOPOS_FN void publish(Shared& shared, Index first, T beyond) const {
    for_each_run([&](int turn, u32 line, u32 position) {
      Pack<T, kRun> run = cast_(0, staged_[turn]);
      TOPOS_UNROLL
      for (int element = 0; element < kRun; ++element) {
        run[element] = !Layout::kIsPadded || is_inside_[turn] ? run[element] : fill_;
        run[element] = exists(first + position) ? run[element] : beyond;
      }
      T* target = shared.values + (offset_of(position) + line);
      if constexpr (kAlongDepth) {
        TOPOS_UNROLL
        for (int element = 0; element < kRun; ++element) {
          target[element * kLength] = run[element];
        }
      } else {
        write_pack(target, run);
      }
    });
  }

 private:
  TOPOS_FN static u32 offset_of(u32 position) {
    return position * kLength + position / kRun * kSkew;
  }

  TOPOS_FN static bool exists(Index position) { return !kHasTail || position < Config::kDepth; }

  template <class Body>
  TOPOS_FN static void for_each_run(const Body& body) {
    const u32 thread = thread_in_block();
    TOPOS_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      const u32 near = (thread % kNearThreads + turn % kNearTurns * kNearThreads) * kRun;
      const u32 far = thread / kNearThreads + turn / kNearTurns * kFarThreads;
      if (kFar >= kFarThreads || far < kFar) {
        body(turn, kAlongDepth ? far : near, kAlongDepth ? near : far);
      }
    }
  }

  typename Factor::Load load_;
  typename Factor::Cast cast_;
  T fill_;
  Index first_position_;
  Place lines_[kTurns] = {};
  Pack<typename Factor::Load::Type, kRun> staged_[kTurns] = {};
  bool is_inside_[kTurns] = {};
};

/// One line of a factor, read an element at a time.
template <class Config, class Factor>
class Line {
  using T = typename Config::T;
  using Index = typename Config::Index;
  using Layout = typename Factor::Layout;

 public:
  TOPOS_FN Line(const Memory& memory, Index line)
      : load_(memory), cast_(memory), fill_(fill_of<T, Factor>(memory)), line_(Layout::row(line)) {}

  TOPOS_FN T operator[](Index position) const {
    const auto place = add_packs(line_, Layout::column(position));
    return Layout::is_inside(place) ? cast_(0, load_(place[0], Width<1>{}))[0] : fill_;
  }

 private:
  typename Factor::Load load_;
  typename Factor::Cast cast_;
  T fill_;
  typename Layout::Place line_;
};

}  // namespace topos::kernels
