add_subdirectory(gpu)
add_subdirectory(cuda)
add_subdirectory(emulator)
add_subdirectory(hip)
