#include <algorithm>
#include <iostream>  // Some releases of rocPRIM use it without including it.

#include <hip/hip_runtime.h>
#include <rocprim/device/device_binary_search.hpp>
#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/iterator/counting_iterator.hpp>

#include "backends/gpu/driver/vendor/sort.hpp"

namespace topos::plugin {

int enqueue_sort(const SortJob& job, void* scratch, std::size_t& scratch_bytes) {
  const abi::KeySort& sort = job.sort;
  const auto stream = static_cast<hipStream_t>(job.stream);
  const auto count = static_cast<std::size_t>(sort.count);

  // The two steps run one after the other, so they share the scratch memory.
  std::size_t sort_bytes = scratch_bytes;
  hipError_t error = rocprim::radix_sort_pairs(
      scratch, sort_bytes, reinterpret_cast<const std::uint32_t*>(sort.keys), job.sorted_keys,
      rocprim::counting_iterator<std::int64_t>(0), sort.permutation, count, 0, job.key_bits,
      stream);
  std::size_t search_bytes = scratch_bytes;
  if (error == hipSuccess) {
    error = rocprim::lower_bound(scratch, search_bytes, job.sorted_keys,
                                 rocprim::counting_iterator<std::uint32_t>(0), sort.offsets, count,
                                 sort.key_count + std::size_t{1}, rocprim::less<std::uint32_t>(),
                                 stream);
  }
  scratch_bytes = std::max(sort_bytes, search_bytes);
  return error;
}

}  // namespace topos::plugin
