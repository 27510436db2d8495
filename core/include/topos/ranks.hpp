#pragma once

// Programs that `mpirun` starts several copies of. Each copy is a *rank*. All ranks make the same
// calls on tensors that lie across ranks, in the same order; reading one is such a call. Ranks
// whose programs, or whose copies of a tensor, differ get a DeviceError that names them.
//
// Without `mpirun` a program is rank 0 of 1, and nothing here loads MPI. With it, the first call
// starts MPI and waits for the other ranks, and MPI ends with the process. A program that uses MPI
// itself calls `MPI_Init_thread` first, with `MPI_THREAD_SERIALIZED` or more.
//
// All of these throw DeviceError if MPI cannot be loaded, or if a rank that they wait for has
// failed or ended.

#include <string_view>

#include "topos/api.hpp"
#include "topos/placement.hpp"

namespace topos {

/// From 0.
TOPOS_API int this_rank();
TOPOS_API int rank_count();

/// Returns once every rank has called it. It does not wait for devices. Throws DeviceError if the
/// ranks' calls so far have differed in their programs or data.
TOPOS_API void synchronize_ranks();

/// The devices of the whole job: each rank's `list`, in the order of the ranks. Every rank calls
/// it, and gets the same set.
///
/// `list` is devices between commas, such as "cpu:0,cpu:1". "cuda" or "hip" with no number is the
/// rank's own card, chosen by its place among the ranks of its machine. A list whose devices name
/// their ranks, such as "cpu@0,cuda:0@1", is the whole job's already. Throws InputError for other
/// text, and DeviceError if one of this rank's devices is absent.
TOPOS_API DeviceSet job_devices(std::string_view list);

/// The same for `default_device()`.
TOPOS_API DeviceSet job_devices();

}  // namespace topos
