#include <filesystem>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/workload.hpp"
#include "core/tensor/fail.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

std::optional<ConvertReport> convert(const Arguments& arguments) {
  if (this_rank() != 0) return std::nullopt;
  const std::string& file = *arguments.output;
  io::check_model_writable(file);
  const Workload workload = load_workload(arguments);
  if (arguments.keep_inputs && workload.model.network() != nullptr) {
    detail::fail(
        "--keep-inputs: {} is a sparse network, which is saved for any batch and keeps no inputs",
        arguments.model);
  }
  const bool keeps_inputs = arguments.keep_inputs || io::keeps_inputs(workload.model);
  const Progress progress("saving");
  io::save_model(file, workload.model, {workload.inputs, keeps_inputs});
  return ConvertReport{workload.subject, file, std::filesystem::file_size(file), keeps_inputs};
}

}  // namespace topos::cli
