target_sources(topos_gpu PRIVATE backends.cpp common/chain_analysis.cpp)

add_subdirectory(cpu)
add_subdirectory(gpu)
add_subdirectory(cuda)
add_subdirectory(emulator)
add_subdirectory(hip)
add_subdirectory(mpi)
