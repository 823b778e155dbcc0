# What the module is built from, relative to the folder that holds src/. Both sides compile in its digest, so the engine
# never talks to a module of another version.
cmake_path(SET sinew_torch_root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../../..)
file(GLOB_RECURSE sinew_torch_files RELATIVE ${sinew_torch_root} CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*)
list(APPEND sinew_torch_files src/backends/torch/interface.h src/backends/torch/program.h src/base/image_plan.h
  src/base/memory.h src/base/numbers.h src/base/tensor.h src/graph/graph.h src/graph/length.h src/graph/ops.h
  src/runtime/bucket.h src/runtime/kernel_timing.h)
set(hashes "")
foreach(file IN LISTS sinew_torch_files)
  file(SHA256 ${sinew_torch_root}${file} hash)
  string(APPEND hashes ${hash})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sinew_torch_root}${file})
endforeach()
string(SHA256 sinew_torch_digest ${hashes})
