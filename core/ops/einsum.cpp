#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>

#include "core/ops/lists.hpp"
#include "core/ops/support.hpp"
#include "topos/statistics.hpp"

namespace topos {

using namespace detail;

namespace {

/// A letter's code, or for an axis of the ellipsis its negative position from the ellipsis's end.
using Label = int;
using Labels = std::vector<Label>;

bool has_label(const Labels& labels, Label label) { return std::ranges::count(labels, label) > 0; }

/// A tensor with a distinct label on each axis.
struct Term {
  Tensor tensor;
  Labels labels;

  int axis_of(Label label) const {
    return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
  }

  /// With its axes in the order of `groups`, each group merged into one.
  Tensor grouped(std::initializer_list<Labels> groups) const {
    Axes order;
    std::vector<std::int64_t> lengths;
    for (const Labels& group : groups) {
      lengths.push_back(1);
      for (const Label label : group) {
        order.push_back(axis_of(label));
        lengths.back() *= tensor.shape()[order.back()];
      }
    }
    return reshape(transpose(tensor, order), lengths);
  }

  Term summed_to(const Labels& kept) const {
    Term result;
    Axes others;
    for (const Label label : labels) {
      has_label(kept, label) ? result.labels.push_back(label) : others.push_back(axis_of(label));
    }
    result.tensor = sum(tensor, others);
    return result;
  }
};

class Einsum {
 public:
  Einsum(std::string_view subscripts, const std::vector<Tensor>& operands)
      : subscripts_(subscripts) {
    std::string text(subscripts);
    std::erase(text, ' ');
    const std::size_t arrow = text.find("->");
    std::string_view rest = std::string_view(text).substr(0, arrow);
    const auto named = static_cast<std::size_t>(std::ranges::count(rest, ',') + 1);
    if (named != operands.size())
      refuse(fmt::format("names {} operands, but there are {}", named, operands.size()));
    for (const Tensor& operand : operands) {
      const std::size_t comma = std::min(rest.find(','), rest.size());
      add_operand(rest.substr(0, comma), operand);
      rest.remove_prefix(std::min(comma + 1, rest.size()));
    }
    arrow == std::string::npos ? imply_output()
                               : read_output(std::string_view(text).substr(arrow + 2));
  }

  Tensor evaluate() const {
    const auto operand = [&](std::size_t i) {
      return expanded(
          {has_partial_sums() ? widened(terms_[i].tensor) : terms_[i].tensor, terms_[i].labels});
    };
    Term total = operand(0);
    for (std::size_t next = 1; next < terms_.size(); ++next) {
      Labels needed = output_;
      for (const Term& later : std::span(terms_).subspan(next + 1))
        needed.insert(needed.end(), later.labels.begin(), later.labels.end());
      total = contract(total, operand(next), needed);
    }
    const Tensor result = reshape(total.summed_to(output_).grouped({output_}), shape_of(output_));
    return cast(result, terms_[0].tensor.dtype());
  }

 private:
  /// Whether a sum or a product is a factor of another, and so must not be rounded to 16 bits.
  bool has_partial_sums() const {
    if (terms_.size() != 2) return terms_.size() > 2;
    return std::ranges::any_of(lengths_ | std::views::keys, [&](Label label) {
      return !has_label(output_, label) &&
             has_label(terms_[0].labels, label) != has_label(terms_[1].labels, label);
    });
  }

  [[noreturn]] void refuse(const std::string& why) const {
    fail("einsum: {:?} {}", subscripts_, why);
  }

  /// An ellipsis stands for `ellipsis_rank` axes.
  Labels read_labels(std::string_view text, int ellipsis_rank) const {
    const std::size_t ellipsis = text.find("...");
    Labels labels;
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (i == ellipsis) {
        for (Label label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
        i += 2;
      } else if (std::isalpha(static_cast<unsigned char>(text[i])) != 0) {
        labels.push_back(static_cast<unsigned char>(text[i]));
      } else {
        refuse(fmt::format("has {:?} where a letter was expected", text.substr(i, 1)));
      }
    }
    return labels;
  }

  void add_operand(std::string_view text, const Tensor& operand) {
    kNumbers.check("einsum", operand.dtype());
    if (!terms_.empty()) check_same_dtype("einsum", terms_[0].tensor.dtype(), operand.dtype());
    Term term{operand,
              read_labels(text, operand.rank() - static_cast<int>(read_labels(text, 0).size()))};
    if (std::ssize(term.labels) != operand.rank()) {
      refuse(fmt::format("names {} axes of an operand of {}", term.labels.size(), operand.shape()));
    }
    for (int axis = 0; axis < operand.rank(); ++axis) {
      const std::int64_t length = operand.shape()[axis];
      std::int64_t& known = lengths_.try_emplace(term.labels[axis], length).first->second;
      if (known == 1) known = length;
      if (length != 1 && length != known)
        refuse(fmt::format("joins axes of the lengths {} and {}", known, length));
      ++mentions_[term.labels[axis]];
    }
    terms_.push_back(std::move(term));
  }

  void imply_output() {
    for (const auto& [label, count] : mentions_) {
      if (label < 0 || count == 1) output_.push_back(label);
    }
  }

  void read_output(std::string_view text) {
    output_ = read_labels(text, lengths_.empty() ? 0 : -lengths_.begin()->first);
    for (const Label label : output_) {
      if (!lengths_.contains(label) || std::ranges::count(output_, label) > 1) {
        refuse(fmt::format(
            "gives the result the axis '{:c}', which no operand has or which it has twice", label));
      }
    }
  }

  Shape shape_of(const Labels& labels) const {
    return map_to_vector(labels, [&](Label label) { return lengths_.at(label); });
  }

  /// The operand with its axes of length 1 broadcast, and the diagonal of each repeated label.
  Term expanded(Term term) const {
    term.tensor = broadcast_to(term.tensor, shape_of(term.labels));
    for (int axis = term.tensor.rank() - 1; axis > 0; --axis) {
      const int first = term.axis_of(term.labels[axis]);
      if (first == axis) continue;
      const std::int64_t length = lengths_.at(term.labels[axis]);
      term.labels.erase(term.labels.begin() + axis);
      const Tensor squares = reshape(move_axis(term.tensor, axis, first + 1),
                                     with_axis(shape_of(term.labels), first, {length * length}));
      term.tensor = slice(squares, first, 0, length * length, length + 1);
    }
    return term;
  }

  Term contract(const Term& a, const Term& b, const Labels& needed) const {
    Labels batch, rows, depth, columns;
    for (const Label label : a.labels) {
      if (has_label(b.labels, label)) {
        (has_label(needed, label) ? batch : depth).push_back(label);
      } else if (has_label(needed, label)) {
        rows.push_back(label);
      }
    }
    std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](Label label) {
      return has_label(needed, label) && !has_label(a.labels, label);
    });
    const Tensor left = a.summed_to(chain<Label>(batch, rows, depth)).grouped({batch, rows, depth});
    const Tensor right =
        b.summed_to(chain<Label>(batch, depth, columns)).grouped({batch, depth, columns});
    const Labels labels = chain<Label>(batch, rows, columns);
    return {reshape(depth.empty() ? left * right : matmul(left, right), shape_of(labels)), labels};
  }

  std::string_view subscripts_;
  std::vector<Term> terms_;
  Labels output_;
  std::map<Label, std::int64_t> lengths_;
  std::map<Label, int> mentions_;
};

}  // namespace

Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands) {
  return as_one_operation({"einsum", subscripts, operands},
                          [&] { return Einsum(subscripts, operands).evaluate(); });
}

}  // namespace topos
