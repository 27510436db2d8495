# CTest reads this before it runs any test, and every test inherits these variables.

# Verification traces every eager shortcut again, so some tests turn it off, as users have it.
if(NOT DEFINED ENV{TOPOS_VERIFY})
  set(ENV{TOPOS_VERIFY} 1)
endif()

# A kernel's key leaves out the options that a plug-in adds itself, so checkouts share a kernel cache
# only if they agree in these sources. A test that needs an empty cache makes its own.
set(hashes "")
foreach(source IN ITEMS
        cuda/nvrtc.cpp emulator/compiler.cpp gpu/driver/vendor/compiler.cpp hip/hiprtc.cpp)
  file(SHA1 ${CMAKE_CURRENT_LIST_DIR}/../backends/${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA1 compilers ${hashes})
set(caches "$ENV{XDG_CACHE_HOME}")
if(caches STREQUAL "")
  set(caches "$ENV{HOME}/.cache")
endif()
set(ENV{TOPOS_CACHE_DIR} "${caches}/topos-test-kernels/${compilers}")

# For scripts/test, whose other stages use the same folder.
if(PRINT_CACHE_DIR)
  execute_process(COMMAND ${CMAKE_COMMAND} -E echo "$ENV{TOPOS_CACHE_DIR}")
endif()
