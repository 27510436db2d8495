#pragma once

// What the training examples share: their flags, the order of their batches, and the loop.

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <topos/checkpoint.hpp>
#include <topos/ranks.hpp>

namespace example {

struct Flags {
  std::string device = "auto";
  /// The step to stop at, counted from the start of training and not from a checkpoint.
  std::int64_t steps = 0;
  std::int64_t batch = 128;
  /// Empty for none.
  std::string checkpoint, resume;
  std::string data;

  /// Every rank holds the whole state, so one of them writes it.
  bool saves() const { return !checkpoint.empty() && topos::this_rank() == 0; }
};

/// Runs `train` with the command line's flags in place of `defaults`, and gives the exit status.
int run(int argc, char** argv, const std::string& description, const Flags& defaults,
        const std::function<void(const Flags&)>& train);

/// A bar on standard error, if that is a terminal.
class Progress {
 public:
  Progress(std::int64_t first, std::int64_t last) : first_(first), last_(last) {}
  ~Progress() { clear(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Reading `loss` waits for the device, so it is done only a few times a second.
  void show(std::int64_t done, const topos::Tensor& loss);
  void clear() const;

 private:
  using Clock = std::chrono::steady_clock;

  std::int64_t first_, last_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_;
};

/// Visits `count` examples once an epoch, in an order that depends on nothing but the epoch.
class Batches {
 public:
  /// Throws InputError if there are too few examples for one batch.
  Batches(std::int64_t count, std::int64_t batch);

  /// The examples that fill no last batch are left out.
  std::int64_t steps_an_epoch() const { return std::ssize(order_) / batch_; }
  std::vector<std::int64_t> at(std::int64_t step);

 private:
  std::int64_t batch_;
  std::optional<std::int64_t> epoch_;
  std::vector<std::int64_t> order_;
};

template <class Tree>
Tree placed(const Tree& tree, const topos::Placement& placement) {
  return topos::tree_map([&](const topos::Tensor& leaf) { return leaf.to(placement); }, tree);
}

/// Takes `state`, whose optimiser counts its steps, to `flags.steps`. `advance(state, step)` gives
/// the next state and the loss. Every `period` steps it calls `report(state, steps)` and saves a
/// checkpoint, as it does at the end.
template <class State, class Advance, class Report>
State train(const Flags& flags, State state, std::int64_t period, Advance advance, Report report) {
  if (!flags.resume.empty()) state = topos::io::load_checkpoint(flags.resume, state);
  const auto save = [&] {
    if (flags.saves()) topos::io::save_checkpoint(flags.checkpoint, state);
  };
  auto step = state.optimizer.step.template item<std::int64_t>();
  Progress progress(step, flags.steps);
  while (step < flags.steps) {
    auto [next, loss] = advance(std::move(state), step);
    state = std::move(next);
    progress.show(++step, loss);
    if (step % period != 0) continue;
    progress.clear();
    save();
    report(state, step);
  }
  save();
  return state;
}

}  // namespace example
