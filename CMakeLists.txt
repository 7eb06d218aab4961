cmake_minimum_required(VERSION 3.24)
project(foothill LANGUAGES CXX)

option(FOOTHILL_DEVELOP "Also build the C++ tests and the benchmark's library" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra)

find_program(CCACHE ccache)
if(CCACHE)
  # With relative source paths, a build of the same files in another folder hits the cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
include(cmake/folders.cmake)
include(cmake/torch.cmake)
include(cmake/generated.cmake)

add_subdirectory(csrc)

if(FOOTHILL_DEVELOP)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(benchmarks)
endif()
