# The files of the package that depend on the torch that it is built against.

set(generated ${PROJECT_BINARY_DIR}/generated)
file(REMOVE_RECURSE ${generated})

file(WRITE ${generated}/_build_info.py
  "\"\"\"Written by the build.\"\"\"\n\n"
  "TORCH_VERSION = \"${TORCH_VERSION}\"\n")

# Libraries look for the metadata of torch_npu, whose version follows torch's. It is an .egg-info
# folder because a wheel is built without any nested .dist-info.
set(metadata ${generated}/site/torch_npu-${TORCH_VERSION}+foothill.egg-info)
file(WRITE ${metadata}/top_level.txt "torch_npu\n")
file(WRITE ${metadata}/PKG-INFO
  "Metadata-Version: 2.1\n"
  "Name: torch_npu\n"
  "Version: ${TORCH_VERSION}+foothill\n"
  "Summary: Foothill's stand-in for torch_npu\n")

install(DIRECTORY ${generated}/ DESTINATION foothill)
