// A transformed scan is a scan. Which carries have a tangent, are batched or are unknown, is a
// fixed point: the step is derived again until no carry gains the property.

#include <algorithm>

#include "core/control/held_elements.hpp"
#include "core/control/scan.hpp"

namespace topos::detail {
namespace {

using TangentList = std::vector<Tangent>;

/// A scan that neither carries nor stacks what stays known to be zero.
TangentList scan_of_tangents(const Visits& visits, TangentList init, Tangents xs,
                             FunctionRef<TangentList(TangentList)> step) {
  while (true) {
    const Flags given = presence(chain<Tangent>(init, xs));
    Flags gives;
    std::vector<std::optional<Form>> gained(init.size());
    const ClosedProgram body =
        trace_step(present_values(init), present_values(xs), [&](const Tensors& x) {
          TangentList next = step(among_zeros<Tensor>(x, given));
          for (std::size_t i = 0; i < init.size(); ++i) {
            if (given[i]) next[i] = next[i].or_zeros(form_of(init[i].value()));
            if (!given[i] && !next[i].is_zero()) gained[i] = form_of(next[i].value());
          }
          gives = presence(next);
          return present_values(next);
        });
    if (part(gives, 0, init.size()) == part(given, 0, init.size()))
      return among_zeros<Tensor>(bind_scan(visits, body, present_values(init), present_values(xs)),
                                 gives);
    for (std::size_t i = 0; i < init.size(); ++i) {
      if (gained[i]) init[i] = Tangent().or_zeros(*gained[i]);
    }
  }
}

Duals scan_jvp(const Applied& at, Tangents dx) {
  const ScanParts loop(at);
  const std::size_t captured = loop.scan.captured;
  const std::size_t carries = loop.scan.carries;
  const std::size_t rows = loop.scan.sliced;
  const std::size_t stacks = loop.scan.body->outputs.size() - carries;
  const TangentList all = scan_of_tangents(
      loop.visits, chain<Tangent>(loop.init, dx.subspan(captured, carries)),
      chain<Tangent>(loop.xs, dx.subspan(captured + carries, rows)), [&](const TangentList& x) {
        const Duals y = push_forward({loop.scan.body},
                                     chain(loop.captured, present_values(part(x, 0, carries)),
                                           present_values(part(x, 2 * carries, rows))),
                                     chain<Tangent>(dx.first(captured), part(x, carries, carries),
                                                    tail(x, 2 * carries + rows)));
        return chain<Tangent>(part(y.primals, 0, carries), part(y.tangents, 0, carries),
                              tail(y.primals, carries), tail(y.tangents, carries));
      });
  return {present_values(chain<Tangent>(part(all, 0, carries), part(all, 2 * carries, stacks))),
          chain<Tangent>(part(all, carries, carries), tail(all, 2 * carries + stacks))};
}

/// Runs the other way, with one more carry for the sum of each captured value's cotangents. That of
/// an f16 or bf16 value is kept in f32, where it does not stall.
TangentList scan_transpose(const Transposing& at, Tangents dy) {
  const auto& scan = at.attribute<Scan>();
  if (scan.trip.extent == Extent::guarded) at.fail_nonlinear();
  Visits visits{{scan.trip.length, scan.trip.extent, !scan.trip.reversed}};
  if (scan.trip.extent == Extent::counted) visits.count = at.known(at.values.size() - 1);
  const std::size_t first_row = scan.captured + scan.carries;
  TangentList known_xs;
  for (const std::optional<Tensor>& x : at.values.subspan(first_row, scan.sliced))
    known_xs.push_back(x ? Tangent(*x) : Tangent());

  TangentList dx = scan_of_tangents(
      visits, chain<Tangent>(TangentList(scan.captured), dy.first(scan.carries)),
      chain<Tangent>(known_xs, dy.subspan(scan.carries)), [&](const TangentList& x) {
        std::vector<std::optional<Tensor>> known = part(at.values, 0, scan.captured);
        known.resize(first_row);
        for (const Tangent& row : part(x, first_row, scan.sliced))
          known.push_back(row.is_zero() ? std::nullopt : std::optional(row.value()));
        const TangentList back = pull_back_body(
            *scan.body, known,
            chain<Tangent>(part(x, scan.captured, scan.carries), tail(x, known.size())));
        TangentList terms = part(back, 0, scan.captured);
        for (Tangent& term : terms) {
          if (!term.is_zero()) term = cast(term.value(), compute_dtype(term.value().dtype()));
        }
        return chain<Tangent>(added(part(x, 0, scan.captured), terms), tail(back, scan.captured));
      });
  for (std::size_t i = 0; i < scan.captured; ++i) {
    if (!dx[i].is_zero()) dx[i] = cast(dx[i].value(), at.forms[i].dtype);
  }
  dx.resize(at.values.size());
  return dx;
}

/// Where the second stage of a step finds each of its residuals.
class StepResiduals {
 public:
  /// The captured values, the number of carries and the sliced tensors are the known ones.
  StepResiduals(const Stages& stages, TensorSpan captured, std::size_t carries, TensorSpan xs)
      : step_(*stages.known.program) {
    const auto forwarded =
        map_to_vector(stages.forwarded, [&](std::size_t i) { return step_.parameters[i]; });
    const auto residuals = chain<ValueId>(forwarded, tail(step_.outputs, stages.known_outputs()));
    step_.outputs.resize(stages.known_outputs());

    const PerValue<Tensor> invariant = invariants(chain(stages.known.constants, captured));
    const std::vector<ValueId> rows = tail(step_.parameters, step_.parameters.size() - xs.size());
    for (const ValueId residual : residuals) {
      Source& source = sources_.emplace_back();
      if (!Handles::empty(invariant[residual])) {
        source.invariant = invariant[residual];
      } else if (const auto row = std::ranges::find(rows, residual); row != rows.end()) {
        source.sliced = xs[row - rows.begin()];
      } else {
        const auto stacks = step_.outputs.begin() + static_cast<std::ptrdiff_t>(carries);
        source.result = std::find(stacks, step_.outputs.end(), residual) - step_.outputs.begin();
        if (source.result == step_.outputs.size()) step_.outputs.push_back(residual);
      }
    }
  }

