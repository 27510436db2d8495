// The Graph Challenge's usual formulation: the activations are a sparse matrix with a row for each
// record, and a layer is a product, a shift of the stored entries, a selection and a cap.

#include <mutex>
#include <stdexcept>
#include <type_traits>

#include <fmt/core.h>

extern "C" {
#include <GraphBLAS.h>
}

#include "bench/cpu/peers.hpp"

namespace topos::bench {
namespace {

void check(GrB_Info status) {
  if (status != GrB_SUCCESS) {
    throw std::runtime_error(fmt::format("GraphBLAS returned {}", static_cast<int>(status)));
  }
}

struct FreeMatrix {
  void operator()(GrB_Matrix matrix) const { GrB_Matrix_free(&matrix); }
};
using Matrix = std::unique_ptr<std::remove_pointer_t<GrB_Matrix>, FreeMatrix>;

Matrix empty_matrix(GrB_Index height, GrB_Index width) {
  GrB_Matrix matrix = nullptr;
  check(GrB_Matrix_new(&matrix, GrB_FP32, height, width));
  return Matrix(matrix);
}

struct Entries {
  std::vector<GrB_Index> rows;
  std::vector<GrB_Index> columns;
  std::vector<float> values;

  void add(GrB_Index row, GrB_Index column, float value) {
    rows.push_back(row);
    columns.push_back(column);
    values.push_back(value);
  }
};

Matrix build(GrB_Index height, GrB_Index width, const Entries& entries) {
  Matrix matrix = empty_matrix(height, width);
  check(GrB_Matrix_build_FP32(matrix.get(), entries.rows.data(), entries.columns.data(),
                              entries.values.data(), entries.values.size(), GrB_PLUS_FP32));
  check(GrB_Matrix_wait(matrix.get(), GrB_MATERIALIZE));
  return matrix;
}

Entries entries_of(const Matrix& matrix) {
  GrB_Index count = 0;
  check(GrB_Matrix_nvals(&count, matrix.get()));
  Entries entries{std::vector<GrB_Index>(count), std::vector<GrB_Index>(count),
                  std::vector<float>(count)};
  check(GrB_Matrix_extractTuples_FP32(entries.rows.data(), entries.columns.data(),
                                      entries.values.data(), &count, matrix.get()));
  return entries;
}

/// A row for each input and a column for each output.
Matrix weights_of(const Csr& matrix) {
  Entries entries;
  for (std::int32_t output = 0; output < matrix.height; ++output) {
    for (auto entry = matrix.offsets[output]; entry < matrix.offsets[output + 1]; ++entry) {
      entries.add(matrix.columns[entry], output, matrix.values[entry]);
    }
  }
  return build(matrix.width, matrix.height, entries);
}

Matrix input_of(const SparseProblem& problem) {
  Entries entries;
  for (std::int64_t index = 0; index < std::ssize(problem.input); ++index) {
    if (problem.input[index] != 0) {
      entries.add(index % problem.batch, index / problem.batch, problem.input[index]);
    }
  }
  return build(problem.batch, problem.matrices.front().width, entries);
}

class SparseActivations final : public Solver {
 public:
  explicit SparseActivations(const SparseProblem& problem)
      : problem_(problem), activation_(problem.activation.value()), input_(input_of(problem)) {
    for (const Csr& matrix : problem.matrices) {
      layers_.push_back(weights_of(matrix));
    }
  }

  void run() override {
    for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
      advance(layer);
    }
    check(GrB_Matrix_wait(result_.get(), GrB_MATERIALIZE));
  }

  std::vector<float> answer() const override {
    std::vector<float> dense(problem_.matrices.back().height * problem_.batch);
    const Entries entries = entries_of(result_);
    for (std::size_t entry = 0; entry < entries.values.size(); ++entry) {
      dense[entries.columns[entry] * problem_.batch + entries.rows[entry]] = entries.values[entry];
    }
    return dense;
  }

  /// Each stored activation meets every weight that leaves its neuron.
  std::optional<std::int64_t> executed_edges() override {
    std::int64_t edges = 0;
    for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
      std::vector<std::int64_t> records_with(problem_.matrices[layer].width);
      for (const GrB_Index neuron : entries_of(input_to(layer)).columns) {
        ++records_with[neuron];
      }
      for (const std::int32_t neuron : problem_.matrices[layer].columns) {
        edges += records_with[neuron];
      }
      advance(layer);
    }
    return edges;
  }

 private:
  const Matrix& input_to(std::size_t layer) const { return layer == 0 ? input_ : result_; }

  void advance(std::size_t layer) {
    Matrix next = empty_matrix(problem_.batch, problem_.matrices[layer].height);
    GrB_Matrix y = next.get();
    check(GrB_mxm(y, nullptr, nullptr, GrB_PLUS_TIMES_SEMIRING_FP32, input_to(layer).get(),
                  layers_[layer].get(), nullptr));
    check(GrB_Matrix_apply_BinaryOp2nd_FP32(y, nullptr, nullptr, GrB_PLUS_FP32, y, activation_.bias,
                                            nullptr));
    check(GrB_Matrix_select_FP32(y, nullptr, nullptr, GrB_VALUEGT_FP32, y, 0, nullptr));
    check(GrB_Matrix_apply_BinaryOp2nd_FP32(y, nullptr, nullptr, GrB_MIN_FP32, y, activation_.cap,
                                            nullptr));
    result_ = std::move(next);
  }

  const SparseProblem& problem_;
  Activation activation_;
  Matrix input_;
  std::vector<Matrix> layers_;
  Matrix result_;
};

}  // namespace

SparsePeer graphblas_peer() {
  static std::once_flag started;
  std::call_once(started, [] { check(GrB_init(GrB_NONBLOCKING)); });
  return {
      "graphblas",
      fmt::format("SuiteSparse {}.{}.{}", GxB_IMPLEMENTATION_MAJOR, GxB_IMPLEMENTATION_MINOR,
                  GxB_IMPLEMENTATION_SUB),
      [](const SparseProblem& problem) { return std::make_unique<SparseActivations>(problem); }};
}

}  // namespace topos::bench
