# One library for each layer, which may use only the layers on its line, and theirs in turn.
# tools/check_layers.py holds the includes to these lines.

function(add_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS")
  string(MAKE_C_IDENTIFIER foothill_${folder} target)
  add_library(${target} STATIC)
  target_folder(${target} ${folder})
  target_include_directories(${target} PUBLIC .)
  list(TRANSFORM arg_USES REPLACE / _)
  list(TRANSFORM arg_USES PREPEND foothill_)
  target_link_libraries(${target} PUBLIC ${arg_USES} ${arg_LINKS})
endfunction()

add_layer(check)
add_layer(chip)
add_layer(driver USES chip LINKS ${CMAKE_DL_LIBS})
add_layer(torch_adapter LINKS c10 torch_cpu)
add_layer(runtime/base USES check driver torch_adapter)
add_layer(runtime/findings USES runtime/base)
add_layer(runtime/races USES runtime/findings)
add_layer(runtime/trace USES runtime/base)
add_layer(runtime/dry USES runtime/base)
add_layer(runtime/streams USES runtime/races runtime/trace)
add_layer(runtime/memory USES runtime/streams runtime/dry)
add_layer(runtime/numerics USES runtime/streams)
add_layer(runtime/graphs USES runtime/memory)
add_layer(runtime/backend USES runtime/memory runtime/numerics)
add_layer(rules USES runtime/streams)
add_layer(execute USES rules runtime/memory runtime/numerics)
add_layer(aten USES execute runtime/backend)
add_layer(distributed USES execute)
add_layer(vendor_ops USES execute)
# The vendor's ops register themselves. Nothing refers to their objects, so a linker would drop them.
set(all_vendor_ops "$<LINK_LIBRARY:WHOLE_ARCHIVE,foothill_vendor_ops>")

# The two tables of kernel limits become one string literal.
set(tables rules/kernel_limits.txt rules/kernel_limits_by_hand.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tables})
file(READ rules/kernel_limits.txt derived)
file(READ rules/kernel_limits_by_hand.txt by_hand)
file(CONFIGURE OUTPUT rules/kernel_limits.inc CONTENT "R\"table(@derived@@by_hand@)table\"" @ONLY)
target_include_directories(foothill_rules PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Its loop should be vectorised, but a fused multiply-add in only some lanes would change the bits.
set_source_files_properties(aten/invariant_matmul.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off")

Python_add_library(_C MODULE WITH_SOABI)
target_folder(_C bindings EXCEPT machine.cpp)
target_link_libraries(_C PRIVATE
  foothill_aten foothill_distributed foothill_runtime_graphs ${all_vendor_ops} torch_python)

# What the command line needs before, or without, PyTorch.
Python_add_library(_machine MODULE WITH_SOABI bindings/machine.cpp)
target_link_libraries(_machine PRIVATE foothill_chip torch_headers)

install(TARGETS _C _machine DESTINATION foothill)

if(FOOTHILL_DEVELOP)
  # `make lint-standalone`: every source file as a unit of its own.
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(standalone OBJECT EXCLUDE_FROM_ALL ${sources})
  set_target_properties(standalone PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(standalone PRIVATE -O0)
  target_include_directories(standalone PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(standalone PRIVATE Python::Module torch_headers)
endif()
