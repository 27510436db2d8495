add_subdirectory(cpu)
add_subdirectory(driver)
add_subdirectory(gpu)
