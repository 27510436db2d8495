add_subdirectory(driver)

target_sources(topos_gpu PRIVATE
  backend.cpp
  lower/builder.cpp
  lower/chain.cpp
  lower/chain_on_chip.cpp
  lower/chain_pack.cpp
  lower/chain_wide.cpp
  lower/config.cpp
  lower/join.cpp
  lower/map.cpp
  lower/matmul.cpp
  lower/reduce.cpp
  lower/running_sum.cpp
  lower/schedule.cpp
  lower/sort.cpp
  lower/sparse.cpp
  lower/vendor.cpp
  runtime/context.cpp
  runtime/device_pattern.cpp
  runtime/executable.cpp
  runtime/faults.cpp
  runtime/frame.cpp
  runtime/pool.cpp
  runtime/streams.cpp)
