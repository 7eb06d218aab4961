# PyTorch's libraries, by path. find_package(Torch) would ask for a CUDA toolkit whenever the
# installed torch is a CUDA build, which PyPI's is on Linux.

execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE TORCH_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)

# Through a link, so that ccache sees the same path wherever torch is installed.
set(torch_include ${PROJECT_BINARY_DIR}/torch_include)
file(CREATE_LINK ${TORCH_ROOT}/include ${torch_include} SYMBOLIC)

# Also brings pybind11, in the version that PyTorch's own bindings use.
add_library(torch_headers INTERFACE)
target_include_directories(torch_headers SYSTEM INTERFACE
  ${torch_include} ${torch_include}/torch/csrc/api/include)
target_compile_definitions(torch_headers INTERFACE AT_PER_OPERATOR_HEADERS)

foreach(name c10 torch_cpu torch_python)
  add_library(${name} SHARED IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES
    IMPORTED_LOCATION ${TORCH_ROOT}/lib/lib${name}${CMAKE_SHARED_LIBRARY_SUFFIX})
  target_link_libraries(${name} INTERFACE torch_headers)
endforeach()
