# Compiles the sources of a folder as one unit, with the exceptions listed below. Most of a file's time
# goes to the headers and templates that its neighbours use too, so this shortens a cold build and its
# lint to a third. Names in anonymous namespaces must be unique within a unit. A source with options of
# its own, or with SKIP_UNITY_BUILD_INCLUSION, stays apart.

option(TOPOS_UNITY "Compile neighbouring sources as one unit" ON)

# These folders have no loop over elements that a user waits for, so they are optimised less.
set(TOPOS_COLD_FOLDERS
  backends/common backends/gpu/lower bench bench/common cli core/check core/control core/domains
  core/nn core/ops core/plan core/plan/patterns core/runtime/merging core/solve core/shard
  core/transforms io/onnx io/onnx/operators io/conformance io/programs io/stablehlo io/tracing
  CACHE INTERNAL "")
# GCC saves a tenth of a large unit's time if it collects no garbage until it has used a gigabyte.
set(TOPOS_LATE_COLLECTION $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1048576>
  CACHE INTERNAL "")
# These folders would compile the same templates, so they share a unit, which is named for the first.
# They must have the same options and, for the check of the layering, be in one layer.
set(TOPOS_SHARED_UNITS
  "io/conformance io/tracing"
  "io/onnx/operators io/onnx/callers"
  "tests/core tests/backends/gpu tests/circuits/callers tests/domains tests/programs"
  "tests/devices tests/backends/cpu tests/io/callers tests/jit tests/nn tests/onnx/callers \
   tests/shard tests/support tests/transport/callers"
  "tests/io tests/circuits tests/cli tests/onnx tests/transport"
  "tests/transforms tests/cli/callers tests/control tests/solve" CACHE INTERNAL "")
# These sources call tensor operations, and their neighbours do not. They are their folder's second
# unit, FOLDER/callers, so that an edit to topos/ops.hpp does not rebuild the first.
set(TOPOS_CALLERS_OF_OPERATIONS
  core/check/check_grads.cpp core/check/witnesses.cpp core/circuit/layer_program.cpp
  core/circuit/primitive.cpp core/circuit/source_check.cpp core/dispatch/derivatives.cpp
  core/dispatch/vmap.cpp core/shard/collectives.cpp core/shard/local_equation.cpp
  core/shard/partition.cpp core/shard/regions.cpp core/shard/stepping.cpp
  examples/support/fashion.cpp fuzz/samples.cpp fuzz/targets.cpp io/models/load_model.cpp
  io/onnx/define.cpp io/onnx/interpreter.cpp io/onnx/narrow.cpp tests/circuits/derivatives_test.cpp
  tests/circuits/executors_test.cpp tests/cli/bench_test.cpp tests/cli/convert_test.cpp
  tests/cli/inputs_test.cpp tests/cli/random_test.cpp tests/cli/verdicts_test.cpp
  tests/io/float_mode_test.cpp tests/io/generators_test.cpp tests/io/model_test.cpp
  tests/io/real_matrices_test.cpp tests/io/sources_test.cpp tests/onnx/control_test.cpp
  tests/onnx/edges_test.cpp tests/onnx/gradients_test.cpp tests/onnx/models_test.cpp
  tests/onnx/sweep_test.cpp tests/onnx/wiring_test.cpp tests/transport/agreement_test.cpp
  tests/transport/exchange_test.cpp CACHE INTERNAL "")
# Clang checks downcasts only if `vptr` is named.
set(TOPOS_SANITIZERS -fsanitize=address,undefined,vptr CACHE INTERNAL "")
set(TOPOS_SANITIZER_OPTIONS
  -O1 -g1 -UNDEBUG ${TOPOS_SANITIZERS} -fno-sanitize-recover=all CACHE INTERNAL "")
