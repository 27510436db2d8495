// Validates UTF-8 with a circuit: an automaton whose two tables are index reads.

#include <algorithm>
#include <array>
#include <bit>
#include <random>

#include <topos/circuit.hpp>

#include "examples/support/command.hpp"

namespace tp = topos;

namespace {

/// A record is a text of this many bytes, or a shorter one with zeros after it.
constexpr int kBytes = 12;
constexpr std::int64_t kTexts = 20'000;

/// The states say what the next byte may be.
enum State : std::uint8_t {
  kStart,
  kOneMore,
  kTwoMore,
  kThreeMore,
  kAfterE0,
  kAfterED,
  kAfterF0,
  kAfterF4,
  kInvalid,
  kStates
};

struct Transition {
  State from;
  int first_byte, last_byte;
  State to;
};

/// The well-formed sequences of the Unicode Standard.
constexpr std::array<Transition, 16> kTransitions{{
    {kStart, 0x00, 0x7f, kStart},
    {kStart, 0xc2, 0xdf, kOneMore},
    {kStart, 0xe0, 0xe0, kAfterE0},
    {kStart, 0xe1, 0xec, kTwoMore},
    {kStart, 0xed, 0xed, kAfterED},
    {kStart, 0xee, 0xef, kTwoMore},
    {kStart, 0xf0, 0xf0, kAfterF0},
    {kStart, 0xf1, 0xf3, kThreeMore},
    {kStart, 0xf4, 0xf4, kAfterF4},
    {kOneMore, 0x80, 0xbf, kStart},
    {kTwoMore, 0x80, 0xbf, kOneMore},
    {kThreeMore, 0x80, 0xbf, kTwoMore},
    {kAfterE0, 0xa0, 0xbf, kOneMore},
    {kAfterED, 0x80, 0x9f, kOneMore},
    {kAfterF0, 0x90, 0xbf, kTwoMore},
    {kAfterF4, 0x80, 0x8f, kTwoMore},
}};

/// The first byte of each run of bytes that every state treats alike.
constexpr std::array kClassStarts{0x00, 0x80, 0x90, 0xa0, 0xc0, 0xc2, 0xe0,
                                  0xe1, 0xed, 0xee, 0xf0, 0xf1, 0xf4, 0xf5};

tp::LayerProgram validator() {
  tp::Circuit circuit;
  std::vector<tp::Wire> classes(256);
  for (int byte = 0; byte < 256; ++byte) {
    const auto* const after = std::ranges::upper_bound(kClassStarts, byte);
    classes[byte] = circuit.affine(static_cast<double>(after - kClassStarts.begin() - 1));
  }
  std::vector<tp::Wire> next(kStates * kClassStarts.size(), circuit.affine(+kInvalid));
  for (const auto& [from, first_byte, last_byte, to] : kTransitions) {
    for (std::size_t i = 0; i < kClassStarts.size(); ++i) {
      if (first_byte <= kClassStarts[i] && kClassStarts[i] <= last_byte)
        next[from * kClassStarts.size() + i] = circuit.affine(+to);
    }
  }

  tp::Wire state = circuit.affine(+kStart);
  for (int i = 0; i < kBytes; ++i) {
    const tp::Wire byte = circuit.source({.min = 0, .max = 255, .grid = 1});
    state = circuit.read(next, state * kClassStarts.size() + circuit.read(classes, byte));
  }
  return circuit.compile({circuit.equal(state, +kStart)});
}

/// Decodes each code point, and refuses overlong forms, surrogates and those beyond U+10FFFF.
bool is_plainly_valid(const std::vector<std::uint8_t>& text) {
  constexpr std::array<std::uint32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  for (std::size_t i = 0; i < text.size();) {
    const std::size_t length = std::countl_one(text[i]);
    std::uint32_t point = text[i++] & (0x7fU >> length);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    for (std::size_t k = 1; k < length; ++k, ++i) {
      if (i == text.size() || text[i] >> 6 != 2) return false;
      point = point << 6 | (text[i] & 0x3f);
    }
    if (point < kLeast[length] || point > 0x10ffff || point >> 11 == 0xd800 >> 11) return false;
  }
  return true;
}

/// Three sequences of the right shapes with random contents, and now and then a random byte.
std::vector<std::uint8_t> random_text(std::mt19937& random) {
  std::vector<std::uint8_t> text;
  for (int sequence = 0; sequence < 3; ++sequence) {
    const unsigned length = 1 + random() % 4;
    const unsigned marks = length == 1 ? 0 : length;
    text.push_back(0xff00U >> marks | (random() & 0x7fU >> marks));
    for (unsigned k = 1; k < length; ++k) text.push_back(0x80 | (random() & 0x3f));
  }
  if (random() % 4 == 0) text[random() % text.size()] = random();
  return text;
}

bool validate(const example::Command& command) {
  std::mt19937 random(1);
  std::vector<float> bytes;
  std::vector<float> expected;
  while (std::ssize(expected) < kTexts) {
    const std::vector<std::uint8_t> text = random_text(random);
    expected.push_back(is_plainly_valid(text) ? 1 : 0);
    bytes.insert(bytes.end(), text.begin(), text.end());
    bytes.resize(expected.size() * kBytes);
  }
  const auto found =
      validator()(tp::tensor(bytes, {kTexts, kBytes}).to(command.device)).to_vector<float>();
  std::cout << std::ranges::count(found, 1) << " of " << kTexts << " texts are valid UTF-8\n";
  return found == expected;
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_checked(argc, argv, "circuit_utf8 [--device ID]", false, validate);
}
