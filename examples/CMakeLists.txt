function(topos_example name library)
  add_executable(${name} ${name}.cpp)
  topos_target(${name})
  target_link_libraries(${name} PRIVATE ${library})
endfunction()

topos_example(first_steps topos::gpu)
topos_example(sparse_network topos::io)
