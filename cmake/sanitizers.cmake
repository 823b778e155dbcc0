# Keeps a build with sanitizers quick enough for CI.

# These targets spend their time in compiling templates, not in running.
foreach(target sinew_serve sinew_train sinew_command sinew_tests)
  if(TARGET ${target})
    target_compile_options(${target} PRIVATE -O0)
  endif()
endforeach()
if(TARGET sinew_tests)
  set_source_files_properties(tests/oracles/oracle.cpp tests/mocks/cuda/kernels_on_host.cpp TARGET_DIRECTORY sinew_tests
    PROPERTIES COMPILE_OPTIONS -O1)
endif()

# Guarding the kernels' stack would keep every vector out of the registers. Their operands and results are still checked.
set_source_files_properties(src/backends/cpu/kernels/kernels.cpp PROPERTIES
  COMPILE_OPTIONS "--param=asan-stack=0;-fno-sanitize-address-use-after-scope")
