#include "cli/arguments.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <sstream>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "core/tensor/fail.hpp"
#include "core/tensor/parse.hpp"
#include "io/formats/context.hpp"
#include "topos/error.hpp"

namespace topos::cli {

namespace {

constexpr const char* kOverview = R"(MODEL is one of
  FILE.onnx             an ONNX model, up to opset 26
  FILE.topos            a program or a network that `topos convert` or the library saved
  a folder              its matrices are layers, ordered by the last number in each name
  random:WIDTHxDEPTH    signed random weights, 32 to a neuron; every record stays alive
  radixnet:WIDTHxDEPTH  the Sparse DNN Graph Challenge's structure; about 2% of records survive
In the last three, each layer computes clamp(Y W + bias, 0, cap).
A file to read may be a pipe, or - for standard input; text may be gzipped, as in l1.mtx.gz.
Under mpirun the ranks split the batch, and rank 0 reports.

Exit status: 0 done, 1 a device disagrees, 2 bad input or usage, 3 a device or system fault,
4 slower than the report of --compare, 5 a check that had nothing to compare.)";

/// CLI11's own conversions read "010" as 8, and round a float twice.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  return detail::parse<T>(text);
}

/// Reads "1500000", "1.5M", "1.5 MB" or "2GiB".
std::optional<std::int64_t> parse_bytes(std::string text) {
  constexpr std::string_view kPrefixes = "kmgt";
  std::erase(text, ' ');
  for (char& letter : text) letter = std::tolower(static_cast<unsigned char>(letter));
  if (text.ends_with('b')) text.pop_back();
  const bool is_binary = text.ends_with('i');
  if (is_binary) text.pop_back();
  const std::size_t prefix = text.empty() ? kPrefixes.npos : kPrefixes.find(text.back());
  if (prefix != kPrefixes.npos) text.pop_back();
  const std::optional<double> number = parse_number<double>(text);
  if (!number || (is_binary && prefix == kPrefixes.npos)) return std::nullopt;
  const double unit = prefix == kPrefixes.npos ? 1 : std::pow(is_binary ? 1024 : 1000, prefix + 1);
  const double bytes = std::round(*number * unit);
  if (!(bytes >= 1 && bytes < 0x1p63)) return std::nullopt;
  return static_cast<std::int64_t>(bytes);
}

/// Declares one command and its options.
class CommandOptions {
 public:
  CommandOptions(CLI::App& app, Arguments& arguments, Command command, const char* name,
                 const char* summary, const char* example)
      : app_(*app.add_subcommand(name, summary)), arguments_(arguments) {
    app_.callback([&arguments, command] { arguments.command = command; });
    const std::string overview =
        command == Command::devices ? "" : fmt::format("{}\n\n", kOverview);
    app_.footer(fmt::format("{}Example:\n  topos {} {}", overview, name, example));
  }

  template <class Store>
  CLI::Option* value(const char* name, const char* type, const std::string& help, Store store) {
    return app_.add_option_function<std::string>(name, store, help)->type_name(type);
  }

