// Reads a header, trusting nothing in it. No form of a result is stored: each is worked out, once
// the verifier has passed the equation.

#include <algorithm>
#include <limits>
#include <map>

#include <nlohmann/json.hpp>

#include "core/circuit/primitive.hpp"
#include "core/program/checks.hpp"
#include "core/program/verify.hpp"
#include "core/tensor/sparse.hpp"
#include "io/formats/context.hpp"
#include "io/formats/limits.hpp"
#include "io/formats/nesting.hpp"
#include "io/programs/container.hpp"
#include "io/programs/file.hpp"
#include "io/programs/operations.hpp"
#include "io/programs/stored.hpp"
#include "topos/detail/transform_calls.hpp"

namespace topos::io {

using namespace detail;

namespace {

using nlohmann::json;

constexpr int kDeepestNesting = 64;
/// A construct adds four levels of JSON.
constexpr int kDeepestProgramHeader = 8 * kDeepestNesting;

[[noreturn]] void fail_unknown(std::string_view noun, std::string_view name) {
  fail("this release knows no {} {}; the file may come from a newer one", noun, excerpt(name));
}

void expect_type(const json& node, bool holds, std::string_view wanted) {
  if (!holds) fail("expected {}, found a JSON {}", wanted, node.type_name());
}

json parsed(const std::string& header) {
  if (extent_of_json(header).depth > kDeepestProgramHeader)
    fail("the header's lists and objects nest deeper than the limit of {}", kDeepestProgramHeader);
  json root = json::parse(header, nullptr, /*allow_exceptions=*/false);
  if (root.is_discarded()) fail("the header is not JSON");
  return root;
}

class Decoder {
 public:
  using ReadArrays = FunctionRef<std::vector<Tensor>(std::span<const Stored>)>;

  SavedModel read(const json& root, ReadArrays read_arrays) {
    Members members(*this, root);
    arrays_ = read_arrays(members.take<std::vector<Stored>>("arrays"));
    const bool is_network = root.contains("network");
    SavedModel model = is_network ? SavedModel(members.take<NetworkSource>("network"))
                                  : SavedModel(members.take<NamedProgram>("program"));
    if (root.contains("notes")) members["notes"];  // Whatever they say changes no result.
    members.finish();
    return model;
  }

 private:
  /// The members of one object, each of which must be asked for.
  class Members {
   public:
    Members(Decoder& decoder, const json& object) : decoder_(decoder), object_(object) {
      expect_type(object, object.is_object(), "an object");
    }

    const json& operator[](const char* key) {
      const auto found = object_.find(key);
      if (found == object_.end()) fail("the member \"{}\" is missing", key);
      taken_.emplace_back(key);
      return *found;
    }

    void operator()(const char* key, auto& value) {
      const json& node = (*this)[key];
      within(key, [&] { decoder_.decode(node, value); });
    }

    void optional(const char* key, auto& value) {
      if (object_.contains(key)) (*this)(key, value);
    }

    template <class T>
    T take(const char* key) {
      T value{};
      (*this)(key, value);
      return value;
    }

    void finish() const {
      for (auto member = object_.begin(); member != object_.end(); ++member) {
        if (std::ranges::count(taken_, member.key()) == 0) fail_unknown("member", member.key());
      }
    }

   private:
    Decoder& decoder_;
    const json& object_;
    std::vector<std::string_view> taken_;
  };

  template <class T>
  T decoded(const json& node) {
    T value{};
    decode(node, value);
    return value;
  }

  template <class T>
  void decode(const json& node, T& value) {
    if constexpr (std::is_enum_v<T>) {
      const auto word = decoded<std::string>(node);
      const Words<T> known = words(value);
      const auto found = std::ranges::find(known, word, &Words<T>::value_type::second);
      if (found == known.end()) fail_unknown("word", word);
      value = found->first;
    } else if constexpr (std::is_integral_v<T>) {
      // No count needs 64 bits, and sums of those that have 32 cannot overflow.
      using Limits =
          std::numeric_limits<std::conditional_t<std::is_unsigned_v<T>, std::uint32_t, T>>;
      expect_type(node, node.is_number_integer(), "a whole number");
      const bool fits = node.is_number_unsigned()
                            ? std::cmp_less_equal(node.get<std::uint64_t>(), Limits::max())
                            : std::cmp_greater_equal(node.get<std::int64_t>(), Limits::min());
      if (!fits) fail("expected {} to {}, found {}", Limits::min(), Limits::max(), node.dump());
      value = node.get<T>();
    } else {
      Members members(*this, node);
      fields(members, value);
      members.finish();
    }
  }

  template <class T>
  void decode(const json& node, std::vector<T>& items) {
    expect_type(node, node.is_array(), "a list");
    for (const json& item : node)
      items.push_back(within(std::to_string(items.size()), [&] { return decoded<T>(item); }));
  }

  template <class T>
  void decode(const json& node, std::optional<T>& value) {
    value = decoded<T>(node);
  }

  static void decode(const json& node, bool& value) {
    expect_type(node, node.is_boolean(), "true or false");
    value = node.get<bool>();
  }

  static void decode(const json& node, std::string& text) {
    expect_type(node, node.is_string(), "a string");
    text = node.get<std::string>();
  }

  void decode(const json& node, Shape& shape) {
    shape = limited_shape(decoded<std::vector<std::int64_t>>(node));
  }

  /// An array has one use, so that no file takes much more memory than its size.
  void decode(const json& node, Tensor& array) {
    const auto number = decoded<std::size_t>(node);
    expect(number < arrays_.size() && !Handles::empty(arrays_[number]),
           "an array that exists and has no other use");
    array = std::exchange(arrays_[number], {});
  }

