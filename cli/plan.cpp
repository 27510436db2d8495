#include "cli/chosen_jobs.hpp"
#include "cli/commands.hpp"
#include "cli/workload.hpp"

namespace topos::cli {

PlanReport plan(const Arguments& arguments) {
  const Job job = only_job(arguments);
  const Workload workload = load_workload(arguments);
  const io::Model& model = workload.model;
  if (arguments.format == PlanFormat::stablehlo)
    return {workload.subject, io::to_stablehlo(model, workload.inputs)};
  const PlanSummary summary = model.plan(job.place(model, workload.inputs));
  return {workload.subject, arguments.format == PlanFormat::dot ? summary.dot : summary.text,
          PlanReport::Schedule{job.hardware(), summary.steps, summary.arena_bytes}};
}

}  // namespace topos::cli
