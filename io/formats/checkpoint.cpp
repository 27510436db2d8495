#include "topos/checkpoint.hpp"

#include <algorithm>

#include "core/domains/cover.hpp"
#include "core/tensor/state.hpp"
#include "io/formats/binary.hpp"
#include "io/formats/context.hpp"
#include "io/formats/file.hpp"
#include "io/formats/sealed.hpp"
#include "io/tracing/on_host.hpp"
#include "topos/block_sparse.hpp"

namespace topos::detail {
namespace {

constexpr std::string_view kCheckpoint = "checkpoint";
// A fact is one of these, and then the name of the node that it is about.
constexpr std::string_view kDomainOf = "domain:";
constexpr std::string_view kBlocksOf = "blocks:";

std::string blocks_in_words(BlockSides block) {
  return fmt::format("blocks of {} x {}", block.rows, block.columns);
}

io::Facts domain_facts(const TreeOutline& outline) {
  io::Facts facts;
  for (const auto& [name, domain] : outline.domains) facts[std::string(kDomainOf) + name] = domain;
  return facts;
}

/// What the names of a sparse matrix's tensors start with, given that of its pattern.
std::string sparse_prefix(const std::string& name) { return name.substr(0, name.rfind('.') + 1); }

/// A file's tensors, each to be taken once.
class SavedTensors {
 public:
  explicit SavedTensors(io::InputFile file)
      : path_(file.name()),
        facts_(io::read_seal(file, kCheckpoint)),
        tensors_(io::read_safetensors(file)) {}

  void check_domains(const TreeOutline& outline) const {
    if (!facts_) return;
    const io::Facts expected = domain_facts(outline);
    const auto in_words = [](const io::Facts& facts, const std::string& key) {
      return facts.contains(key) ? facts.at(key) : "plain numbers";
    };
    for (const io::Facts* side : {&expected, &*facts_}) {
      for (const auto& [key, fact] : *side) {
        if (!key.starts_with(kDomainOf) || in_words(*facts_, key) == in_words(expected, key))
          continue;
        const std::string name = key.substr(kDomainOf.size());
        fail("{}: {} was saved as {:?}; expected {:?}", path_,
             name.empty() ? "the tree" : io::excerpt(name), in_words(*facts_, key),
             in_words(expected, key));
      }
    }
  }

  Tensor take(const std::string& name, DType dtype, const std::optional<Shape>& shape) {
    const auto found = tensors_.extract(name);
    if (!found) fail("{}: there is no tensor {}", path_, io::excerpt(name));
    const Tensor& tensor = found.mapped();
    const bool widens = dtype == detail::compute_dtype(tensor.dtype());
    if ((tensor.dtype() != dtype && !widens) ||
        (shape ? tensor.shape() != shape : tensor.rank() != 1)) {
      fail("{}: the tensor {} is {}; expected {}{}", path_, io::excerpt(name), form_of(tensor),
           dtype, shape ? to_string(*shape) : "[n]");
    }
    return io::cast_on_host(tensor, dtype);
  }

  SparseTensor take_sparse(const std::string& prefix, DType dtype, const Shape& shape) {
    const auto sides = take(prefix + "shape", DType::i64, Shape{2}).to_vector<std::int64_t>();
    if (sides != shape.lengths()) {
      fail("{}: the tensor {} holds [{}]; expected {}", path_, io::excerpt(prefix + "shape"),
           fmt::join(sides, ", "), shape);
    }
    const Tensor offsets = take(prefix + "offsets", DType::i64, Shape{shape[0] + 1});
    const Tensor columns = take(prefix + "columns", DType::i32, std::nullopt);
    const Tensor values = take(prefix + "values", dtype, columns.shape());
    return io::within(path_ + ": " + io::excerpt(prefix + "*"), [&] {
      return csr(offsets.to_vector<std::int64_t>(), columns.to_vector<std::int32_t>(), values,
                 shape);
    });
  }

  /// Blocks of another size, or blocks that the entries do not fill, would give it other weights to
  /// train. A file without facts cannot say what its matrix was.
  SparseTensor in_blocks(const std::string& prefix, const SparseTensor& plain,
                         BlockSides block) const {
    SparseTensor blocked = to_block_csr(plain, {block.rows, block.columns});
    if (!facts_) return blocked;
    const auto saved = facts_->find(std::string(kBlocksOf) + prefix);
    const bool was_plain = saved == facts_->end();
    if (was_plain ? !std::ranges::equal(blocked.offsets(), plain.offsets()) ||
                        !std::ranges::equal(blocked.columns(), plain.columns())
                  : saved->second != blocks_in_words(block)) {
      fail("{}: {} was saved in {:?}; expected {:?}", path_, io::excerpt(prefix + "*"),
           was_plain ? "plain CSR" : saved->second, blocks_in_words(block));
    }
    return blocked;
  }

