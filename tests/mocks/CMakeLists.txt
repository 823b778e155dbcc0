# This builds mocks of an NPU and a GPU. Configure it with the settings.cmake that `sinew build-torch --work` leaves.
cmake_minimum_required(VERSION 3.22)
project(sinew_torch_doubles LANGUAGES CXX)
set(module ${PROJECT_SOURCE_DIR}/../../src/backends/torch/module)
include(${module}/aten.cmake)

# It has the real library's name, so the module's own library for Ascend, linked against the real one, runs on it.
add_library(torch_npu SHARED npu/device.cpp)
target_include_directories(torch_npu SYSTEM PRIVATE ${TORCH_NPU_DIR}/include ${TORCH_NPU_DIR}/include/third_party/acl/inc)
target_link_libraries(torch_npu PRIVATE aten)
set_target_properties(torch_npu PROPERTIES CXX_VISIBILITY_PRESET default)

# A vendor for the device cpu.
add_library(sinew_torch_cpu MODULE cuda/library.cpp cuda/kernels_on_host.cpp ${module}/cuda/operators.cpp)
target_include_directories(sinew_torch_cpu PRIVATE cuda/include)
set_property(SOURCE cuda/kernels_on_host.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)  # Its mock headers are for it alone.
target_link_libraries(sinew_torch_cpu PRIVATE aten)
set_property(SOURCE cuda/kernels_on_host.cpp PROPERTY COMPILE_OPTIONS -O3)
