# topos_add_shards(<name> SHARDS <count> [FILTER <pattern>] [ENVIRONMENT <variable=value>...])
#
# Runs the cases of topos_tests as <count> CTest tests. A process for each case would spend most of
# its time loading plug-ins and compilers.
function(topos_add_shards name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SHARDS;FILTER" "ENVIRONMENT")
  if(NOT DEFINED arg_FILTER)
    set(arg_FILTER "*")
  endif()
  math(EXPR last "${arg_SHARDS} - 1")
  foreach(shard RANGE ${last})
    set(environment
        ${arg_ENVIRONMENT} GTEST_TOTAL_SHARDS=${arg_SHARDS} GTEST_SHARD_INDEX=${shard}
        # Shards share the cores, so an idle thread must not spin on one.
        OMP_WAIT_POLICY=passive)
    add_test(NAME ${name}.${shard} COMMAND topos_tests --gtest_filter=${arg_FILTER})
    set_tests_properties(${name}.${shard} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
  endforeach()
  # GoogleTest passes when a filter matches nothing.
  set_tests_properties(${name}.0 PROPERTIES FAIL_REGULAR_EXPRESSION "Running 0 tests")
endfunction()
