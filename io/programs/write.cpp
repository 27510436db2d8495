// Writes a model as a header and its arrays.

#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include "core/ops/primitives.hpp"
#include "core/program/construct_rules.hpp"
#include "core/program/items.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "io/formats/context.hpp"
#include "io/formats/formats.hpp"
#include "io/programs/container.hpp"
#include "io/programs/file.hpp"
#include "io/programs/operations.hpp"
#include "io/programs/stored.hpp"

namespace topos::io {

using namespace detail;

namespace {

using nlohmann::json;

template <class T>
bool is_absent(const T& value) {
  if constexpr (requires { value.empty(); }) {
    return value.empty();
  } else {
    return !value;
  }
}

const Operation& operation_of(const Equation& equation) {
  for (const Operation& operation : file_operations()) {
    if (operation.primitive == equation.primitive &&
        operation.blank.index() == equation.attributes.index()) {
      return operation;
    }
  }
  const ConstructRules* rules = equation.primitive->construct;
  if (rules != nullptr && !rules->if_planned.empty()) fail("{}", rules->if_planned);
  fail("a file cannot hold the operation {}", describe(*equation.primitive, equation.attributes));
}

class Encoder {
 public:
  /// The header of a file whose `key` has this content.
  std::string header(const char* key, json content) {
    json all;
    all["arrays"] = encode(map_to_vector(
        arrays_, [](const Tensor& array) { return Stored{array.dtype(), array.shape()}; }));
    all[key] = std::move(content);
    try {
      return all.dump();
    } catch (const json::type_error&) {
      fail("a name or a message is not valid UTF-8");
    }
  }

  const std::vector<Tensor>& arrays() const { return arrays_; }

  json encode(const NamedProgram& named) {
    const Program& program = *named.closed.program;
    std::vector<StoredConstant> constants;
    for (std::size_t i = 0; i < program.constants; ++i) {
      const Tensor& constant = named.closed.constants[i];
      StoredConstant& entry = constants.emplace_back(StoredConstant{named.constants[i]});
      if (form_of(constant).is_pattern()) {
        entry.pattern = stored(*pattern_of(constant));
      } else {
        entry.array = constant;
      }
    }
    std::vector<StoredInput> inputs;
    for (std::size_t i = 0; i < named.inputs.size(); ++i) {
      const Form& form = program.forms[arguments_of(program)[i]];
      inputs.push_back({named.inputs[i], {form.dtype, form.shape}});
      if (!named.examples.empty()) inputs.back().example = named.examples.at(named.inputs[i]);
    }
    json object = equations_of(program);
    object["constants"] = encode(constants);
    object["inputs"] = encode(inputs);
    object["output_names"] = encode(named.outputs);
    if (!circuits_.empty()) object["circuits"] = std::move(circuits_);
    return object;
  }

  template <class T>
  json encode(T value) {
    if constexpr (std::is_enum_v<T>) {
      const Words<T> known = words(value);
      return std::ranges::find(known, value, &Words<T>::value_type::first)->second;
    } else if constexpr (std::is_integral_v<T> || std::same_as<T, std::string>) {
      return value;
    } else {
      Members members{*this};
      fields(members, value);
      return std::move(members.object);
    }
  }

 private:
  struct Members {
    Encoder& encoder;
    json object = json::object();

    void operator()(const char* key, const auto& value) { object[key] = encoder.encode(value); }
    void optional(const char* key, const auto& value) {
      if (!is_absent(value)) (*this)(key, value);
    }
  };

  template <class T>
  json encode(const std::vector<T>& items) {
    json list = json::array();
    for (const T& item : items) list.push_back(encode(item));
    return list;
  }

  template <class T>
  json encode(const std::optional<T>& value) {
    return encode(*value);
  }

  json encode(const Shape& shape) { return encode(shape.lengths()); }
  static json encode(const Primitive* combine) { return operation_of({combine}).name; }

  json encode(const Tensor& array) {
    arrays_.push_back(array);
    return arrays_.size() - 1;
  }

  json encode(ScopeId scope) { return scopes_.try_emplace(scope, scopes_.size()).first->second; }

  json encode(const Layered& layered) {
    const auto [known, is_new] = digests_.try_emplace(layered.circuit->digest(), digests_.size());
    if (is_new) circuits_.push_back(encode(stored(*layered.circuit)));
    return known->second;
  }

  json encode(const ProgramRef& body) {
    const Program flat = inline_calls(*body);
    json object = equations_of(flat);
    object["parameters"] = encode(items_of(flat.forms, flat.parameters));
    return object;
  }

  /// Values are numbered in the order in which they come to be.
  json equations_of(const Program& program) {
    PerValue<std::size_t> numbers(program.forms.size());
    std::size_t next = 0;
    for (const ValueId parameter : program.parameters) numbers[parameter] = next++;
    json equations = json::array();
    for (const Equation& equation : program.equations) {
      if (equation.primitive == &kPlace) {
        numbers[equation.results[0]] = numbers[equation.operands[0]];
        continue;
      }
      Members members{*this};
      members("operation", std::string(operation_of(equation).name));
      members("operands", items_of(numbers, equation.operands));
      std::visit(
          [&](auto attribute) {
            if constexpr (requires { fields(members, attribute); }) fields(members, attribute);
          },
          equation.attributes);
      equations.push_back(std::move(members.object));
      for (const ValueId result : equation.results) numbers[result] = next++;
    }
    json object;
    object["equations"] = std::move(equations);
    object["outputs"] = encode(items_of(numbers, program.outputs));
    return object;
  }

  std::vector<Tensor> arrays_;
  json circuits_ = json::array();
  std::map<std::string, std::size_t> digests_;
  std::map<ScopeId, std::size_t> scopes_;
};

std::string header_of(const Model& model, const SaveOptions& options, Encoder& encoder) {
  if (const std::optional<NetworkSource>& source = ModelAccess::definition(model).source) {
    StoredNetwork network = stored(*source);
    if (!options.inputs.empty())
      network.batch = model.output_shapes(options.inputs).begin()->second[0];
    return encoder.header("network", encoder.encode(network));
  }
  const NamedTensors inputs =
      options.inputs.empty() ? model.generate_inputs(model.default_lengths()) : options.inputs;
  NamedProgram named = program_of(model, inputs);
  if (options.keeps_inputs) named.examples = inputs;
  return encoder.header("program", encoder.encode(named));
}

}  // namespace

void check_model_writable(const std::filesystem::path& path) {
  if (format_of(path) != Format::topos) fail_extension(path, ".topos");
  check_text_writable(path);
}

void save_model(const std::filesystem::path& path, const Model& model, const SaveOptions& options) {
  check_model_writable(path);
  Encoder encoder;
  std::string header = within(path.string(), [&] {
    std::string text = header_of(model, options, encoder);
    check_model_file(text, encoder.arrays());  // Nothing is written that could not be read.
    return text;
  });
  write_container(path, std::move(header), encoder.arrays());
}

}  // namespace topos::io
