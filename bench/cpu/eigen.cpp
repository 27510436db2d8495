// This file alone is compiled for the host's own instruction set.

#include <algorithm>
#include <array>

#include <Eigen/SparseCore>
#include <omp.h>

#include "bench/cpu/peers.hpp"

namespace topos::bench {
namespace {

using Sparse = Eigen::Map<const Eigen::SparseMatrix<float, Eigen::RowMajor, std::int32_t>>;
using Dense = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Two blocks of 1,024 neurons then take 256 KiB, which a core's own cache holds.
constexpr int kBlockRecords = 32;
using Block = Eigen::Matrix<float, Eigen::Dynamic, kBlockRecords, Eigen::RowMajor>;

Sparse view(const Csr& matrix) {
  return {matrix.height,         matrix.width,          matrix.offsets.back(),
          matrix.offsets.data(), matrix.columns.data(), matrix.values.data()};
}

Dense input_of(const SparseProblem& problem) {
  return Dense::Map(problem.input.data(), problem.matrices.front().width, problem.batch);
}

template <class Values>
void activate(Values&& values, const Activation& activation) {
  values.array() = (values.array() + activation.bias).max(0.0F).min(activation.cap);
}

class ByLayer final : public Solver {
 public:
  explicit ByLayer(const SparseProblem& problem) : problem_(problem), input_(input_of(problem)) {}

  void run() override {
    const Dense* from = &input_;
    for (std::size_t layer = 0; layer < problem_.matrices.size(); ++layer) {
      Dense& to = buffers_[layer % 2];
      multiply(problem_.matrices[layer], *from, to);
      if (problem_.activation) {
#pragma omp parallel for
        for (Eigen::Index row = 0; row < to.rows(); ++row) {
          activate(to.row(row), *problem_.activation);
        }
      }
      from = &to;
    }
  }

  std::vector<float> answer() const override {
    const Dense& last = buffers_[(problem_.matrices.size() - 1) % 2];
    return {last.data(), last.data() + last.size()};
  }

 private:
  static void multiply(const Csr& matrix, const Dense& from, Dense& to) {
    to.resize(matrix.height, from.cols());
    if (from.cols() == 1) {
      // Eigen has a faster kernel for what it knows to be a vector.
      Eigen::VectorXf::Map(to.data(), to.size()).noalias() =
          view(matrix) * Eigen::VectorXf::Map(from.data(), from.size());
    } else {
      to.noalias() = view(matrix) * from;
    }
  }

  const SparseProblem& problem_;
  Dense input_;
  std::array<Dense, 2> buffers_;
};

class ByBlock final : public Solver {
 public:
  explicit ByBlock(const SparseProblem& problem)
      : problem_(problem),
        input_(input_of(problem)),
        result_(problem.matrices.back().height, problem.batch) {}

  void run() override {
#pragma omp parallel
    {
      Block from;
      Block to;
#pragma omp for schedule(dynamic)
      for (Eigen::Index first = 0; first < problem_.batch; first += kBlockRecords) {
        const auto records = std::min<Eigen::Index>(kBlockRecords, problem_.batch - first);
        from.setZero(input_.rows(), kBlockRecords);
        from.leftCols(records) = input_.middleCols(first, records);
        for (const Csr& matrix : problem_.matrices) {
          to.noalias() = view(matrix) * from;
          if (problem_.activation) {
            activate(to, *problem_.activation);
          }
          from.swap(to);
        }
        result_.middleCols(first, records) = from.leftCols(records);
      }
    }
  }

  std::vector<float> answer() const override {
    return {result_.data(), result_.data() + result_.size()};
  }

 private:
  const SparseProblem& problem_;
  Dense input_;
  Dense result_;
};

template <class Formulation>
SparsePeer peer_named(std::string name) {
  const std::string version = std::to_string(EIGEN_WORLD_VERSION) + "." +
                              std::to_string(EIGEN_MAJOR_VERSION) + "." +
                              std::to_string(EIGEN_MINOR_VERSION);
  return {std::move(name), version + " for " + Eigen::SimdInstructionSetsInUse(),
          [](const SparseProblem& problem) { return std::make_unique<Formulation>(problem); }};
}

}  // namespace

SparsePeer eigen_peer() { return peer_named<ByLayer>("eigen"); }

SparsePeer eigen_blocked_peer() { return peer_named<ByBlock>("eigen_blocked"); }

}  // namespace topos::bench
