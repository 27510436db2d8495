// A sequence is a list of tensors that exists only while the graph is traced.

#include "io/onnx/operators/support.hpp"
#include "topos/indexing.hpp"

namespace topos::io::onnx {

namespace {

/// `end` is one past the last position that the operator takes.
std::int64_t position_in(const Sequence& sequence, const Tensor& given, std::int64_t end) {
  const std::int64_t position = read_integer(given);
  if (position < -std::ssize(sequence) || position >= end)
    fail("there is no position {} in a sequence of {}", position, sequence.size());
  return position < 0 ? position + std::ssize(sequence) : position;
}

Results lower_sequence_insert(Call& call) {
  Sequence sequence = call.sequence(0);
  const std::int64_t size = std::ssize(sequence);
  const std::optional<Tensor> given = call.optional_input(2);
  sequence.insert(sequence.begin() + (given ? position_in(sequence, *given, size + 1) : size),
                  call.input(1));
  return Results::of({sequence});
}

Results lower_sequence_erase(Call& call) {
  Sequence sequence = call.sequence(0);
  const Tensor given = call.optional_input(1).value_or(scalar(-1));
  sequence.erase(sequence.begin() + position_in(sequence, given, std::ssize(sequence)));
  return Results::of({sequence});
}

Results lower_sequence_at(Call& call) {
  const Sequence sequence = call.sequence(0);
  return sequence[position_in(sequence, call.input(1), std::ssize(sequence))];
}

Results lower_split_to_sequence(Call& call) {
  constexpr std::int64_t kLongestSequence = 1 << 16;
  const Tensor x = call.input(0);
  const int axis = call.axis(0, x.rank());
  const std::int64_t length = x.shape()[axis];
  const std::optional<Tensor> split = call.optional_input(1);
  const bool keeps_axis = call.flag("keepdims", true) || split;
  Integers sizes;
  if (split && split->rank() > 0) {
    sizes = read_integers(*split);
  } else {
    const std::int64_t size = split ? bounded("split", read_integer(*split), 1) : 1;
    if (length / size > kLongestSequence)
      fail("a sequence of over {} tensors is not supported", kLongestSequence);
    for (std::int64_t left = length; left > 0; left -= size) sizes.push_back(std::min(size, left));
  }
  const Shape without = with_axis(x.shape(), axis, {});
  Sequence pieces;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    const Tensor piece = slice(x, axis, start, start + bounded("split", size, 0));
    pieces.push_back(keeps_axis ? piece : reshape(piece, without));
    start += size;
  }
  if (start != length) fail("the pieces add up to {}, but the axis has {}", start, length);
  return Results::of({pieces});
}

Results lower_concat_from_sequence(Call& call) {
  const Sequence sequence = call.sequence(0);
  if (sequence.empty()) fail("expected a sequence with a tensor, found an empty one");
  const int rank = sequence[0].rank();
  return call.flag("new_axis") ? stack(sequence, call.axis(0, rank + 1))
                               : concatenate(sequence, call.axis(0, rank));
}

}  // namespace

Operators sequence_operators() {
  return {
      {"ConcatFromSequence",
       11,
       lower_concat_from_sequence,
       {takes::integer("axis").required(), takes::flag("new_axis")}},
      {"SequenceAt", 11, lower_sequence_at, {}, {Use::data, Use::known}},
      {"SequenceConstruct", 11, [](Call& call) { return Results::of({call.inputs()}); }},
      {"SequenceEmpty",
       11,
       [](Call& call) {
         call.attribute<std::int64_t>("dtype");
         return Results::of({Sequence()});
       },
       {takes::dtype("dtype")}},
      {"SequenceErase", 11, lower_sequence_erase, {}, {Use::data, Use::known}},
      {"SequenceInsert", 11, lower_sequence_insert, {}, {Use::data, Use::data, Use::known}},
      {"SequenceLength",
       11,
       [](Call& call) { return scalar<std::int64_t>(std::ssize(call.sequence(0))); },
       {},
       {Use::form}},
      {"SplitToSequence",
       11,
       lower_split_to_sequence,
       {takes::integer("axis"), takes::flag("keepdims")},
       {Use::data, Use::known}},
  };
}

}  // namespace topos::io::onnx
