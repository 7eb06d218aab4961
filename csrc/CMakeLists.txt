# One library per layer. The link lines are the only dependencies allowed.

function(add_layer name)
  add_library(foothill_${name} STATIC)
  target_folder(foothill_${name} ${name})
  target_include_directories(foothill_${name} PUBLIC .)
  target_link_libraries(foothill_${name} PUBLIC ${ARGN})
endfunction()

add_layer(check)
add_layer(driver ${CMAKE_DL_LIBS})
add_layer(runtime foothill_check foothill_driver c10 torch_cpu)
add_layer(ops foothill_runtime)
target_folder(foothill_ops vendor_ops)
# Its loop should be vectorised, but a fused multiply-add in only some lanes would change the bits.
set_source_files_properties(ops/host/products.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off")
add_layer(distributed foothill_ops)

Python_add_library(_C MODULE WITH_SOABI)
target_folder(_C bindings EXCEPT machine.cpp)
target_link_libraries(_C PRIVATE foothill_distributed foothill_ops torch_python)

# What the command line needs before, or without, PyTorch.
Python_add_library(_machine MODULE WITH_SOABI bindings/machine.cpp)
target_link_libraries(_machine PRIVATE foothill_driver torch_headers)

install(TARGETS _C _machine DESTINATION foothill)