# Instrumented code takes three times as long to compile at -O1 as at -O0. Only these folders repay it.
set(TOPOS_FOLDERS_OPTIMISED_UNDER_SANITIZERS
  backends/cpu backends/cpu/reference backends/emulator core/plan core/program core/runtime
  core/tensor io/models CACHE INTERNAL "")
# ThreadSanitizer watches the folders whose data threads share. The others are compiled as in a
# release build, and come from ccache. One instruction set shows the same races as three.
set(TOPOS_FOLDERS_UNDER_THREAD_SANITIZER
  backends/cpu backends/gpu/driver backends/gpu/runtime core/check core/dispatch core/program core/runtime core/shard
  core/tensor core/transport io/models tests/threads CACHE INTERNAL "")
set(TOPOS_THREAD_SANITIZER_OPTIONS
  -O0 -g1 -fsanitize=thread $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan> -DHWY_COMPILE_ONLY_STATIC
  CACHE INTERNAL "")
if(TOPOS_SANITIZE_THREADS AND NOT TOPOS_UNITY)
  message(FATAL_ERROR "TOPOS_SANITIZE_THREADS chooses by folder, so it needs TOPOS_UNITY")
endif()

# Sets <result> to the options that a folder's unit has besides its target's.
function(topos_folder_options result folder)
  set(options "")
  if(TOPOS_SANITIZE_THREADS AND folder IN_LIST TOPOS_FOLDERS_UNDER_THREAD_SANITIZER)
    set(options ${TOPOS_THREAD_SANITIZER_OPTIONS})
  elseif(TOPOS_SANITIZE AND NOT folder IN_LIST TOPOS_FOLDERS_OPTIMISED_UNDER_SANITIZERS)
    set(options -O0)
  elseif(folder IN_LIST TOPOS_COLD_FOLDERS)
    set(options $<$<CONFIG:Release>:-O1> ${TOPOS_LATE_COLLECTION})
  endif()
  set(${result} "${options}" PARENT_SCOPE)
endfunction()

function(topos_group_by_folder target)
  get_target_property(binary ${target} BINARY_DIR)
  get_target_property(sources ${target} SOURCES)
  get_target_property(base ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${base} NORMALIZE)
    cmake_path(IS_PREFIX PROJECT_BINARY_DIR ${source} generated)
    if(NOT generated)
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE file)
      cmake_path(GET file PARENT_PATH folder)
      topos_folder_options(options "${folder}")
      set(unit ${folder})
      if(file IN_LIST TOPOS_CALLERS_OF_OPERATIONS)
        string(APPEND unit /callers)
      endif()
      if(TOPOS_SHARED_UNITS MATCHES "([^ ;]+)[^;]* ${unit}( |;|$)")
        set(unit ${CMAKE_MATCH_1})
        topos_folder_options(shared_options ${unit})
        if(NOT options STREQUAL shared_options)
          message(FATAL_ERROR "${file} cannot share the unit ${unit}, whose options differ")
        endif()
      endif()
      string(MAKE_C_IDENTIFIER ${unit} group)
      set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${group})
      if(TOPOS_SANITIZE_THREADS AND folder IN_LIST TOPOS_FOLDERS_UNDER_THREAD_SANITIZER)
        get_property(is_apart SOURCE ${source} TARGET_DIRECTORY ${target}
          PROPERTY SKIP_UNITY_BUILD_INCLUSION)
        if(is_apart)
          set_property(SOURCE ${source} TARGET_DIRECTORY ${target} APPEND
            PROPERTY COMPILE_OPTIONS ${options})
        endif()
      endif()
      set_property(SOURCE ${binary}/CMakeFiles/${target}.dir/Unity/unity_${group}_cxx.cxx
        TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS ${options})
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# Takes effect once every folder has added its sources.
function(topos_unity target)
  if(TOPOS_UNITY)
    cmake_language(EVAL CODE
      "cmake_language(DEFER DIRECTORY [[${PROJECT_SOURCE_DIR}]] CALL topos_group_by_folder ${target})")
  endif()
endfunction()
