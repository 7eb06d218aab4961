find_package(GTest QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(googletest
    URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz)
  FetchContent_MakeAvailable(googletest)
endif()
include(GoogleTest)

add_subdirectory(cann_double)
# Linked, so that the driver finds them without a search path.
set(cann_double -Wl,--no-as-needed ascend_hal ascendcl nnopbase opapi)

# The drivers and the checker need no PyTorch, so they can be built with sanitizers too.
set(plain_sources
  cann_test.cpp checker_test.cpp driver_contract_test.cpp emulator_test.cpp transfers_test.cpp
  visible_devices_test.cpp)
foreach(layer foothill_check foothill_chip foothill_driver)
  get_target_property(sources ${layer} SOURCES)
  list(APPEND plain_sources ${sources})
endforeach()

function(add_sanitized_tests name sanitizers)
  add_executable(${name} ${plain_sources})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 UNITY_BUILD_RELOCATABLE ON)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
  target_compile_options(${name} PRIVATE -O0 -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  target_link_options(${name} PRIVATE -fsanitize=${sanitizers})
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${CMAKE_DL_LIBS} ${cann_double})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST TEST_PREFIX ${name}.)
endfunction()

add_sanitized_tests(asan_ubsan address,undefined)
add_sanitized_tests(tsan thread)
# clang-tidy would otherwise check each of their files once per build.
set_target_properties(tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(runtime_tests
  allocator_test.cpp block_cache_test.cpp copy_test.cpp on_the_double.cpp records_test.cpp
  vendor_ops_test.cpp)
set_target_properties(runtime_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_RELOCATABLE ON)
# Optimising these would take longer than running them.
target_compile_options(runtime_tests PRIVATE -O0)
target_link_libraries(runtime_tests PRIVATE
  foothill_aten foothill_vendor_ops GTest::gtest_main ${cann_double})

gtest_discover_tests(runtime_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
