#include "core/runtime/views.hpp"

#include <algorithm>

#include "core/ops/arrangements.hpp"
#include "core/ops/primitives.hpp"
#include "core/plan/graph.hpp"
#include "core/program/trace.hpp"
#include "core/runtime/backend.hpp"
#include "core/tensor/fail.hpp"
#include "topos/layouts.hpp"

namespace topos {
namespace detail {
namespace {

bool is_whole_on_one_device(const Tensor& tensor) {
  return !is_traced(tensor) && !form_of(tensor).is_sharded() && !form_of(tensor).is_pattern();
}

/// A tensor of `form` over the part of `base` that `arrangement` reaches.
std::optional<Tensor> part_of(const Tensor& base, const Form& form, Arrangement arrangement) {
  const DeviceId device = base.placement().device();
  Backend& backend = backend_of(device);
  const auto size = static_cast<std::int64_t>(size_of(form.dtype));
  const auto grain =
      std::max<std::int64_t>(static_cast<std::int64_t>(backend.alignment()) / size, 1);
  const Reach reach = reach_of(form.shape, arrangement.strides);
  const std::int64_t first = (arrangement.offset + reach.lowest) / grain * grain;
  const std::int64_t elements = arrangement.offset + reach.highest + 1 - first;
  arrangement.offset -= first;
  if (is_symbolic(base)) return arranged(form, Symbolic{}, elements, std::move(arrangement));

  BufferRef buffer = buffer_on(base, device);
  if (elements != base.shape().elements())
    buffer = backend.window(buffer, first * size, elements * size);
  if (!buffer) return std::nullopt;
  return arranged(form, Data{device, std::move(buffer)}, elements, std::move(arrangement));
}

std::optional<Tensor> as_view(const ClosedProgram& closed,
                              const PerValue<const Equation*>& producers, ValueId value) {
  const PerValue<Form>& forms = closed.program->forms;
  const Form& form = forms[value];
  if (form.shape.elements() == 0) return std::nullopt;
  std::optional<Access> access = Access::identity(form.shape.elements());
  for (const Equation* view = producers[value]; view != nullptr; view = producers[value]) {
    access = through(*view, forms, *access);
    if (!access) return std::nullopt;
    value = view->operands[0];
  }
  const std::vector<ValueId>& parameters = closed.program->parameters;
  const Tensor& source =
      closed.constants[std::ranges::find(parameters, value) - parameters.begin()];
  if (!is_whole_on_one_device(source) || form_of(source).placement != form.placement)
    return std::nullopt;
  if (const View* earlier = view_of(source)) {
    const Arrangement& below = earlier->arrangement;
    if (below.is_blocked()) return std::nullopt;
    access = through_view(*access, source.shape(), {below.strides, below.offset});
  }
  auto strides = access ? strides_over(*access, form.shape) : std::nullopt;
  if (!strides) return std::nullopt;
  return part_of(base_of(source), form, {std::move(*strides), access->offset});
}

/// Computes `body` with a plan, even inside a trace.
Tensor computed_now(FunctionRef<Tensor()> body) {
  Trace trace;
  const Tensor result = body();
  return execute(trace.finish({&result, 1}), Results::stored).front();
}

/// The elements that `arrangement` finds in the vector `base`, which is data.
Tensor compacted_from(const Data& base, const Tensor& view) {
  const Form& form = form_of(view);
  const auto& [whole, arrangement] = *view_of(view);
  const DeviceId device = base.device.value_or(DeviceId(DeviceKind::cpu));
  Backend& backend = backend_of(device);
  if (arrangement.is_row_major(form.shape)) {
    const std::size_t before = arrangement.offset * size_of(form.dtype);
    return Handles::make(
        form, Data{device, backend.resized(backend.window(base.buffer, before, form.bytes()),
                                           form.bytes())});
  }
  const Tensor placed =
      Handles::make({form.dtype, whole.shape(), device}, Data{device, base.buffer});
  const Tensor copy =
      computed_now([&] { return read_arranged(placed, form.shape, view_of(view)->arrangement); });
  return Handles::make(form, Data{device, buffer_on(copy, device)});
}

}  // namespace

std::optional<std::vector<Tensor>> as_views(const ClosedProgram& closed) {
  const Program& program = *closed.program;
  const auto is_view = [](const Equation& equation) { return equation.family() == Family::view; };
  if (program.equations.empty() || !std::ranges::all_of(program.equations, is_view))
    return std::nullopt;
  PerValue<const Equation*> producers(program.forms.size());
  for (const Equation& view : program.equations) producers[view.results[0]] = &view;
  std::vector<Tensor> results;
  for (const ValueId output : program.outputs) {
    std::optional<Tensor> result = as_view(closed, producers, output);
    if (!result) return std::nullopt;
    results.push_back(std::move(*result));
  }
  return results;
}

std::vector<ViewedArgument> viewed_arguments(const Program& program,
                                             std::span<const Tensor> arguments) {
  std::vector<ViewedArgument> viewed;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const View* view = view_of(arguments[i]);
    if (view == nullptr) continue;
    const Shape& shape = arguments[i].shape();
    // Rows that only start off the device's alignment are copied, so that a loop over batches has
    // one plan. So are a sparse argument's values, which the program takes to be longer.
    if (view->arrangement.is_row_major(shape) ||
        shape != program.forms[program.parameters[program.constants + i]].shape) {
      continue;
    }
    viewed.push_back({i, view->base.shape().elements(), view->arrangement});
  }
  return viewed;
}

ClosedProgram reading_in_place(const ClosedProgram& closed,
                               std::span<const ViewedArgument> viewed) {
  if (viewed.empty() && std::ranges::none_of(closed.constants, view_of)) return closed;
  const Program& program = *closed.program;
  Trace trace;
  std::vector<Tensor> operands;
  for (const Tensor& constant : closed.constants) {
    const View* view = view_of(constant);
    operands.push_back(view != nullptr
                           ? read_arranged(view->base, constant.shape(), view->arrangement)
                           : constant);
  }
  for (std::size_t i = 0; program.constants + i < program.parameters.size(); ++i) {
    const Form& form = program.forms[program.parameters[program.constants + i]];
    const auto view = std::ranges::find(viewed, i, &ViewedArgument::argument);
    operands.push_back(
        view == viewed.end()
            ? trace.add_argument(form)
            : read_arranged(trace.add_argument({form.dtype, {view->elements}, form.placement}),
                            form.shape, view->arrangement));
  }
  return trace.finish(trace.record(kCall, Callee{closed.program}, operands));
}

std::vector<Tensor> with_bases(std::vector<Tensor> arguments,
                               std::span<const ViewedArgument> viewed) {
  // The view may hold the last handle to its base, which can then lend its buffer to a result.
  for (const ViewedArgument& view : viewed)
    arguments[view.argument] = Tensor(base_of(arguments[view.argument]));
  return arguments;
}

Tensor compacted(const Tensor& view) {
  const auto& [base, arrangement] = *view_of(view);
  if (const auto* data = std::get_if<Data>(&Handles::state(base).content))
    return compacted_from(*data, view);
  if (arrangement.is_row_major(view.shape())) return Handles::make(form_of(view), Symbolic{});
  return computed_now([&] { return view; });
}

HostBufferRef compacted_on_host(const Tensor& view) {
  // Up to these, fetching the gaps too costs less than compiling a kernel that leaves them out.
  constexpr std::size_t kSmallBytes = std::size_t{1} << 20;
  constexpr std::size_t kMostGrowth = 4;
  const Tensor& base = view_of(view)->base;
  if (form_of(base).bytes() > std::max(kSmallBytes, kMostGrowth * form_of(view).bytes()))
    return host_buffer(compacted(view));
  return host_buffer(compacted_from({std::nullopt, host_buffer(base)}, view));
}

}  // namespace detail

