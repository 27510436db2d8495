add_subdirectory(gpu)
add_subdirectory(emulator)
