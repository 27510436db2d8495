#pragma once

#include <span>
#include <string_view>

#include "core/program/primitive.hpp"

namespace topos::io {

/// A primitive with one kind of attributes, as a file names it.
struct Operation {
  std::string_view name;
  const detail::Primitive* primitive;
  detail::Attributes blank;
};

/// A file can hold each primitive of the catalog whose attributes have `fields` in schema.hpp.
std::span<const Operation> file_operations();

}  // namespace topos::io
