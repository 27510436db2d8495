add_subdirectory(driver)

topos_sources(topos_gpu *.cpp lower/*.cpp runtime/*.cpp)
