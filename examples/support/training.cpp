#include "examples/support/training.hpp"

#include <cstdio>
#include <numeric>
#include <random>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <topos/files.hpp>
#include <unistd.h>

namespace example {

int run(int argc, char** argv, const std::string& description, const Flags& defaults,
        const std::function<void(const Flags&)>& train) {
  constexpr int kBadInput = 2;
  constexpr int kFault = 3;
  constexpr std::int64_t kMost = 1'000'000'000;
  Flags flags = defaults;
  CLI::App app(description);
  app.option_defaults()->always_capture_default();
  app.add_option("--device", flags.device, "Where to train")->envname("TOPOS_DEVICE");
  app.add_option("--steps", flags.steps, "The step to stop at; a checkpoint's steps count")
      ->check(CLI::Range(std::int64_t{0}, kMost));
  app.add_option("--batch", flags.batch, "Examples in a step")
      ->check(CLI::Range(std::int64_t{1}, kMost));
  app.add_option("--checkpoint", flags.checkpoint, "The safetensors file to save to");
  app.add_option("--resume", flags.resume, "The checkpoint to start from");
  app.add_option("--data", flags.data, "Where the data is")->required(defaults.data.empty());
  try {
    app.parse(argc, argv);
    if (flags.saves()) topos::io::check_text_writable(flags.checkpoint);
    train(flags);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  } catch (const topos::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return dynamic_cast<const topos::DeviceError*>(&error) != nullptr ? kFault : kBadInput;
  }
}

void Progress::show(std::int64_t done, const topos::Tensor& loss) {
  constexpr int kWidth = 30;
  constexpr std::chrono::milliseconds kPause(200);
  if (Clock::now() - shown_ < kPause || isatty(STDERR_FILENO) == 0) return;
  const auto value = loss.item<float>();
  shown_ = Clock::now();
  const auto pace = std::chrono::duration<double>(shown_ - start_) / (done - first_);
  fmt::print(stderr, "\r[{:<{}}] {}/{}  loss {:.3f}  {:.0f} s left\x1b[K",
             std::string(done * kWidth / last_, '#'), kWidth, done, last_, value,
             (pace * (last_ - done)).count());
}

void Progress::clear() const {
  if (shown_ != Clock::time_point()) fmt::print(stderr, "\r\x1b[K");
}

Batches::Batches(std::int64_t count, std::int64_t batch) : batch_(batch), order_(count) {
  if (batch > count)
    throw topos::InputError(fmt::format("--batch is {}, but there are {} examples", batch, count));
}

std::vector<std::int64_t> Batches::at(std::int64_t step) {
  if (const std::int64_t epoch = step / steps_an_epoch(); epoch != epoch_) {
    epoch_ = epoch;
    // std::shuffle differs between standard libraries.
    std::mt19937_64 engine(epoch);
    std::iota(order_.begin(), order_.end(), 0);
    for (std::size_t i = order_.size(); i > 1; --i) std::swap(order_[i - 1], order_[engine() % i]);
  }
  const auto first = order_.begin() + step % steps_an_epoch() * batch_;
  return {first, first + batch_};
}

}  // namespace example
