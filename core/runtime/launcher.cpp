#include "core/runtime/launcher.hpp"

#include <atomic>
#include <climits>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

#include "core/tensor/fail.hpp"
#include "core/tensor/parse.hpp"

namespace topos::detail {
namespace {

std::atomic<int> most_cores = INT_MAX;

/// The value of the first of these variables that is set, or else `least`.
int first_number(std::initializer_list<const char*> names, int least) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value == nullptr) continue;
    const std::string_view text(value);
    const std::optional<int> number = parse<int>(text);
    if (!number || *number < least)
      fail("{}: expected a whole number from {}, found {:?}", name, least, text);
    return *number;
  }
  return least;
}

}  // namespace

int launched_ranks() {
  // The tasks of an `srun` are ranks only if it also serves them PMIx.
  static const int count =
      std::getenv("PMIX_RANK") != nullptr
          ? first_number({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}, 1)
          : first_number({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}, 1);
  return count;
}

int rank_on_machine() {
  if (launched_ranks() == 1) return 0;
  return first_number({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}, 0);
}

int share_of_cores() { return most_cores; }

void set_share_of_cores(int cores) {
  if (std::getenv("OMP_NUM_THREADS") == nullptr) most_cores = cores;
}

std::chrono::seconds time_to_join() {
  const int seconds = first_number({"TOPOS_JOIN_SECONDS"}, 0);
  return seconds > 0 ? std::chrono::seconds(seconds) : std::chrono::minutes(5);
}

}  // namespace topos::detail
