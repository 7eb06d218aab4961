find_package(GTest QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(googletest
    URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz)
  FetchContent_MakeAvailable(googletest)
endif()
include(GoogleTest)

# These need no PyTorch.
add_executable(plain_tests emulator_test.cpp visible_devices_test.cpp)
target_link_libraries(plain_tests PRIVATE foothill_driver GTest::gtest_main)

add_executable(runtime_tests
  allocator_test.cpp block_cache_test.cpp copy_test.cpp guarded_driver.cpp)
target_link_libraries(runtime_tests PRIVATE foothill_ops GTest::gtest_main)

gtest_discover_tests(plain_tests DISCOVERY_MODE PRE_TEST)
gtest_discover_tests(runtime_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# Stand-ins for Huawei's two libraries, for the discovery tests and the benchmark.
foreach(library ascend_hal ascendcl)
  add_library(${library} MODULE fake_cann.cpp)
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY cann)
endforeach()
target_compile_definitions(ascend_hal PRIVATE FAKE_HAL)