  void check_all_taken() const {
    if (!tensors_.empty())
      fail("{}: the tensor {} has no place in the tree", path_,
           io::excerpt(tensors_.begin()->first));
  }

 private:
  std::string path_;
  std::optional<io::Facts> facts_;
  io::NamedTensors tensors_;
};

/// An equal pattern among `known`, or else `pattern`, which joins them. A matrix and its optimiser
/// state then share one copy on a device.
Tensor shared_pattern(const Tensor& pattern, std::vector<Tensor>& known) {
  const auto same = std::ranges::find_if(known, [&](const Tensor& other) {
    return form_of(other) == form_of(pattern) && *pattern_of(other) == *pattern_of(pattern);
  });
  return same != known.end() ? *same : known.emplace_back(pattern);
}

}  // namespace

void NameVisitor::enter(const Branch& branch) { open_.push_back(branch.name()); }

void NameVisitor::leaf(const Tensor& /*tensor*/) { names_.push_back(name()); }

std::string NameVisitor::name() const { return fmt::format("{}", fmt::join(open_, ".")); }

void OutlineVisitor::lies_over(const Cover& cover) {
  const CoverState& state = CoverState::of(cover);
  std::vector<std::int64_t> shapes;
  for (const Shape& shape : state.shapes) {
    shapes.push_back(shape.rank());
    shapes.insert(shapes.end(), shape.begin(), shape.end());
  }
  domains_[name()] =
      fmt::format("a section over {} pieces of {}, with the digest {}", cover.pieces(),
                  cover.domain(), digest({tensor(shapes, {std::ssize(shapes)}), state.indices}));
}

void save_leaves(const std::filesystem::path& path, const TreeOutline& outline,
                 const std::vector<Tensor>& leaves) {
  const std::vector<std::string>& names = outline.names;
  io::Facts facts = domain_facts(outline);
  io::NamedTensors tensors;
  const auto add = [&](const std::string& name, const Tensor& tensor) {
    if (!tensors.emplace(name, tensor).second)
      fail("{}: two leaves have the name {}", path.string(), io::excerpt(name));
  };
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (is_traced(leaves[i])) fail("{}: a traced value has no elements to save", path.string());
    if (!form_of(leaves[i]).is_pattern()) {
      add(names[i], leaves[i]);
      continue;
    }
    const Pattern& pattern = *pattern_of(leaves[i]);
    const std::string prefix = sparse_prefix(names[i]);
    add(prefix + "offsets", tensor(pattern.offsets(), {std::ssize(pattern.offsets())}));
    add(prefix + "columns", tensor(pattern.columns(), {pattern.entries()}));
    add(prefix + "shape", tensor(leaves[i].shape().lengths(), {2}));
    if (pattern.block()) facts[std::string(kBlocksOf) + prefix] = blocks_in_words(*pattern.block());
  }
  io::write_sealed(path, kCheckpoint, tensors, facts);
}

std::vector<Tensor> load_leaves(const std::filesystem::path& path, const TreeOutline& outline,
                                const std::vector<Tensor>& like) {
  const std::vector<std::string>& names = outline.names;
  SavedTensors saved{io::InputFile(path)};
  saved.check_domains(outline);
  std::vector<Tensor> leaves;
  std::vector<Tensor> patterns;
  for (std::size_t i = 0; i < like.size(); ++i) {
    if (!form_of(like[i]).is_pattern()) {
      const Tensor dense = saved.take(names[i], like[i].dtype(), like[i].shape());
      leaves.push_back(like[i].committed() ? dense.to(like[i].placement()) : dense);
      continue;
    }
    const Tensor& pattern = like[i];
    const Tensor& values = like[i + 1];
    const std::string prefix = sparse_prefix(names[i++]);
    SparseTensor matrix = saved.take_sparse(prefix, values.dtype(), pattern.shape());
    if (const std::optional<BlockSides>& block = form_of(pattern).block)
      matrix = saved.in_blocks(prefix, matrix, *block);
    // Only a matrix that is split by rows has a committed pattern.
    if (values.committed())
      matrix = matrix.to((pattern.committed() ? pattern : values).placement());
    leaves.push_back(shared_pattern(Handles::pattern(matrix), patterns));
    leaves.push_back(Handles::stored_values(matrix));
  }
  saved.check_all_taken();
  return leaves;
}

}  // namespace topos::detail
