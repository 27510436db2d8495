#pragma once

// A change to a random byte seldom gets past a length, a checksum or the syntax of a header. These
// mostly change one value, and write a sound frame around it. So an input that fails is a real
// file.

#include <random>
#include <string>

namespace topos::fuzz {

using Random = std::minstd_rand;
using Mutator = std::string (*)(std::string input, Random& random);

/// libFuzzer's own.
std::string mutate_bytes(std::string input, Random& random);
std::string mutate_safetensors(std::string input, Random& random);
std::string mutate_zip(std::string input, Random& random);
std::string mutate_program(std::string input, Random& random);
std::string mutate_onnx_tensor(std::string input, Random& random);
std::string mutate_onnx_model(std::string input, Random& random);

}  // namespace topos::fuzz
