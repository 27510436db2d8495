#pragma once

// Sound inputs for each target to start from. Each function writes files into a folder.

#include <filesystem>

namespace topos::fuzz {

void write_matrix_market_samples(const std::filesystem::path& folder);
void write_tsv_samples(const std::filesystem::path& folder);
void write_csv_samples(const std::filesystem::path& folder);
void write_gzip_samples(const std::filesystem::path& folder);
void write_npy_samples(const std::filesystem::path& folder);
void write_npz_samples(const std::filesystem::path& folder);
void write_index_samples(const std::filesystem::path& folder);
void write_safetensors_samples(const std::filesystem::path& folder);
void write_onnx_tensor_samples(const std::filesystem::path& folder);
void write_onnx_model_samples(const std::filesystem::path& folder);
void write_program_samples(const std::filesystem::path& folder);
void write_word_samples(const std::filesystem::path& folder);

}  // namespace topos::fuzz
