find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/(fuzz/|torch/npu/|torch/cuda/library)")
add_executable(sinew_tests ${test_sources})
target_include_directories(sinew_tests PRIVATE . torch/cuda/include)
target_compile_definitions(sinew_tests PRIVATE SINEW_ROOT="${PROJECT_SOURCE_DIR}")
target_link_libraries(sinew_tests PRIVATE sinew_core sinew_inspect sinew_train GTest::gmock GTest::gtest_main)
gtest_discover_tests(sinew_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

add_executable(sinew_fuzzer EXCLUDE_FROM_ALL fuzz/targets.cpp)
target_link_libraries(sinew_fuzzer PRIVATE sinew_core sinew_inspect sinew_serve)
target_link_options(sinew_fuzzer PRIVATE -fsanitize=fuzzer)
