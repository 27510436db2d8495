// Prints the five likeliest classes of a JPEG or PNG image, by a classifier that was trained on
// ImageNet. `scripts/fetch_models.py FOLDER resnet18` writes one, and the names of its classes.
//
//   classify_image MODEL.onnx IMAGE [DEVICE]

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <stdexcept>

#include <topos/io.hpp>

#include "examples/support/picture.hpp"

namespace tp = topos;

namespace {

using example::kColours;

constexpr int kUsualSide = 224;
constexpr int kShownClasses = 5;
constexpr int kBadUsage = 2;

/// A batch of one, with each colour standardised over ImageNet, as in training.
tp::Tensor standardised(const tp::Tensor& pixels) {
  const tp::Tensor mean = tp::tensor<float>({0.485F, 0.456F, 0.406F}, {kColours});
  const tp::Tensor deviation = tp::tensor<float>({0.229F, 0.224F, 0.225F}, {kColours});
  const tp::Tensor image = (tp::cast(pixels, tp::DType::f32) / 255 - mean) / deviation;
  return tp::stack({tp::transpose(image, {2, 0, 1})});
}

int side_for(const tp::io::Model& model) {
  if (model.inputs().size() != 1 || model.inputs().front().shape.size() != 4) {
    throw std::runtime_error("expected a model with one input, of [batch, 3, height, width]");
  }
  const auto* const fixed = std::get_if<std::int64_t>(&model.inputs().front().shape.back());
  return fixed != nullptr ? static_cast<int>(*fixed) : kUsualSide;
}

/// None if there is no such file.
std::vector<std::string> read_lines(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4) {
    std::cerr << "usage: classify_image MODEL.onnx IMAGE [DEVICE]\n";
    return kBadUsage;
  }
  const std::filesystem::path path = argv[1];
  const tp::io::Model model = tp::io::load_model(path);

  // The model and the work around it become one plan, which runs where the pixels lie.
  const auto classify = tp::jit([&](const tp::Tensor& pixels) {
    const tp::io::NamedTensors results =
        model({{model.inputs().front().name, standardised(pixels)}});
    const tp::Tensor& scores = results.at(model.outputs().front().name);
    return tp::top_k(tp::softmax(tp::reshape(scores, {scores.shape().elements()})), kShownClasses);
  });
  const tp::DeviceId device = argc > 3 ? tp::DeviceId(argv[3]) : tp::default_device();
  const tp::TopK best = classify(example::read_square(argv[2], side_for(model)).to(device));

  const std::vector<std::string> names = read_lines(path.parent_path() / "imagenet.txt");
  const std::vector<float> chances = best.values.to_vector<float>();
  const std::vector<std::int64_t> classes = best.indices.to_vector<std::int64_t>();
  std::cout << "on " << to_string(best.values.placement()) << '\n'
            << std::fixed << std::setprecision(1);
  for (int rank = 0; rank < kShownClasses; ++rank) {
    const std::int64_t found = classes[rank];
    std::cout << std::setw(5) << 100 * chances[rank] << "%  class " << found
              << (found < std::ssize(names) ? ": " + names[found] : "") << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