  void decode(const json& node, ScopeId& scope) {
    scope = scopes_.try_emplace(decoded<std::size_t>(node), new_scope_id()).first->second;
  }

  void decode(const json& node, Layered& layered) {
    const auto number = decoded<std::size_t>(node);
    expect(number < circuits_.size(), "a circuit that exists");
    layered = circuit::attribute_of(circuits_[number]);
  }

  void decode(const json& node, circuit::CompiledCircuit::Ref& circuit) {
    circuit = restored(decoded<StoredCircuit>(node));
  }

  void decode(const json& node, const Operation*& operation) {
    const auto name = decoded<std::string>(node);
    const std::span known = file_operations();
    const auto found = std::ranges::find(known, name, &Operation::name);
    if (found == known.end()) fail_unknown("operation", name);
    operation = &*found;
  }

  void decode(const json& node, const Primitive*& combine) {
    combine = decoded<const Operation*>(node)->primitive;
  }

  /// Its parameters need no check: the construct's holds them to the forms of values that exist.
  void decode(const json& node, ProgramRef& body) {
    if (++depth_ > kDeepestNesting) fail("constructs nest more than {} deep", kDeepestNesting);
    Members members(*this, node);
    Program program;
    for (Form& form : members.take<std::vector<Form>>("parameters")) {
      expect(form.is_pattern() ? form.dtype == DType::i32 && form.shape.rank() == 2 : !form.block,
             "a pattern to be an i32 matrix, and nothing else to have blocks");
      program.parameters.push_back(program.forms.add(std::move(form)));
    }
    read_equations(members, program);
    body = std::make_shared<const Program>(std::move(program));
    --depth_;
  }

  void decode(const json& node, NamedProgram& named) {
    Members members(*this, node);
    members.optional("circuits", circuits_);
    Program program;
    for (const StoredConstant& constant : members.take<std::vector<StoredConstant>>("constants")) {
      const Tensor value = within(fmt::format("constants: {}", program.constants++), [&] {
        expect(constant.array.has_value() != constant.pattern.has_value(), "an array or a pattern");
        expect(constant.array || constant.name.empty(), "a pattern to have no name");
        return constant.array ? *constant.array : pattern_tensor(restored(*constant.pattern));
      });
      named.closed.constants.push_back(value);
      named.constants.push_back(constant.name);
      program.parameters.push_back(program.forms.add(form_of(value)));
    }
    for (const StoredInput& input : members.take<std::vector<StoredInput>>("inputs")) {
      const Form form{input.form.dtype, input.form.shape};
      named.inputs.push_back(input.name);
      program.parameters.push_back(program.forms.add(form));
      if (!input.example) continue;
      expect(same_type(form_of(*input.example), form), "an example to have its input's form");
      named.examples[input.name] = *input.example;
    }
    members("output_names", named.outputs);
    read_equations(members, program);
    check_ports(named, program);
    named.closed.program = std::make_shared<const Program>(std::move(program));
  }

  static void check_ports(const NamedProgram& named, const Program& program) {
    check_distinct(named.inputs, "inputs");
    check_distinct(named.outputs, "outputs");
    expect(named.examples.empty() || named.examples.size() == named.inputs.size(),
           "an example of every input, or of none");
    expect(named.outputs.size() == program.outputs.size(), "a name for each output");
    expect(std::ranges::none_of(output_forms(program), &Form::is_pattern), "dense outputs");
  }

  void decode(const json& node, NetworkSource& saved) {
    saved = restored(decoded<StoredNetwork>(node));
  }

  static std::vector<ValueId> values(Members& members, const char* key, const Program& program) {
    std::vector<ValueId> all;
    for (const std::size_t number : members.take<std::vector<std::size_t>>(key)) {
      if (number >= program.forms.size())
        fail("{}: there is no value {} yet; expected 0 to {}", key, number,
             std::ssize(program.forms) - 1);
      all.push_back(static_cast<ValueId>(number));
    }
    return all;
  }

  /// These are the last members of a program or a body to be read.
  void read_equations(Members& members, Program& program) {
    const json& equations = members["equations"];
    expect_type(equations, equations.is_array(), "a list of equations");
    for (const json& equation : equations) {
      within(fmt::format("equation {}", program.equations.size()),
             [&] { read_equation(equation, program); });
    }
    program.outputs = values(members, "outputs", program);
    members.finish();
  }

  void read_equation(const json& node, Program& program) {
    Members members(*this, node);
    const Operation& operation = *members.take<const Operation*>("operation");
    Equation equation{operation.primitive, operation.blank, values(members, "operands", program)};
    std::visit(
        [&](auto& attribute) {
          if constexpr (requires { fields(members, attribute); }) fields(members, attribute);
        },
        equation.attributes);
    members.finish();

    const std::vector<Form> operands = items_of(program.forms, equation.operands);
    for (Form& form : verified_forms({*equation.primitive, equation.attributes, operands})) {
      within(std::string(operation.name), [&] { check_rank(form.shape.rank()); });
      equation.results.push_back(program.forms.add(std::move(form)));
    }
    program.equations.push_back(std::move(equation));
  }

  std::vector<Tensor> arrays_;
  std::vector<circuit::CompiledCircuit::Ref> circuits_;
  std::map<std::size_t, ScopeId> scopes_;
  int depth_ = 0;
};

}  // namespace

SavedModel read_model_file(const std::filesystem::path& path) {
  Container file(path);
  return within(path.string(), [&] {
    return Decoder().read(parsed(file.header()),
                          [&](std::span<const Stored> arrays) { return file.read_arrays(arrays); });
  });
}

void check_model_file(const std::string& header, std::vector<Tensor> arrays) {
  Decoder().read(parsed(header),
                 [&](std::span<const Stored> /*forms*/) { return std::move(arrays); });
}

}  // namespace topos::io
