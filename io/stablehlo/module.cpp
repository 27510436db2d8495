#include "io/stablehlo/module.hpp"

#include <algorithm>
#include <iterator>

#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "core/tensor/names.hpp"

namespace topos::io::stablehlo {
namespace {

std::string type_text(const Type& type) {
  std::string element = type.dtype == DType::boolean ? "i1" : to_string(type.dtype);
  if (element.starts_with('u')) element.insert(1, "i");
  std::string text = "tensor<";
  for (const std::int64_t length : type.shape) text += fmt::format("{}x", length);
  return text + element + '>';
}

std::string name_text(const Value& value) { return fmt::format("%{}", value.number); }

template <class Text>
std::string listed(const Values& values, Text text) {
  return fmt::to_string(fmt::join(detail::map_to_vector(values, text), ", "));
}

std::string declaration(const Value& value) { return name_text(value) + ": " + type_text(value); }

/// A user's text as a string literal.
std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) {
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
    literal += is_plain ? std::string(1, letter)
                        : fmt::format("\\{:02X}", static_cast<unsigned char>(letter));
  }
  return literal + '"';
}

/// A scalar that reads back exactly from decimal, where it has such a text.
std::optional<std::string> decimal(const Tensor& x) {
  if (x.rank() > 0 || detail::is_narrow_float(x.dtype())) return std::nullopt;
  std::string text = detail::element_text(x.dtype(), x.to_bytes().data(), 0);
  if (!is_floating(x.dtype())) return text;
  // MLIR reads a double first, which may round twice unless the text is short.
  constexpr std::size_t kSafeLength = 8;
  if (text.size() > kSafeLength || text.find_first_of("in") != std::string::npos)
    return std::nullopt;
  if (text.find('.') == std::string::npos) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

class Printer {
 public:
  explicit Printer(std::size_t values) : is_needed_(values) {}

  void mark(const Block& block) {
    for (const Value& result : block.results) is_needed_[result.number] = true;
    for (auto statement = block.statements.rbegin(); statement != block.statements.rend();
         ++statement) {
      if (!is_needed(*statement)) continue;
      for (const Value& operand : statement->operands) is_needed_[operand.number] = true;
      for (const Block& region : statement->regions) mark(region);
    }
  }

  void print(const Block& block, std::string_view terminator, std::size_t indent) {
    for (const Statement& statement : block.statements) {
      if (is_needed(statement)) print(statement, indent);
    }
    write("{:{}}\"{}\"({}) : ({}) -> ()\n", "", indent, terminator,
          listed(block.results, name_text), listed(block.results, type_text));
  }

  template <class... Args>
  void write(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
  }

  std::string take() { return std::move(text_); }

 private:
  bool is_needed(const Statement& statement) const {
    return std::ranges::any_of(
        statement.results, [&](const Value& result) -> bool { return is_needed_[result.number]; });
  }

  void print(const Statement& statement, std::size_t indent) {
    write("{:{}}{} = \"stablehlo.{}\"({})", "", indent, listed(statement.results, name_text),
          statement.name, listed(statement.operands, name_text));
    for (const Block& region : statement.regions) {
      write("{}{{\n", &region == statement.regions.data() ? " (" : ", ");
      if (!region.parameters.empty())
        write("{:{}}^body({}):\n", "", indent, listed(region.parameters, declaration));
      print(region, "stablehlo.return", indent + 2);
      write("{:{}}}}{}", "", indent, &region == &statement.regions.back() ? ")" : "");
    }
    if (statement.elements) {
      write(" {{value = dense<");
      print(*statement.elements);
      write("> : {}}}", type_text(statement.results[0]));
    }
    if (!statement.attributes.empty()) write(" {{{}}}", statement.attributes);
    write(" : ({}) -> ({})\n", listed(statement.operands, type_text),
          listed(statement.results, type_text));
  }

  void print(const Tensor& elements) {
    if (const std::optional<std::string> text = decimal(elements)) return write("{}", *text);
    const std::vector<std::byte> bytes = elements.to_bytes();
    if (bytes.empty()) return;
    constexpr std::string_view kDigits = "0123456789ABCDEF";
    text_ += "\"0x";
    for (const std::byte byte : bytes) {
      text_ += kDigits[std::to_integer<std::size_t>(byte) / kDigits.size()];
      text_ += kDigits[std::to_integer<std::size_t>(byte) % kDigits.size()];
    }
    text_ += '"';
  }

  std::vector<bool> is_needed_;
  std::string text_;
};

}  // namespace

Block Module::block(const std::vector<Type>& parameters,
                    detail::FunctionRef<Values(const Values&)> body) {
  Block made;
  for (const Type& type : parameters) made.parameters.push_back(fresh(type));
  std::vector<Statement> outer = std::exchange(open_, {});
  made.results = body(made.parameters);
  made.statements = std::exchange(open_, std::move(outer));
  return made;
}

Values Module::add(Statement statement, const std::vector<Type>& results) {
  for (const Type& type : results) statement.results.push_back(fresh(type));
  return open_.emplace_back(std::move(statement)).results;
}

Value Module::constant(const Tensor& elements) {
  const Type type{elements.dtype(), elements.shape()};
  if (type.dtype != DType::boolean || elements.rank() == 0)
    return add({.name = "constant", .elements = elements}, {type})[0];
  // Versions of MLIR differ on how bools are packed.
  const Value bytes = constant(from_bytes(elements.to_bytes(), DType::u8, type.shape));
  return add({"convert", {bytes}}, {type})[0];
}

std::string Module::text(const Block& main, const std::vector<std::string>& inputs,
                         const std::vector<std::string>& outputs) const {
  const auto named = [](const Values& values, const std::vector<std::string>& names, auto form) {
    return listed(values, [&](const Value& value) {
      return fmt::format("{} {{topos.name = {}}}", form(value),
                         string_literal(names[&value - values.data()]));
    });
  };
  Printer printer(values_);
  printer.mark(main);
  printer.write("module {{\n  func.func public @main({}) -> ({}) {{\n",
                named(main.parameters, inputs, declaration),
                named(main.results, outputs, type_text));
  printer.print(main, "func.return", 4);
  printer.write("  }}\n}}\n");
  return printer.take();
}

}  // namespace topos::io::stablehlo
