# The toolchain of the preset `sanitize`. Clang compiles instrumented code in a third of GCC's time.

set(CMAKE_CXX_COMPILER clang++-22)

# The library calls OpenMP's functions and has none of its pragmas, so GCC's runtime serves, as it
# does in a release. Installing Clang's own would remove that of any other version of LLVM.
execute_process(COMMAND g++ -print-file-name=include
  OUTPUT_VARIABLE gcc_headers OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(OpenMP_CXX_FLAGS -idirafter${gcc_headers})
set(OpenMP_CXX_LIB_NAMES gomp)
set(OpenMP_gomp_LIBRARY gomp)
