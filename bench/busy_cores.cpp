// Times conjugate gradients, whose steps are small, on one thread and with default threading: first
// on the machine as it is, and then beside a busy process for each core.

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <system_error>
#include <vector>

#include <fmt/format.h>
#include <omp.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <topos/limits.hpp>
#include <topos/topos.hpp>
#include <unistd.h>

namespace {

namespace tp = topos;
using tp::Tensor;

/// A process that spins for as long as this object and its own parent live.
class BusyProcess {
 public:
  BusyProcess() {
    const pid_t parent = getpid();
    id_ = fork();
    if (id_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (id_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const volatile bool spins = getppid() == parent; spins;) continue;
    std::_Exit(EXIT_SUCCESS);
  }
  ~BusyProcess() {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }
  BusyProcess(const BusyProcess&) = delete;
  BusyProcess& operator=(const BusyProcess&) = delete;

 private:
  pid_t id_;
};

/// The five-point matrix of a square grid.
tp::SparseTensor grid_matrix(int side) {
  const int cells = side * side;
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  std::vector<double> values;
  for (int cell = 0; cell < cells; ++cell) {
    for (const int other : {cell - side, cell - 1, cell, cell + 1, cell + side}) {
      const bool is_in_line = other / side == cell / side || other % side == cell % side;
      if (other < 0 || other >= cells || !is_in_line) continue;
      columns.push_back(other);
      values.push_back(other == cell ? 4 : -1);
    }
    offsets.push_back(std::ssize(columns));
  }
  return tp::csr<double>(offsets, columns, values, {cells, cells});
}

/// The mean over many of the system's time slices, since the pauses are what is measured.
double milliseconds_a_solve(const tp::SparseTensor& matrix, std::optional<int> threads) {
  using Clock = std::chrono::steady_clock;
  tp::limit_threads(threads);
  const Tensor b = tp::ones({matrix.shape()[0]}, tp::DType::f64).to("cpu");
  const auto solve = tp::jit([&](const Tensor& x) {
    return tp::solve(matrix, x, {.method = tp::SolveMethod::conjugate_gradients}).x;
  });
  solve(b);
  const Clock::time_point start = Clock::now();
  int solves = 0;
  for (; Clock::now() - start < std::chrono::milliseconds(400); ++solves) solve(b);
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count() / solves;
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void report_beside(int processes, const tp::SparseTensor& matrix) {
  constexpr int kPairs = 7;
  const std::vector<BusyProcess> busy(processes);
  std::vector<double> alone, shared, ratios;
  for (int pair = 0; pair < kPairs; ++pair) {
    alone.push_back(milliseconds_a_solve(matrix, 1));
    shared.push_back(milliseconds_a_solve(matrix, std::nullopt));
    ratios.push_back(shared.back() / alone.back());
  }
  fmt::print("{:>14}{:>12.2f}{:>12.2f}{:>8.2f}\n", processes, median_of(alone), median_of(shared),
             median_of(ratios));
}

}  // namespace

int main(int argc, char** argv) {
  constexpr long kLongestSide = 1000;
  const long side = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 100;
  if (argc > 2 || side < 2 || side > kLongestSide) {
    std::cerr << "usage: busy_cores [SIDE of the grid, from 2 to " << kLongestSide << "]\n";
    return 2;
  }
  const tp::SparseTensor matrix = grid_matrix(static_cast<int>(side));
  fmt::print("Milliseconds to solve for {} unknowns on {} cores: medians of paired runs\n",
             side * side, omp_get_num_procs());
  fmt::print("{:>14}{:>12}{:>12}{:>8}\n", "busy processes", "one thread", "default", "ratio");
  report_beside(0, matrix);
  report_beside(omp_get_num_procs(), matrix);
}