using namespace detail;

Tensor contiguous(const Tensor& x) {
  Tensor plain = view_of(x) != nullptr ? compacted(x) : x;
  const auto* data = std::get_if<Data>(&Handles::state(plain).content);
  if (data == nullptr || data->buffer->origin() == Buffer::Origin::own) return plain;
  Backend& backend = backend_of(data->device.value_or(DeviceId(DeviceKind::cpu)));
  return Handles::make(form_of(x),
                       Data{data->device, backend.resized(data->buffer, data->buffer->bytes())});
}

Tensor blocked(const Tensor& x, const Shape& tile) {
  if (tile.rank() == 0 || tile.rank() > x.rank() || tile.elements() == 0) {
    fail(
        "blocked: the tile is {}, but the tensor is {}; expected lengths of 1 or more for its last "
        "axes",
        tile, form_of(x));
  }
  if (is_traced(x) || x.shape().elements() == 0) return x;
  if (!is_whole_on_one_device(x))
    fail("blocked: the tensor lies on {}; expected one device", x.placement());
  const Tensor tiles = computed_now([&] { return in_tiles(x, tile.lengths()); });
  return arranged(form_of(x), Handles::state(tiles).content, tiles.shape().elements(),
                  {.tile = tile.lengths()});
}

Tensor symbolic(const Shape& shape, DType dtype) {
  return Handles::make({dtype, shape}, Symbolic{});
}

}  // namespace topos
