#pragma once

// What the peers on a card share: handles that free themselves, and memory.

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "bench/gpu/vendor.hpp"

namespace topos::bench {

inline constexpr float kOne = 1;
inline constexpr float kZero = 0;

/// Throws unless a vendor's status, in which 0 is always success, is that.
template <class Status>
void check(Status status) {
  if constexpr (std::is_same_v<Status, GPU(Error_t)>) {
    if (status != GPU(Success)) {
      throw std::runtime_error(GPU(GetErrorString)(status));
    }
  } else if (status != Status{}) {
    throw std::runtime_error("the peer's library gave the status " + std::to_string(status));
  }
}

template <auto destroy>
struct Destroy {
  template <class Handle>
  void operator()(Handle handle) const {
    static_cast<void>(destroy(handle));
  }
};

template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

using Memory = Owned<void*, GPU(Free)>;
using Stream = Owned<GPU(Stream_t), GPU(StreamDestroy)>;

/// Calls a function that writes a new handle through its first argument.
template <class Owner, class Function, class... Args>
Owner create(Function function, Args... args) {
  typename Owner::pointer handle = nullptr;
  check(function(&handle, args...));
  return Owner(handle);
}

inline Stream new_stream() {
  return create<Stream>(GPU(StreamCreateWithFlags), GPU(StreamNonBlocking));
}

/// Never null, since the libraries read a null workspace as a question about its size.
inline Memory allocate(std::size_t bytes) {
  void* address = nullptr;
  check(GPU(Malloc)(&address, std::max<std::size_t>(bytes, 1)));
  return Memory(address);
}

template <class T>
Memory upload(const std::vector<T>& values) {
  const std::size_t bytes = values.size() * sizeof(T);
  Memory memory = allocate(bytes);
  check(GPU(Memcpy)(memory.get(), values.data(), bytes, GPU(MemcpyHostToDevice)));
  // A copy from pageable memory may still be on its way, and our stream would not wait for it.
  check(GPU(DeviceSynchronize)());
  return memory;
}

inline std::vector<float> download(const void* address, std::size_t count) {
  std::vector<float> values(count);
  check(GPU(Memcpy)(values.data(), address, count * sizeof(float), GPU(MemcpyDeviceToHost)));
  return values;
}

/// A peer's `prepare`, which makes a `Kind` of solver on the card.
template <class Kind>
auto prepare_on(int device_index) {
  return [device_index](const auto& problem) {
    check(GPU(SetDevice)(device_index));
    return std::make_unique<Kind>(problem);
  };
}

}  // namespace topos::bench
