# CTest reads this before it runs any test, and every test inherits these variables.

set(ENV{TOPOS_VERIFY} 1)

# Every checkout shares one kernel cache. A test that needs an empty one makes its own.
if("$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(ENV{TOPOS_CACHE_DIR} "$ENV{HOME}/.cache/topos-test-kernels")
else()
  set(ENV{TOPOS_CACHE_DIR} "$ENV{XDG_CACHE_HOME}/topos-test-kernels")
endif()
