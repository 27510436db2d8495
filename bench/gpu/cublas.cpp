#include <cublas_v2.h>
#include <fmt/core.h>

#include "bench/gpu/card.hpp"
#include "bench/gpu/dense.hpp"

namespace topos::bench {
namespace {

class CublasProduct final : public Solver {
 public:
  explicit CublasProduct(const MatmulProblem& problem)
      : shape_(problem.shape),
        left_(upload(problem.left)),
        right_(upload(problem.right)),
        result_(allocate(outputs() * sizeof(float))) {
    check(cublasSetStream(library_.get(), stream_.get()));
  }

  /// cuBLAS is column-major, so it computes the transpose.
  void run() override {
    check(cublasSgemm(library_.get(), CUBLAS_OP_N, CUBLAS_OP_N, shape_.columns, shape_.rows,
                      shape_.inner, &kOne, static_cast<const float*>(right_.get()), shape_.columns,
                      static_cast<const float*>(left_.get()), shape_.inner, &kZero,
                      static_cast<float*>(result_.get()), shape_.columns));
    check(cudaStreamSynchronize(stream_.get()));
  }

  std::vector<float> answer() const override { return download(result_.get(), outputs()); }

 private:
  using Session = Owned<cublasHandle_t, cublasDestroy>;

  std::size_t outputs() const { return static_cast<std::size_t>(shape_.rows) * shape_.columns; }

  MatmulShape shape_;
  Stream stream_ = new_stream();
  Session library_ = create<Session>(cublasCreate);
  Memory left_;
  Memory right_;
  Memory result_;
};

}  // namespace

MatmulPeer cublas_peer(int device_index) {
  return {"cublas", fmt::format("{}.{}.{}", CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH),
          prepare_on<CublasProduct>(device_index)};
}

}  // namespace topos::bench
