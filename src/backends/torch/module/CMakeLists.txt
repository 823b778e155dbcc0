# The torch back end's module, which is built against the user's PyTorch. `sinew build-torch` fills in the paths.
# PyTorch's own CMake package is not used: it needs a whole CUDA toolkit of the very version that PyTorch was built with.
cmake_minimum_required(VERSION 3.22)
project(sinew_torch LANGUAGES CXX)

set(TORCH_INCLUDE_DIR "" CACHE STRING "PyTorch's headers")
set(TORCH_LIBRARY_DIR "" CACHE PATH "PyTorch's libraries")
set(TORCH_NPU_DIR "" CACHE PATH "The package torch_npu, for Ascend")
set(NVCC "" CACHE FILEPATH "For CUDA")
set(CUDA_INCLUDE_DIR "" CACHE PATH "The headers that go with it")
set(CUDA_RUNTIME "" CACHE FILEPATH "The libcudart that PyTorch loads")
set(CUDA_ARCHITECTURES "" CACHE STRING "Such as 87;90. The last also gets PTX, for later GPUs")

include(aten.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(sinew_torch MODULE ${sources})
target_link_libraries(sinew_torch PRIVATE aten)
target_compile_definitions(sinew_torch PRIVATE SINEW_TORCH_DIGEST="${sinew_torch_digest}")

function(add_vendor name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE aten)
endfunction()

if(TORCH_NPU_DIR)
  add_vendor(sinew_torch_npu ascend/library.cpp ascend/operators.cpp)
  target_include_directories(sinew_torch_npu SYSTEM PRIVATE ${TORCH_NPU_DIR}/include ${TORCH_NPU_DIR}/include/third_party/acl/inc)
  target_link_libraries(sinew_torch_npu PRIVATE ${TORCH_NPU_DIR}/lib/libtorch_npu.so -Wl,--no-undefined)
endif()

if(NVCC)
  list(TRANSFORM CUDA_ARCHITECTURES REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0" OUTPUT_VARIABLE targets)
  list(GET CUDA_ARCHITECTURES -1 newest)
  file(GLOB kernel_headers cuda/*.h)
  # CMake's own CUDA language would need a toolkit in its usual layout, which pip's and conda's are not.
  foreach(name IN ITEMS attention linear rows)
    add_custom_command(OUTPUT ${name}.o DEPENDS cuda/${name}.cu ${kernel_headers} VERBATIM
      COMMAND ${NVCC} -c ${PROJECT_SOURCE_DIR}/cuda/${name}.cu -o ${name}.o -std=c++17 -O3 -I${sinew_torch_root}src
        -ccbin ${CMAKE_CXX_COMPILER} -Xcompiler=-fPIC,-fvisibility=hidden -Xptxas=--warn-on-spills --threads 0
        ${targets} -gencode=arch=compute_${newest},code=compute_${newest})
  endforeach()
  add_vendor(sinew_torch_cuda cuda/library.cpp cuda/operators.cpp attention.o linear.o rows.o)
  target_include_directories(sinew_torch_cuda SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
  target_link_libraries(sinew_torch_cuda PRIVATE torch_cuda c10_cuda ${CUDA_RUNTIME} -Wl,--no-undefined)
  # For a C++ program, which has not imported torch.
  target_link_options(sinew_torch PRIVATE -Wl,--no-as-needed)
  target_link_libraries(sinew_torch PRIVATE torch_cuda)
endif()