  template <class Store>
  CLI::Option* repeatable(const char* name, const char* type, const char* help, Store store) {
    const auto store_each = [store](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) store(text);
    };
    return app_.add_option_function<std::vector<std::string>>(name, store_each, help)
        ->type_name(type)
        ->allow_extra_args(false);
  }

  CLI::Option* texts(const char* name, const char* type, const char* help,
                     std::vector<std::string>& into) {
    return repeatable(name, type, help, [&into](const std::string& text) { into.push_back(text); });
  }

  void flag(const char* name, const char* help, bool& into) { app_.add_flag(name, into, help); }

  CLI::Option* file(const char* name, const char* help, std::optional<std::string>& into) {
    return value(name, "FILE", help, [&into](const std::string& text) { into = text; });
  }

  void real(const char* name, const char* help, std::optional<float>& into) {
    value(name, "X", help, [name, &into](const std::string& text) {
      into = parse_number<float>(text);
      if (!into) refuse(name, "a number that f32 can hold", text);
    });
  }

  CLI::Option* count(const char* name, const std::string& help, std::optional<std::int64_t>& into) {
    return value(name, "N", help, [name, &into](const std::string& text) {
      into = parse_number<std::int64_t>(text);
      if (!into || *into < 1) refuse(name, "a whole number from 1", text);
    });
  }

  /// `words` lists the words between bars, and `values` what each stands for.
  template <class T>
  void choice(const char* name, const char* words, std::vector<T> values, const char* help,
              T& into) {
    value(name, words, help, [name, words, values, &into](const std::string& text) {
      const std::vector<std::string> choices = CLI::detail::split(words, '|');
      const auto found = std::ranges::find(choices, text);
      if (found == choices.end()) refuse(name, fmt::to_string(fmt::join(choices, " or ")), text);
      into = values.at(found - choices.begin());
    });
  }

  void model() {
    app_.add_option("MODEL", arguments_.model,
                    "An ONNX or .topos file, a folder of layers or a generated network")
        ->type_name("")
        ->required();
    choice("--model-format", "onnx|topos", {io::Format::onnx, io::Format::topos},
           "That of a MODEL whose name does not give it", arguments_.model_format);
    CLI::Option* const input =
        texts("--input", "[NAME=]FILE",
              ".npy, .npz, .safetensors or its index, .pb, .mtx, .tsv or .csv (default: generated)",
              arguments_.inputs);
    repeatable("--input-format", "FORMAT",
               "An extension, or \"table\" for dense text; once for each --input, or once for "
               "those whose names give none",
               [&formats = arguments_.input_formats](const std::string& text) {
                 formats.push_back(format_in("--input-format", text));
               })
        ->needs(input);
    count("--batch", "How many records to generate (default: 1024; for ONNX, 1)", arguments_.batch)
        ->excludes(input);
    count("--layers", "Take only the first N layers", arguments_.layers);
    real("--bias", "Added in every layer (default: 0, or a generated network's)", arguments_.bias);
    real("--cap", "The highest activation (default: none, or a generated network's)",
         arguments_.cap);
  }

  void expected_format() {
    value("--expect-format", "FORMAT", "That of --expect, as for --input-format",
          [&format = arguments_.expect_format](const std::string& text) {
            format = format_in("--expect-format", text);
          })
        ->needs("--expect");
  }

  /// Lets `--random` stand in place of the model. It follows `model` and `--expect`.
  void random_programs() {
    CLI::Option* const random =
        count("--random", "Check N random programs in place of a MODEL", arguments_.random);
    app_.get_option("MODEL")->required(false);
    for (const char* name : {"MODEL", "--model-format", "--input", "--batch", "--layers", "--bias",
                             "--cap", "--expect"})
      random->excludes(name);
    value("--seed", "S", "That of the first random program (default: 0)",
          [&seed = arguments_.seed](const std::string& text) {
            const auto number = parse_number<std::uint64_t>(text);
            if (!number) refuse("--seed", "a whole number from 0 to 2^64 - 1", text);
            seed = *number;
          })
        ->needs(random);
    file("--failures", "Where to save the programs that fail, shrunk (default: here)",
         arguments_.failures)
        ->type_name("FOLDER")
        ->needs(random);
  }

  void destination() {
    file("FILE", "The .topos file to write", arguments_.output)->type_name("")->required();
  }

  void one_device() {
    value("--device", "ID", "See `topos devices` (default: TOPOS_DEVICE, else auto)", add_device());
  }

  void one_device_list() {
    value("--device", "ID,...", "These split the batch (default: TOPOS_DEVICE, else auto)",
          [&lists = arguments_.device_lists](const std::string& text) { lists.push_back(text); });
  }

  void many_device_lists() {
    texts("--device", "ID,...", "These split the batch; repeatable (default: each device)",
          arguments_.device_lists);
  }

  void many_devices() { repeatable("--device", "ID", "Repeatable (default: all)", add_device()); }

  /// The options that only `compile` has. They follow `model` and `one_device`.
  void target() {
    value("--arch", "NAME", "Such as sm_90 or gfx90a; no card is needed",
          [add = add_device()](const std::string& text) { add("offline:" + text); })
        ->excludes("--device");
    texts("--shape", "[NAME=]N,N...", "An input's shape (default: from --batch)", arguments_.shapes)
        ->excludes("--input");
  }

  void cache() {
    value("--cache", "FOLDER", "The kernel cache (default: TOPOS_CACHE_DIR, else ~/.cache/topos)",
          [&cache = arguments_.cache](const std::string& text) {
            if (text.empty()) refuse("--cache", "a folder", text);
            cache = text;
          });
    flag("--cached-only", "Fail rather than run a compiler", arguments_.cached_only);
  }

  void memory_limit() {
    value("--memory-limit", "SIZE", "Fail rather than hold more on a device, such as 1.5G or 2GiB",
          [&limit = arguments_.memory_limit](const std::string& text) {
            limit = parse_bytes(text);
            if (!limit) refuse("--memory-limit", "a size such as 500000, 1.5G or 2GiB", text);
          });
  }

  void baseline() {
    CLI::Option* const compare = file(
        "--compare", "Fail if slower than what `topos bench --json` printed", arguments_.compare);
    value("--threshold", "PERCENT", fmt::format("By over this (default: {})", kDefaultThreshold),
          [&threshold = arguments_.threshold](const std::string& text) {
            const auto number = parse_number<double>(
                std::string_view(text).substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
            if (!number || !(*number >= 0)) refuse("--threshold", "a percentage from 0", text);
            threshold = *number;
          })
        ->needs(compare);
  }

  void common() {
    choice("--numerics", "exact|fast|tf32", {Numerics::exact, Numerics::fast, Numerics::tf32},
           "The reference's bits, any order of summation, or TF32 too (default: exact)",
           arguments_.numerics);
    flag("--json", "Print one JSON object", arguments_.json);
  }

 private:
  [[noreturn]] static void refuse(const char* name, std::string_view expected,
                                  std::string_view found) {
    detail::fail("{}: expected {}, found {:?}", name, expected, found);
  }

  static io::Format format_in(const char* name, const std::string& text) {
    return io::within(name, [&] { return io::parse_format(text); });
  }

  std::function<void(const std::string&)> add_device() {
    return [&devices = arguments_.devices](const std::string& text) {
      const DeviceId device(text);
      if (std::ranges::find(devices, device) == devices.end()) devices.push_back(device);
    };
  }

  CLI::App& app_;
  Arguments& arguments_;
};

