// Prints the `Column` of kernels/lane_loop.hpp.

#include <algorithm>

#include "backends/gpu/lower/steps.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::LaneLoopOperands> kLaneLoop{"lane_loop", "lane_loop",
                                                            "LaneLoopOperands"};

/// Small blocks distribute a few thousand columns over all the multiprocessors.
constexpr int kLoopThreads = 64;

class ColumnPrinter {
 public:
  explicit ColumnPrinter(const LaneLoopStep& step) : step_(step), buffers_(step.buffers()) {
    const std::vector<bool> varies = step.varying();
    for (std::size_t number = 0; number < varies.size(); ++number) add_node(number, varies[number]);
    for (const auto& [row, pitch] : step.outputs) {
      const std::string place = fmt::format("{} + row * Index{{{}}}", position(row.access), pitch);
      body_ += store(row, place, fmt::format("v{}", row.node));
      clear_ += store(row, place, type_of(row.node) + "{}");
    }
    // A carry's next value may be another carry's present one.
    for (const auto& [node, next] : step.carries)
      body_ += fmt::format("      const {} next{} = v{};\n", type_of(node), node, next.node);
    for (const auto& [node, next] : step.carries) {
      body_ += fmt::format("      v{0} = next{0};\n", node);
      finish_ += store(next, position(next.access), fmt::format("v{}", node));
    }
  }

  std::string text() const {
    return fmt::format(R"(  struct Column {{
    Index index;
    char* buffers[{buffers}];
{members}    TOPOS_FN Column(const Memory& memory, Index column) : index(column) {{
{addresses}{start}    }}
    TOPOS_FN void fetch([[maybe_unused]] Index row) {{
{fetch}    }}
    TOPOS_FN void advance() {{
{advance}    }}
    TOPOS_FN void step([[maybe_unused]] Index row) {{
{body}    }}
    TOPOS_FN void clear([[maybe_unused]] Index row) {{
{clear}    }}
    TOPOS_FN void finish() {{
{finish}    }}
  }};
)",
                       fmt::arg("buffers", buffers_.size()), fmt::arg("members", members_),
                       fmt::arg("addresses", addresses()), fmt::arg("start", start_),
                       fmt::arg("fetch", fetch_), fmt::arg("advance", advance_),
                       fmt::arg("body", body_), fmt::arg("clear", clear_),
                       fmt::arg("finish", finish_));
  }

 private:
  std::string type_of(std::size_t node) const { return to_string(step_.work.nodes[node].dtype); }

  static std::string position(const Access& access) {
    return fmt::format("position_at<Index, {}>(index)", access_arguments(access));
  }

  std::string element(ValueId buffer, std::size_t node, const std::string& place) const {
    return fmt::format("reinterpret_cast<{}*>(buffers[{}])[{}]", type_of(node),
                       std::ranges::find(buffers_, buffer) - buffers_.begin(), place);
  }

  std::string addresses() const {
    std::string lines;
    for (std::size_t i = 0; i < buffers_.size(); ++i)
      lines += fmt::format("      buffers[{0}] = memory.at<char>(memory.loads[{0}]);\n", i);
    return lines;
  }

  /// The first column stores what is the same in all.
  std::string store(const LaneLoopStep::Store& what, const std::string& place,
                    const std::string& value) const {
    return fmt::format("      {}{} = {};\n", what.access.is_uniform() ? "if (index == 0) " : "",
                       element(what.value, what.node, place), value);
  }

  void add_node(std::size_t number, bool varies) {
    const Expression::Node& node = step_.work.nodes[number];
    const std::string type = type_of(number);
    const auto input = std::ranges::find(step_.inputs, number, &LaneLoopStep::Input::node);
    if (input != step_.inputs.end()) {
      const std::string place =
          fmt::format("{} + row * Index{{{}}}", position(node.access), input->pitch);
      members_ += fmt::format("    {0} v{1}, fetched{1}{{}};\n", type, number);
      fetch_ += fmt::format("      fetched{} = {};\n", number, element(node.value, number, place));
      advance_ += fmt::format("      v{0} = fetched{0};\n", number);
      return;
    }
    const std::string value = node.primitive != nullptr ? print_application(node)
                              : node.reads_value()
                                  ? element(node.value, number, position(node.access))
                                  : position(node.access);
    if (varies && node.primitive != nullptr) {
      body_ += fmt::format("      const {} v{} = {};\n", type, number, value);
    } else {
      members_ += fmt::format("    {} v{};\n", type, number);
      start_ += fmt::format("      v{} = {};\n", number, value);
    }
  }

  const LaneLoopStep& step_;
  std::vector<ValueId> buffers_;
  std::string members_, start_, fetch_, advance_, body_, clear_, finish_;
};

}  // namespace

void lower(ScheduleBuilder& builder, const LaneLoopStep& step, Reference /*no result*/) {
  const std::vector<ValueId> buffers = step.buffers();
  std::int64_t largest = std::max(step.columns, step.trip.length);
  for (const ValueId value : buffers)
    largest = std::max(largest, builder.plan().form(value).shape.elements());
  const BoundExpression work{step.work};
  Config config(kLoopThreads, builder.needs_wide_index({largest}, {&work}));
  config.size("kColumns", step.columns)
      .flag("kIsReversed", step.trip.reversed)
      .flag("kIsCounted", step.count.has_value())
      .member(ColumnPrinter(step).text());
  for (const ValueId value : buffers) config.reference(builder.value(value));
  builder.launch(kLaneLoop, config, step.columns,
                 {step.trip.length, step.count ? builder.value(*step.count) : Reference{}});
}

}  // namespace topos::detail::gpu
