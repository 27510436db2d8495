#include <algorithm>
#include <mutex>

#include "core/control/support.hpp"
#include "core/program/scopes.hpp"
#include "core/tensor/locks.hpp"
#include "topos/collect.hpp"

namespace topos::detail {

struct ProbeState {
  const ScopeId id = new_scope_id();
  std::mutex mutex;
  Tensors rows;
};

namespace {

/// Each batch element's rows in turn.
Marked emit_vmap(const Applied& at, const Flags& is_batched, const Batch& batch) {
  const Batched each{at, at.x, is_batched, batch.size};
  at.again({each.merged(0, 0), each.merged(1, 0)});
  return {};
}

constexpr ConstructRules kEmitRules{.jvp = resultless_jvp, .vmap = emit_vmap};

/// Its operand is a constant, so no rule is asked.
constexpr ConstructRules kUnfailedRules{
    .jvp = [](const Applied& at, Tangents) -> Duals { return {at.on(at.x), {Tangent()}}; },
    .vmap = [](const Applied& at, const Flags& is_batched, const Batch&) -> Marked {
      return {at.on(at.x), is_batched};
    }};

/// The rows that one collect has heard, on the host.
class Transcript {
 public:
  void hear(const Recipient& to, const Tensor& rows, const Tensor& emitted) {
    const std::vector<bool> is_real = emitted.to_vector<bool>();
    const HostBufferRef all = host_buffer(rows);
    auto site = std::ranges::find(sites_, to.site, &Site::name);
    if (site == sites_.end())
      site = sites_.insert(site, {to.site, {rows.dtype(), with_axis(rows.shape(), 0, {})}});
    const std::size_t size = site->row.bytes();
    for (std::size_t i = 0; i < is_real.size(); ++i) {
      if (!is_real[i]) continue;
      site->bytes.insert(site->bytes.end(), all->data() + i * size, all->data() + (i + 1) * size);
      ++site->count;
    }
  }

  Tensors stacks() const {
    return map_to_vector(sites_, [](const Site& site) {
      return from_bytes(site.bytes, site.row.dtype, with_first_axis(site.row.shape, site.count));
    });
  }

 private:
  struct Site {
    std::string name;
    Form row;
    std::int64_t count = 0;
    std::vector<std::byte> bytes;
  };

  std::vector<Site> sites_;
};

void check_emit(const Application& at) {
  expect(at.x[0].shape.rank() > 0 && same_type(at.x[1], {DType::boolean, {at.x[0].shape[0]}}),
         "rows, and a bool for each");
}

}  // namespace

constexpr Primitive kEmit = construct("emit", Family::call, {2, kAnyDType, kKind<Recipient>},
                                      check_emit, kEmitRules, no_forms);
constexpr Primitive kUnfailed =
    construct("unfailed", Family::call, {1, kBooleans}, check_alike, kUnfailedRules,
              [](const Application& at) { return chain<Form>(at.x); });

}  // namespace topos::detail

namespace topos {

Probe::Probe() : state_(std::make_shared<detail::ProbeState>()) {}

void Probe::emit(const Tensor& value, detail::CallSite site) const {
  using namespace detail;
  const Form& form = form_of(value);
  if (!find_scope(state_->id)) return;
  const Recipient to{state_->id,
                     fmt::format("{}:{}:{} {}", site.file, site.line, site.column, form)};
  as_one_operation_of_many([&] {
    bind_all(kEmit, to,
             Tensors{reshape(value, with_first_axis(form.shape, 1)),
                     bind(kUnfailed, {}, {tensor<bool>({true}, {1})})});
    return Tensors();
  });
}

void Probe::listen(const std::function<void()>& function) const {
  using namespace detail;
  if (Trace::current() != nullptr) {
    fail(
        "collect: a probe's number of rows depends on values, so it cannot be collected inside a "
        "traced function; collect around the outermost call");
  }
  Transcript transcript;
  const auto keep = [&] {
    Tensors stacks = transcript.stacks();
    const detail::Lock lock(state_->mutex);
    state_->rows = std::move(stacks);
  };
  const OpenScope scope(state_->id, {}, [&](const Recipient& to, TensorSpan operands) {
    transcript.hear(to, operands[0], operands[1]);
  });
  try {
    function();
  } catch (...) {
    keep();
    throw;
  }
  keep();
}

std::vector<Tensor> Probe::rows() const {
  const detail::Lock lock(state_->mutex);
  return state_->rows;
}

}  // namespace topos
