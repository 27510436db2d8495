#include "backends/gpu/runtime/frame.hpp"

#include <algorithm>
#include <bit>

namespace topos::detail::gpu {
namespace {

using kernels::TableWrite;

Compiled compile(Context& context, const std::string& source) {
  Compiled compiled = context.device.driver->compile(source, context.device.architecture);
  if (compiled.ran_compiler) ++context.compilations;
  return compiled;
}

std::int64_t number_of(const void* address) { return std::bit_cast<std::int64_t>(address); }

}  // namespace

LoadedKernels::LoadedKernels(Context& context, const Schedule& schedule)
    : module(context.device, compile(context, schedule.source)),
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

template <class T>
T* Frame::address(Reference reference) const {
  return std::bit_cast<T*>(number_of(table_->data()) + words_[reference.slot] + reference.offset);
}

void Frame::run(Submission& submission) {
  constexpr std::size_t kMostGraphs = 8;
  write_table(submission.stream());
  context_.launches += std::ssize(schedule_.commands);
  // One launch is quicker than a graph of it.
  if (!context_.device.captures_graphs || schedule_.commands.size() <= 1) {
    enqueue(submission.stream());
    return;
  }
  const auto seen = graphs_.find(frozen_addresses());
  if (seen == graphs_.end()) {
    // This also loads the kernels and prepares the products, which a capture may not do.
    enqueue(submission.stream());
    if (graphs_.size() < kMostGraphs) graphs_.try_emplace(frozen_addresses());
    return;
  }
  std::optional<Graph>& graph = seen->second;
  if (!graph) graph = submission.capture([this](Stream& recorder) { enqueue(recorder); });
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

void Frame::enqueue(Stream& stream) {
  for (const Command& command : schedule_.commands) {
    std::visit([&](const auto& work) { enqueue(stream, work); }, command);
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
  shape.offsets = address<std::int32_t>(product.offsets);
  shape.columns = address<std::int32_t>(product.columns);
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

std::vector<const void*> Frame::frozen_addresses() const {
  std::vector<const void*> addresses;
  for (const auto& [product, prepared] : products_) {
    const SpmmOperands operands = operands_of(*product);
    addresses.insert(addresses.end(), {operands.values, operands.dense, operands.result});
  }
  for (const auto& [product, prepared] : dense_products_) {
    const auto [left, right, result, workspace] = operands_of(*product);
    addresses.insert(addresses.end(), {left, right, result, workspace});
  }
  return addresses;
}

}  // namespace topos::detail::gpu