void declare_commands(CLI::App& app, Arguments& arguments) {
  CommandOptions devices(app, arguments, Command::devices, "devices",
                         "List the devices that are present, and why the rest are not", "--json");
  devices.many_devices();
  devices.flag("--ceilings", "Measure each one's arithmetic and bandwidth", arguments.ceilings);
  devices.memory_limit();
  devices.common();

  CommandOptions run(app, arguments, Command::run, "run", "Run a model",
                     "layers/ --input images.mtx --bias -0.3 --cap 32 --check");
  run.model();
  run.file("--output", "Save the results as .npy or .safetensors", arguments.output);
  run.flag("--check", "Compare the results with the reference's", arguments.check);
  run.one_device_list();
  run.memory_limit();
  run.cache();
  run.common();

  CommandOptions check(app, arguments, Command::check, "check",
                       "Compare each device with the reference, or with saved results",
                       "random:1024x30 --batch 64 --require gpu --junit report.xml");
  check.model();
  check.file("--expect", "Compare with what `topos run --output` saved", arguments.expect);
  check.expected_format();
  check.random_programs();
  check.choice("--require", "gpu", {true}, "Fail unless a real GPU is among the devices",
               arguments.require_gpu);
  check.file("--junit", "Also write a JUnit XML report", arguments.junit);
  check.many_device_lists();
  check.memory_limit();
  check.cache();
  check.common();

  CommandOptions bench(app, arguments, Command::bench, "bench",
                       "Time warm calls, with the inputs and results on the device",
                       "radixnet:1024x120 --batch 60000 --json");
  bench.model();
  bench.count("--repeats", fmt::format("How many calls to time (default: {})", kDefaultRepeats),
              arguments.repeats);
  bench.flag("--profile", "Then time each step, against the device's ceilings", arguments.profile);
  bench.file("--trace", "Profile, and write one call's steps for Perfetto", arguments.trace);
  bench.baseline();
  bench.one_device_list();
  bench.memory_limit();
  bench.cache();
  bench.common();

  CommandOptions plan(app, arguments, Command::plan, "plan", "Show how a device would run a model",
                      "random:1024x30 --format dot | dot -Tsvg > plan.svg");
  plan.model();
  plan.choice("--format", "text|dot|stablehlo",
              {PlanFormat::text, PlanFormat::dot, PlanFormat::stablehlo},
              "Prose, a Graphviz graph or a StableHLO module (default: text)", arguments.format);
  plan.one_device_list();
  plan.common();

  CommandOptions convert(app, arguments, Command::convert, "convert",
                         "Save a model as a .topos file", "resnet18.onnx resnet18.topos --batch 8");
  convert.model();
  convert.destination();
  convert.flag("--keep-inputs", "Store the inputs too, as the file's default ones",
               arguments.keep_inputs);
  convert.one_device();
  convert.common();

  CommandOptions compile(app, arguments, Command::compile, "compile",
                         "Fill the kernel cache for a model, with no data and no card",
                         "resnet18.onnx --arch sm_90 --shape 8,3,224,224 --cache kernels/");
  compile.model();
  compile.one_device();
  compile.target();
  compile.cache();
  compile.common();
}

}  // namespace

std::variant<Arguments, Help> parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app("Runs sparse networks and ONNX models with the same bits on CPU, CUDA and HIP.",
               "topos");
  app.set_version_flag("--version",
                       fmt::format("topos {} (numerics {})", TOPOS_VERSION, kNumericsVersion));
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.group("Commands");
  declare_commands(app, arguments);
  app.footer(fmt::format("{}\n\nExample:\n  topos run random:1024x30 --check", kOverview));

  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text, text);
    return Help{text.str()};
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    detail::fail("{}; see `topos {}--help`", error.what(),
                 chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  if (app.get_subcommands().empty()) {
    throw InputError(
        "expected a command: devices, run, check, bench, plan, convert or compile; see `topos "
        "--help`");
  }
  if (arguments.command == Command::check && arguments.model.empty() && !arguments.random)
    throw InputError("MODEL or --random is required; see `topos check --help`");
  return arguments;
}

}  // namespace topos::cli
