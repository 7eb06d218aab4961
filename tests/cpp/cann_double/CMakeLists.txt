# A test double of Huawei's libraries, under their names. control.h says how to steer it.

function(add_double name)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES
    CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/../cann
    UNITY_BUILD ON
    UNITY_BUILD_RELOCATABLE ON)
endfunction()

add_double(ascend_hal hal.cpp)
add_double(ascendcl machine.cpp runtime.cpp)
add_double(nnopbase descriptors.cpp)
add_double(opapi elements.cpp elementwise.cpp layers.cpp)
target_link_libraries(nnopbase PUBLIC ascendcl)
target_link_libraries(opapi PUBLIC nnopbase)
