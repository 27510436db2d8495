#pragma once

// Tensors that are views: making them, and having plans read them in place.

#include <optional>
#include <span>
#include <vector>

#include "core/program/program.hpp"
#include "core/tensor/view.hpp"

namespace topos::detail {

/// The results of a program that has no arguments, if each is a view of a constant that strides can
/// say. Nothing is planned, and nothing runs.
std::optional<std::vector<Tensor>> as_views(const ClosedProgram& closed);

/// An argument that a plan reads in place.
struct ViewedArgument {
  std::size_t argument;
  /// The length of its base.
  std::int64_t elements;
  Arrangement arrangement;

  bool operator==(const ViewedArgument&) const = default;
};

/// Those of the program's `arguments` for which it is worth having a plan of its own.
std::vector<ViewedArgument> viewed_arguments(const Program& program,
                                             std::span<const Tensor> arguments);

/// The same program, taking the base in place of each constant that is a view, and of each of
/// these arguments.
ClosedProgram reading_in_place(const ClosedProgram& closed,
                               std::span<const ViewedArgument> viewed = {});

/// The arguments as that program takes them.
std::vector<Tensor> with_bases(std::vector<Tensor> arguments,
                               std::span<const ViewedArgument> viewed);

/// A view's elements in row-major order, where its base lies.
Tensor compacted(const Tensor& view);

/// The same on the host.
HostBufferRef compacted_on_host(const Tensor& view);

}  // namespace topos::detail
