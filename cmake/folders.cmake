# Adds every .cpp file in and below `folder` to `target`.
#
# Most of a file's build time goes on PyTorch's headers, so the files of one folder are compiled,
# and linted, as one unit. Names in their anonymous namespaces must therefore differ.
function(target_folder target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" EXCEPT "")
  list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/${arg_EXCEPT})
  foreach(source ${sources})
    file(RELATIVE_PATH group ${PROJECT_SOURCE_DIR} ${source})
    cmake_path(GET group PARENT_PATH group)
    string(MAKE_C_IDENTIFIER ${group} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
endfunction()
