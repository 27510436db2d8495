#include "bench/gpu/card.hpp"
#include "bench/gpu/vendor.hpp"

namespace topos::bench {
namespace {

using Floats = std::vector<float>;

class DeviceCopy final : public Solver {
 public:
  explicit DeviceCopy(const Floats& values)
      : count_(values.size()), from_(upload(values)), to_(allocate(count_ * sizeof(float))) {}

  void run() override {
    check(GPU(MemcpyAsync)(to_.get(), from_.get(), count_ * sizeof(float),
                           GPU(MemcpyDeviceToDevice), stream_.get()));
    check(GPU(StreamSynchronize)(stream_.get()));
  }

  Floats answer() const override { return download(to_.get(), count_); }

 private:
  std::size_t count_;
  Stream stream_ = new_stream();
  Memory from_;
  Memory to_;
};

}  // namespace

CopyPeer vendor_copy_peer(int device_index) {
  int version = 0;
  static_cast<void>(GPU(RuntimeGetVersion)(&version));
  return {"memcpy", std::to_string(version), prepare_on<DeviceCopy>(device_index)};
}

}  // namespace topos::bench
