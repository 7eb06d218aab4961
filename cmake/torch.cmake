# PyTorch's headers and libraries, by path. find_package(Torch) would ask for a CUDA toolkit
# whenever the installed torch is a CUDA build, which PyPI's is on Linux.
#
# Nothing here runs torch, so TORCH_ROOT may be of another environment, or for another processor.

set(TORCH_ROOT "" CACHE PATH "The folder of the torch package, if not the one that Python finds")
if(NOT TORCH_ROOT)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE TORCH_ROOT
    OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND_ERROR_IS_FATAL ANY)
endif()

# Without its local part, since the CPU and CUDA builds of a version are interchangeable.
file(STRINGS ${TORCH_ROOT}/version.py TORCH_VERSION REGEX "^__version__")
string(REGEX MATCH "[0-9][^+'\"]*" TORCH_VERSION "${TORCH_VERSION}")
message(STATUS "Building against torch ${TORCH_VERSION} in ${TORCH_ROOT}")

# Ninja goes by file times, and would keep what it compiled against a torch installed later.
if(DEFINED LAST_TORCH AND NOT LAST_TORCH STREQUAL "${TORCH_VERSION} ${TORCH_ROOT}")
  file(GLOB_RECURSE objects ${PROJECT_BINARY_DIR}/*.cxx.o ${PROJECT_BINARY_DIR}/*.cpp.o)
  foreach(object ${objects})
    file(REMOVE ${object})
  endforeach()
endif()
set(LAST_TORCH "${TORCH_VERSION} ${TORCH_ROOT}" CACHE INTERNAL "")

add_library(torch_headers INTERFACE)
# NDEBUG changes the layout of PyTorch's RecordFunction, so every build sets it, as PyTorch's did.
target_compile_definitions(torch_headers INTERFACE AT_PER_OPERATOR_HEADERS NDEBUG)

# Adds `folder` through a link, so that ccache sees the same path wherever torch is installed.
function(add_torch_headers name folder)
  file(CREATE_LINK ${folder} ${PROJECT_BINARY_DIR}/${name} SYMBOLIC)
  target_include_directories(torch_headers SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/${name})
endfunction()

# pip's torch has every header, pybind11's too. conda's has a few, and leaves the rest in the
# environment's prefix, which is where the links in its lib folder lead.
set(torch_include ${TORCH_ROOT}/include)
if(NOT EXISTS ${torch_include}/pybind11)
  add_torch_headers(torch_package_include ${torch_include})
  file(REAL_PATH ${TORCH_ROOT}/lib/libc10.so library)
  cmake_path(SET torch_include NORMALIZE ${library}/../../include)
endif()
if(NOT EXISTS ${torch_include}/ATen OR NOT EXISTS ${torch_include}/pybind11)
  message(FATAL_ERROR "The headers of torch and of pybind11 are not both in ${torch_include}. "
                      "With conda, run: conda install libtorch pybind11")
endif()
add_torch_headers(torch_include ${torch_include})
target_include_directories(torch_headers SYSTEM INTERFACE
  ${PROJECT_BINARY_DIR}/torch_include/torch/csrc/api/include)

# libstdc++ has two layouts of std::string. The name of c10::Error's constructor tells torch's.
file(STRINGS ${TORCH_ROOT}/lib/libc10.so new_string_abi REGEX "^_ZN3c105ErrorC.*__cxx11" LIMIT_COUNT 1)
if(NOT new_string_abi)
  add_compile_definitions(_GLIBCXX_USE_CXX11_ABI=0)
endif()

# Two modules know each other's classes only if pybind11 gives its registry the same name in both.
# The name has a version, and before pybind11 3 also the compiler's.
file(STRINGS ${TORCH_ROOT}/lib/libtorch_python.so registry REGEX "__pybind11_internals_v" LIMIT_COUNT 1)
if(registry MATCHES "_v([0-9]+)_")
  set(wanted ${CMAKE_MATCH_1})
  file(STRINGS ${torch_include}/pybind11/detail/internals.h offered
    REGEX "define PYBIND11_INTERNALS_VERSION ${wanted}$")
  if(NOT offered)
    message(FATAL_ERROR "torch was built with a pybind11 whose internals are version ${wanted}, "
                        "and the one in ${torch_include} has others. Install pybind11 2.13 for "
                        "version 5, or 3.0 for version 11: conda install pybind11=3.0")
  endif()
endif()
if(registry MATCHES "_v[0-9]+(_[a-z]+)(_[a-z]+)(_cxxabi[0-9]+)")
  target_compile_definitions(torch_headers INTERFACE
    PYBIND11_COMPILER_TYPE="${CMAKE_MATCH_1}"
    PYBIND11_STDLIB="${CMAKE_MATCH_2}"
    PYBIND11_BUILD_ABI="${CMAKE_MATCH_3}")
endif()

foreach(name c10 torch_cpu torch_python)
  add_library(${name} SHARED IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${TORCH_ROOT}/lib/lib${name}.so)
  target_link_libraries(${name} INTERFACE torch_headers)
endforeach()
