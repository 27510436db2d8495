# Settings that every target of the project shares.

include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/Precompiled.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Unity.cmake)

find_program(TOPOS_CCACHE ccache)
if(TOPOS_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without this sloppiness, ccache keeps nothing that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${TOPOS_CCACHE})
endif()

# Adds the files that match some patterns, so that a new source needs no edit to a list.
function(topos_sources target)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(${target} PRIVATE ${sources})
endfunction()

# topos_vendor_object(<object> <vendor> <source> <option>...)
#
# Compiles a file of kernels with the command that the vendor's folder has found.
function(topos_vendor_object object vendor source)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${TOPOS_${vendor}_COMPILE} ${ARGN} -I${PROJECT_SOURCE_DIR} -MD -MF ${object}.d
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    COMMENT "Building ${source} for ${vendor}"
    VERBATIM)
endfunction()

# The build tree has the layout of an installed tree: bin/, lib/ and the plug-ins in lib/topos/.
function(topos_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  # Exact numerics: the compiler may not fuse a multiplication into an addition. The other two
  # flags change no result; they let loops that compare or take square roots vectorise.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-trapping-math;-fno-math-errno>"
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>"
    # Clang would warn of GCC's loop pragmas, and of a call inside libstdc++ 12's stable_sort.
    "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-unknown-pragmas;-Wno-deprecated-declarations>"
    "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${TOPOS_WERROR}>>:-Werror>")
  if(TOPOS_SANITIZE)
    target_compile_options(${target} PRIVATE ${TOPOS_SANITIZER_OPTIONS})
    target_link_options(${target} PUBLIC ${TOPOS_SANITIZERS})
  endif()
  if(TOPOS_SANITIZE_THREADS)
    target_link_options(${target} PUBLIC -fsanitize=thread)
  endif()
  topos_unity(${target})
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    POSITION_INDEPENDENT_CODE ON
    BUILD_RPATH_USE_ORIGIN ON
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endfunction()

# For an executable that leaves all its heavy work to the libraries.
function(topos_small_program target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  topos_precompile(${target} programs)
endfunction()
