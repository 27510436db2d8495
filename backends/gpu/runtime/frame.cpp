#include "backends/gpu/runtime/frame.hpp"

#include <algorithm>
#include <bit>

#include "core/tensor/function_ref.hpp"

namespace topos::detail::gpu {
namespace {

using kernels::TableWrite;

std::int64_t number_of(const void* address) { return std::bit_cast<std::int64_t>(address); }

}  // namespace

LoadedKernels::LoadedKernels(Context& context, const Schedule& schedule)
    : module(context.device, context.compile(schedule.source)),
      write_table(module.kernel(kWriteTable)),
      inherit_fault(module.kernel(kInheritFault)),
      search_lines(schedule.patterns.empty() ? Kernel{} : module.kernel(kSearchLines)) {
  for (const KernelEntry& entry : schedule.kernels) {
    steps.push_back(module.kernel(entry.name, entry.shared_bytes));
  }
}

Frame::Frame(Context& context, const Schedule& schedule, const LoadedKernels& kernels,
             Submission& submission)
    : context_(context),
      schedule_(schedule),
      kernels_(kernels),
      table_(submission.allocate(schedule.slots * sizeof(std::int64_t))),
      words_(schedule.slots),
      stale_((schedule.slots + TableWrite::kWords - 1) / TableWrite::kWords, true) {}

void Frame::set_address(std::int64_t slot, const void* address) {
  set_number(slot, number_of(address) - number_of(table_->data()));
}

void Frame::set_number(std::int64_t slot, std::int64_t number) {
  if (std::exchange(words_[slot], number) != number) stale_[slot / TableWrite::kWords] = true;
}

std::byte* Frame::address(Reference reference) const {
  return std::bit_cast<std::byte*>(number_of(table_->data()) + words_[reference.slot] +
                                   reference.offset);
}

void Frame::begin_call(Submission& submission, const void* fault) {
  fault_ = fault;
  body_runs_.assign(schedule_.bodies.size(), 0);
  is_watched_ = StepWatch::is_wanted(context_);
  if (is_watched_ && !watch_) watch_.emplace(context_, schedule_);
  if (is_watched_) watch_->begin_call(submission);
}

void Frame::run_steps(Submission& submission, std::size_t first, std::size_t last) {
  run(submission, schedule_.plan, schedule_.commands, schedule_.step_ends, first, last);
}

void Frame::end_call(Submission& submission) {
  if (is_watched_) watch_->end_call(submission);
}

void Frame::run(Submission& submission, const Plan& plan, std::span<const Command> commands,
                const StepEnds& step_ends, std::size_t first, std::size_t last) {
  // A body may have commands after those of its last step, which go with that step.
  const auto start_of = [&](std::size_t step) -> std::size_t {
    if (step == 0) return 0;
    return step == plan.steps.size() ? commands.size() : step_ends[step - 1];
  };
  const auto of_steps = [&](std::size_t begin, std::size_t end) {
    return commands.subspan(start_of(begin), start_of(end) - start_of(begin));
  };
  if (!is_watched_) return run(submission, of_steps(first, last));
  for (std::size_t step = first; step < last; ++step) {
    write_table(submission.stream());
    watch_->watch(submission, plan.steps[step], [&] { run(submission, of_steps(step, step + 1)); });
  }
}

void Frame::run(Submission& submission, std::span<const Command> commands) {
  const auto is_control = [](const Command& each) { return std::holds_alternative<Control>(each); };
  for (auto first = commands.begin(); first != commands.end();) {
    const auto stop = std::find_if(first, commands.end(), is_control);
    if (stop == first) {
      run(submission, std::get<Control>(*first++));
    } else {
      run_stretch(submission, {std::exchange(first, stop), stop});
    }
  }
}

void Frame::run_stretch(Submission& submission, std::span<const Command> commands) {
  constexpr std::size_t kMostGraphs = 8;
  write_table(submission.stream());
  context_.launches += std::ssize(commands);
  // One launch is quicker than a graph of it.
  if (!context_.device.captures_graphs || commands.size() == 1 || is_watched_) {
    enqueue(submission.stream(), commands);
    return;
  }
  auto& graphs = graphs_[{commands.data(), commands.size()}];
  std::vector<const void*> frozen = frozen_addresses(commands);
  const auto seen = graphs.find(frozen);
  if (seen == graphs.end()) {
    // This also loads the kernels and prepares the products, which a capture may not do.
    enqueue(submission.stream(), commands);
    if (graphs.size() < kMostGraphs) graphs.try_emplace(std::move(frozen));
    return;
  }
  auto& [graph, runs_without] = seen->second;
  // A capture that fails is tried again, ever more seldom.
  if (!graph && std::has_single_bit(++runs_without))
    graph = submission.capture([&](Stream& recorder) { enqueue(recorder, commands); });
  if (!graph) {
    enqueue(submission.stream(), commands);
    return;
  }
  submission.stream().replay(*graph);
  ++context_.replays;
}

void Frame::write_table(Stream& stream) {
  for (std::size_t piece = 0; piece < stale_.size(); ++piece) {
    if (!stale_[piece]) continue;
    const std::size_t first = piece * TableWrite::kWords;
    TableWrite write{table_->data<std::int64_t>() + first,
                     std::min<std::int64_t>(words_.size() - first, TableWrite::kWords)};
    std::copy_n(&words_[first], write.count, write.words);
    stream.launch(kernels_.write_table, {}, write);
    stale_[piece] = false;
  }
}

void Frame::enqueue(Stream& stream, std::span<const Command> commands) {
  for (const Command& command : commands) {
    std::visit(Overloaded{[](const Control& /*in no stretch*/) {},
                          [&](const auto& work) { enqueue(stream, work); }},
               command);
  }
}

void Frame::enqueue(Stream& stream, const KernelLaunch& launch) {
  std::vector<std::int64_t> arguments = launch.arguments;
  arguments.front() = number_of(table_->data());
  stream.launch(kernels_.steps[launch.kernel], launch.shape, arguments.data(),
                std::span(arguments).size_bytes());
}

void Frame::enqueue(Stream& stream, const VendorProduct& product) {
  SpmmShape shape = product.shape;
  shape.offsets = reinterpret_cast<const std::int32_t*>(address(product.offsets));
  shape.columns = reinterpret_cast<const std::int32_t*>(address(product.columns));
  const SpmmOperands operands = operands_of(product);
  stream.spmm(products_.try_emplace(&product, stream, shape, operands).first->second, operands);
}

void Frame::enqueue(Stream& stream, const VendorDense& product) {
  stream.dense(dense_products_.try_emplace(&product, context_.device, product.shape).first->second,
               operands_of(product));
}

DenseOperands Frame::operands_of(const VendorDense& product) const {
  return {address(product.left), address(product.right), address(product.result),
          address(product.workspace)};
}

SpmmOperands Frame::operands_of(const VendorProduct& product) const {
  return {address(product.values), address(product.dense), address(product.result)};
}

std::vector<const void*> Frame::frozen_addresses(std::span<const Command> commands) const {
  std::vector<const void*> addresses;
  for (const Command& command : commands) {
    if (const auto* sparse = std::get_if<VendorProduct>(&command)) {
      const SpmmOperands operands = operands_of(*sparse);
      addresses.insert(addresses.end(), {operands.values, operands.dense, operands.result});
    } else if (const auto* dense = std::get_if<VendorDense>(&command)) {
      const auto [left, right, result, workspace] = operands_of(*dense);
      addresses.insert(addresses.end(), {left, right, result, workspace});
    }
  }
  return addresses;
}

}  // namespace topos::detail::gpu
