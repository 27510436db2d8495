// Runs a stack of sparse layers on the best device, and counts the records that stay alive.
//
//   sparse_network [MODEL]      a folder of layers, or a generated network

#include <cstdlib>
#include <iostream>

#include <topos/io.hpp>

namespace tp = topos;

int main(int argc, char** argv) try {
  constexpr std::int64_t kBatch = 1000;
  const tp::io::Model model = tp::io::load_model(argc > 1 ? argv[1] : "radixnet:1024x30");
  const tp::Tensor y = model(model.generate_inputs({{"batch", kBatch}})).at("y");

  const tp::Tensor alive = tp::sum(tp::cast(tp::any(y > 0, {1}), tp::DType::i32));
  std::cout << alive.item<std::int32_t>() << " of " << kBatch << " records are alive, on "
            << to_string(y.placement()) << '\n';
} catch (const tp::Error& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
