#pragma once

// A StableHLO module while it is written. Its text uses MLIR's generic syntax, which changes least
// between versions. What no result needs is left out of it.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor/function_ref.hpp"
#include "topos/tensor.hpp"

namespace topos::io::stablehlo {

class Module;

struct Type {
  DType dtype;
  Shape shape;
};

struct Value : Type {
  Module* module;
  std::size_t number;
};

using Values = std::vector<Value>;

struct Statement;

/// A region's one block. It may read the values of the blocks around it.
struct Block {
  Values parameters;
  std::vector<Statement> statements;
  Values results;
};

struct Statement {
  /// Without the dialect.
  std::string name;
  Values operands;
  std::string attributes;
  std::vector<Block> regions;
  Values results;
  /// For a constant.
  std::optional<Tensor> elements;
};

class Module {
 public:
  /// What `body` adds, given parameters of these types.
  Block block(const std::vector<Type>& parameters, detail::FunctionRef<Values(const Values&)> body);

  /// These add to the innermost block.
  Values add(Statement statement, const std::vector<Type>& results);
  Value constant(const Tensor& elements);

  /// The text of the module whose `@main` is this block.
  std::string text(const Block& main, const std::vector<std::string>& inputs,
                   const std::vector<std::string>& outputs) const;

 private:
  Value fresh(const Type& type) { return {type, this, values_++}; }

  std::size_t values_ = 0;
  std::vector<Statement> open_;
};

}  // namespace topos::io::stablehlo
