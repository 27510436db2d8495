# Installs the libraries, their headers, the command, and the files by which CMake and pkg-config
# find them. Each plug-in installs itself. The installed tree can be moved.

include(CMakePackageConfigHelpers)

set(libraries topos_gpu topos_io)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/topos)
set(generated ${PROJECT_BINARY_DIR}/package)
get_target_property(library_type topos_gpu TYPE)
string(COMPARE EQUAL ${library_type} STATIC_LIBRARY static)

# Until 1.0, a minor release may change the ABI.
set_target_properties(${libraries} PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  INSTALL_RPATH "$ORIGIN")
set_target_properties(topos_gpu PROPERTIES EXPORT_NAME gpu)
set_target_properties(topos_io PROPERTIES EXPORT_NAME io)
install(TARGETS ${libraries} EXPORT topos)
install(DIRECTORY core/include/ io/include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

if(TARGET topos_cli)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(topos_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS topos_cli)
endif()

install(EXPORT topos NAMESPACE topos:: FILE toposTargets.cmake DESTINATION ${package_dir})
configure_file(cmake/toposConfig.cmake.in ${generated}/toposConfig.cmake @ONLY)
# Source that was written for an earlier release builds against this one.
write_basic_package_version_file(${generated}/toposConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/toposConfig.cmake ${generated}/toposConfigVersion.cmake
  DESTINATION ${package_dir})

# topos_pkg_config(<library> <description> <requires> <what a static library also links>)
function(topos_pkg_config library description requires static_links)
  set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH pc_to_include ${pc_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  set(links -l${library})
  if(static)
    string(APPEND links " ${static_links}")
  endif()
  configure_file(cmake/library.pc.in ${generated}/${library}.pc @ONLY)
  install(FILES ${generated}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

topos_pkg_config(topos_gpu "${PROJECT_DESCRIPTION}" "" "-lfmt -fopenmp -pthread -ldl")
topos_pkg_config(topos_io "File formats and models for topos_gpu" topos_gpu
  "-lonnx_proto -lprotobuf -lminizip -lz")
