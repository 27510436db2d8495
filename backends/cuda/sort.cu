// Thrust's own sort allocates and waits, so the radix sort beneath it is called directly.

#include <cub/device/device_radix_sort.cuh>
#include <thrust/binary_search.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/sequence.h>
#include <thrust/system/cuda/execution_policy.h>

#include "backends/gpu/driver/vendor/sort.hpp"

namespace topos::plugin {

int enqueue_sort(const SortJob& job, void* scratch, std::size_t& scratch_bytes) {
  const abi::KeySort& sort = job.sort;
  const auto stream = static_cast<cudaStream_t>(job.stream);
  auto* const positions = static_cast<std::int64_t*>(scratch);
  const std::size_t position_bytes = padded_bytes<std::int64_t>(sort.count);
  const auto sort_pairs = [&](void* workspace, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(
        workspace, bytes, reinterpret_cast<const std::uint32_t*>(sort.keys), job.sorted_keys,
        positions, sort.permutation, sort.count, 0, job.key_bits, stream);
  };

  if (scratch == nullptr) {
    const cudaError_t error = sort_pairs(nullptr, scratch_bytes);
    scratch_bytes += position_bytes;
    return error;
  }

  const auto in_stream = thrust::cuda::par_nosync.on(stream);
  thrust::sequence(in_stream, positions, positions + sort.count);
  std::size_t rest = scratch_bytes - position_bytes;
  const cudaError_t error = sort_pairs(static_cast<char*>(scratch) + position_bytes, rest);
  if (error != cudaSuccess) {
    return error;
  }
  const thrust::counting_iterator<std::uint32_t> first_key(0);
  thrust::lower_bound(in_stream, job.sorted_keys, job.sorted_keys + sort.count, first_key,
                      first_key + (sort.key_count + std::int64_t{1}), sort.offsets);
  return cudaGetLastError();
}

}  // namespace topos::plugin
