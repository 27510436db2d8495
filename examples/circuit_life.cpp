// Runs the Game of Life as a wide circuit. The board stays on the device between generations.

#include <random>

#include <topos/jit.hpp>

#include "examples/support/command.hpp"
#include "examples/support/life.hpp"

namespace tp = topos;

namespace {

constexpr int kHeight = 24;
constexpr int kWidth = 64;
constexpr int kGenerations = 100;

std::vector<float> plain_generation(const std::vector<float>& board) {
  std::vector<int> neighbours(board.size());
  for (int cell = 0; cell < kHeight * kWidth; ++cell) {
    if (board[cell] == 0) continue;
    for (const int down : {kHeight - 1, 0, 1}) {
      for (const int across : {kWidth - 1, 0, 1}) {
        if (down == 0 && across == 0) continue;
        ++neighbours[(cell / kWidth + down) % kHeight * kWidth + (cell + across) % kWidth];
      }
    }
  }
  std::vector<float> next(board.size());
  for (std::size_t cell = 0; cell < board.size(); ++cell)
    next[cell] = neighbours[cell] == 3 || (neighbours[cell] == 2 && board[cell] == 1) ? 1 : 0;
  return next;
}

bool play(const example::Command& command) {
  std::mt19937 random(1);
  std::vector<float> expected(kHeight * kWidth);
  for (float& cell : expected) cell = random() % 3 == 0 ? 1 : 0;

  const auto step = tp::jit(example::life_circuit(kHeight, kWidth));
  tp::Tensor board = tp::tensor(expected, {1, kHeight * kWidth}).to(command.device);
  for (int generation = 0; generation < kGenerations; ++generation) {
    board = step(board);
    expected = plain_generation(expected);
  }

  const std::vector<float> cells = board.to_vector<float>();
  for (int cell = 0; cell < kHeight * kWidth; ++cell)
    std::cout << (cells[cell] == 1 ? '#' : '.') << ((cell + 1) % kWidth == 0 ? "\n" : "");
  return cells == expected;
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_checked(argc, argv, "circuit_life [--device ID]", false, play);
}
