topos_sources(topos_gpu *.cpp common/*.cpp)

add_subdirectory(cpu)
add_subdirectory(gpu)
add_subdirectory(cuda)
add_subdirectory(emulator)
add_subdirectory(hip)
add_subdirectory(mpi)
