# cmake -DROOT=<source folder> -DFILES=<paths under it> -DOUTPUT=<file.cpp> -P embed_kernels.cmake
# Writes the definition of kernel_files().

set(entries "")
foreach(name IN LISTS FILES)
  file(READ "${ROOT}/${name}" text)
  string(APPEND entries "    {\"${name}\", R\"topos_file(${text})topos_file\"},\n")
endforeach()

file(WRITE "${OUTPUT}" "// Generated from kernels/ by embed_kernels.cmake.
#include \"backends/gpu/driver/kernel_files.hpp\"

std::span<const topos::abi::SourceFile> topos::detail::gpu::kernel_files() {
  static constexpr abi::SourceFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