  /// The first stage, with the residuals that must be stacked as its last outputs.
  ProgramRef step() const { return made_by("scan_split", step_); }

  /// What the second stage slices, given the results of the first.
  Tensors stacks(TensorSpan results) const {
    Tensors xs;
    for (const Source& source : sources_) {
      if (!source.invariant) xs.push_back(source.sliced ? *source.sliced : results[source.result]);
    }
    return xs;
  }

  /// Every residual, given a row of each of `stacks`.
  Tensors all(TensorSpan rows) const {
    auto row = rows.begin();
    return map_to_vector(sources_, [&](const Source& source) {
      return source.invariant ? *source.invariant : *row++;
    });
  }

 private:
  /// One of the three.
  struct Source {
    std::optional<Tensor> invariant, sliced;
    std::size_t result = 0;
  };

  /// Records, outside the loop, the work that reads only the first parameters. Pruning drops what
  /// is no residual.
  PerValue<Tensor> invariants(const Tensors& first) const {
    PerValue<Tensor> values(step_.forms.size());
    set_items(values, std::span(step_.parameters).first(first.size()), first);
    for (const Equation& equation : step_.equations) {
      const auto varies = [&](ValueId value) { return Handles::empty(values[value]); };
      if (std::ranges::none_of(equation.operands, varies) && !has_effect(equation))
        record_again(equation, values);
    }
    return values;
  }

  Program step_;
  std::vector<Source> sources_;
};

/// The known scan stacks residuals for the unknown one. If it is guarded, it also counts its steps.
Marked scan_split(const Applied& at, const Flags& unknown) {
  const ScanParts loop(at);
  const Scan& scan = loop.scan;
  const bool guarded = scan.trip.extent == Extent::guarded;
  const Flags late_captured = part(unknown, 0, scan.captured);
  const Flags late_xs = part(unknown, scan.captured + scan.carries, scan.sliced);
  Flags late_carries = part(unknown, scan.captured, scan.carries);
  Stages stages;
  while (true) {
    stages = partially_evaluate({scan.body}, chain<bool>(late_captured, late_carries, late_xs),
                                late_carries, Residuals::fewest);
    const Flags next = part(stages.unknown_outputs, 0, scan.carries);
    if (std::exchange(late_carries, next) == next) break;
  }
  if (guarded ? late_carries[0] : loop.visits.count && unknown.back())
    return {at.on(at.x), Flags(scan.body->outputs.size(), true)};

  const Tensors captured = unflagged(loop.captured, late_captured);
  const Tensors init = unflagged(loop.init, late_carries);
  const Tensors xs = unflagged(loop.xs, late_xs);
  const StepResiduals residuals(stages, captured, init.size(), xs);
  const Tensors counter = guarded ? Tensors{scalar<std::int64_t>(0)} : Tensors{};
  const std::size_t carried = init.size() + counter.size();
  Tensors early = record_scan(loop.visits, chain(init, counter), xs, [&](const Tensors& x) {
    Tensors y = evaluate({residuals.step(), stages.known.constants},
                         chain(captured, part(x, 0, init.size()), tail(x, carried)));
    if (guarded) y.insert(y.begin() + std::ssize(init), x[init.size()] + 1);
    return y;
  });
  Visits visits = loop.visits;
  if (guarded) {
    visits = {{scan.trip.length, Extent::counted}, early[init.size()]};
    early.erase(early.begin() + std::ssize(init));
  }

  const Tensors late_init = flagged(loop.init, late_carries);
  const Tensors own_xs = flagged(loop.xs, late_xs);
  const std::size_t own = late_init.size() + own_xs.size();
  const Tensors late =
      record_scan(visits, late_init, chain(own_xs, residuals.stacks(early)), [&](const Tensors& x) {
        return evaluate({stages.unknown, residuals.all(tail(x, own))},
                        chain(flagged(loop.captured, late_captured), part(x, 0, own)));
      });
  return {interleaved(early, late, stages.unknown_outputs), stages.unknown_outputs};
}

/// For batch elements with guards or counts of their own: the loop goes on while any does. Every
/// carry is batched, and a sliced tensor that is batched has its batch axis second.
Tensors scan_elements_apart(const ScanParts& loop, const Tensors& init, const Tensors& xs,
                            const Flags& mapped, const Batch& batch) {
  const auto step = [&](const Tensor& running, const Tensors& x) {
    Tensors y = with_elements_held(loop.scan.body, chain(loop.captured, x), mapped, batch, running);
    for (std::size_t i = 0; i < y.size(); ++i)
      y[i] = where_running(running, y[i], i < init.size() ? x[i] : zeros({}, y[i].dtype()));
    return y;
  };
  const Trip& trip = loop.scan.trip;
  if (const std::optional<Tensor>& counts = loop.visits.count) {
    const Tensor most = max(*counts);
    const Tensor first_row = trip.reversed ? most - 1 : scalar<std::int64_t>(0);
    return tail(record_scan({trip, most}, chain(Tensors{first_row}, init), xs,
                            [&](const Tensors& x) {
                              return chain(Tensors{x[0] + (trip.reversed ? -1 : 1)},
                                           step(x[0] < *counts, tail(x, 1)));
                            }),
                1);
  }
  return tail(record_scan({trip}, chain(Tensors{any(init[0])}, init), xs,
                          [&](const Tensors& x) {
                            const Tensors y = step(x[1], tail(x, 1));
                            return chain(Tensors{any(y[0])}, y);
                          }),
              1);
}

Marked scan_vmap(const Applied& at, const Flags& is_batched, const Batch& batch) {
  const ScanParts loop(at);
  const Scan& scan = loop.scan;
  Flags mapped = part(is_batched, 0, scan.body->parameters.size());
  Tensors init = chain(loop.init);
  Tensors xs = chain(loop.xs);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (mapped[scan.captured + scan.carries + i]) xs[i] = move_axis(xs[i], 0, 1);
  }
  const auto batch_carries = [&](const Flags& wanted) {
    bool gained = false;
    for (std::size_t i = 0; i < init.size(); ++i) {
      if (!wanted[i] || mapped[scan.captured + i]) continue;
      init[i] = batch.broadcast(init[i], false);
      mapped[scan.captured + i] = gained = true;
    }
    return gained;
  };

