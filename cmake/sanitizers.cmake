# Keeps a build with sanitizers quick enough for CI. Other builds have no precompiled headers, so that ccache can share
# their objects.
set(common <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex> <optional> <ranges> <set> <span>
  <thread> <variant> <fmt/ranges.h>)
target_precompile_headers(sinew_core PRIVATE ${common})

# Their time goes into compiling templates, not into running.
foreach(target sinew_serve sinew_train sinew_command sinew_tests)
  if(TARGET ${target})
    target_precompile_headers(${target} PRIVATE ${common} <nlohmann/json.hpp>)
    target_compile_options(${target} PRIVATE -O0)
  endif()
endforeach()
if(TARGET sinew_tests)
  target_precompile_headers(sinew_tests PRIVATE <gmock/gmock.h>)
  set_source_files_properties(tests/support/oracle.cpp tests/torch/cuda_kernels_test.cpp TARGET_DIRECTORY sinew_tests
    PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
endif()

# Guarding their stack would keep every vector out of the registers. Their operands and results are still checked.
set_source_files_properties(src/backends/cpu/kernels/kernels.cpp PROPERTIES
  COMPILE_OPTIONS "--param=asan-stack=0;-fno-sanitize-address-use-after-scope" SKIP_PRECOMPILE_HEADERS ON)
