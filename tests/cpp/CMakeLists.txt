find_package(GTest QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(googletest
    URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz)
  FetchContent_MakeAvailable(googletest)
endif()
include(GoogleTest)

# The emulator and the checker need no PyTorch, so they can be built with sanitizers too.
set(plain_sources checker_test.cpp emulator_test.cpp transfers_test.cpp visible_devices_test.cpp)
foreach(layer foothill_check foothill_driver)
  get_target_property(sources ${layer} SOURCES)
  list(APPEND plain_sources ${sources})
endforeach()

function(add_sanitized_tests name sanitizers)
  add_executable(${name} ${plain_sources})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_RELOCATABLE ON)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
  target_compile_options(${name} PRIVATE -O1 -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  target_link_options(${name} PRIVATE -fsanitize=${sanitizers})
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${CMAKE_DL_LIBS})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST TEST_PREFIX ${name}.)
endfunction()

add_sanitized_tests(asan_ubsan address,undefined)
add_sanitized_tests(tsan thread)
# clang-tidy would otherwise check each of their files once per build.
set_target_properties(tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(runtime_tests
  allocator_test.cpp block_cache_test.cpp copy_test.cpp dtype_table_test.cpp guarded_driver.cpp)
set_target_properties(runtime_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_RELOCATABLE ON)
target_link_libraries(runtime_tests PRIVATE foothill_ops GTest::gtest_main)

gtest_discover_tests(runtime_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# Stand-ins for Huawei's two libraries, for the discovery tests and the benchmark.
foreach(library ascend_hal ascendcl)
  add_library(${library} MODULE fake_cann.cpp)
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY cann)
endforeach()
target_compile_definitions(ascend_hal PRIVATE FAKE_HAL)