  Marked results;
  while (true) {
    if (scan.trip.extent == Extent::guarded ? mapped[scan.captured]
                                            : loop.visits.count && is_batched.back()) {
      results.flags.assign(scan.body->outputs.size(), true);
      batch_carries(results.flags);
      results.values = scan_elements_apart(loop, init, xs, mapped, batch);
      break;
    }
    const ClosedProgram step = trace_step(init, xs, [&](const Tensors& x) {
      Marked y = batch_program({scan.body}, chain(loop.captured, x), mapped, batch);
      for (std::size_t i = 0; i < init.size(); ++i) {
        if (!mapped[scan.captured + i]) continue;
        y.values[i] = batch.broadcast(y.values[i], y.flags[i]);
        y.flags[i] = true;
      }
      results.flags = y.flags;
      return y.values;
    });
    if (batch_carries(results.flags)) continue;
    results.values = bind_scan(loop.visits, step, init, xs);
    break;
  }
  for (std::size_t i = scan.carries; i < results.values.size(); ++i) {
    if (results.flags[i]) results.values[i] = move_axis(results.values[i], 1, 0);
  }
  return results;
}

/// A carry stays if it is wanted, or if the step reads it for anything that stays.
void scan_narrow(Equation& equation, const Flags& wanted) {
  Scan& scan = std::get<Scan>(equation.attributes);
  Flags kept = wanted;
  if (scan.trip.extent == Extent::guarded) kept[0] = true;
  Program body;
  Flags read;
  while (true) {
    const Flags before = kept;
    body = with_outputs(*scan.body, kept);
    read = parameters_read(body);
    for (std::size_t i = 0; i < scan.carries; ++i)
      read[scan.captured + i] = kept[i] = kept[i] || read[scan.captured + i];
    if (before == kept) break;
  }

  const auto count = [&](std::size_t first, std::size_t length) -> std::size_t {
    return std::ranges::count(part(read, first, length), true);
  };
  body.parameters = flagged<ValueId>(body.parameters, read);
  scan = {made_by("scan_narrow", std::move(body)), scan.trip, count(0, scan.captured),
          count(scan.captured, scan.carries), count(scan.captured + scan.carries, scan.sliced)};
  read.resize(equation.operands.size(), true);
  equation.operands = flagged<ValueId>(equation.operands, read);
  equation.results = flagged<ValueId>(equation.results, kept);
}

}  // namespace

constexpr ConstructRules kScanRules{.jvp = scan_jvp,
                                    .vmap = scan_vmap,
                                    .split = scan_split,
                                    .transpose = scan_transpose,
                                    .narrow = scan_narrow};

}  // namespace topos::detail
