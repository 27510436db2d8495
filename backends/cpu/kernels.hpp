#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/cpu/kernel.hpp"

namespace topos::detail::cpu {

/// The steps of a whole plan or of a body, prepared.
class Kernels {
 public:
  explicit Kernels(const Context& context);

  void run(const Frame& frame) const { run(frame, 0, kernels_.size()); }
  /// The steps from `first` up to `last`.
  void run(const Frame& frame, std::size_t first, std::size_t last) const;
  /// Appends what `summarise` takes.
  void add_remarks(std::vector<std::string>& remarks) const;

 private:
  void run_timed(std::size_t step, const Frame& frame, std::byte* result) const;

  std::vector<std::unique_ptr<Kernel>> kernels_;
};

}  // namespace topos::detail::cpu
