find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS unit/*.cpp oracles/*.cpp)
add_executable(sinew_tests ${test_sources} mocks/cuda/kernels_on_host.cpp)
target_include_directories(sinew_tests PRIVATE . unit mocks/cuda/include)
target_link_libraries(sinew_tests PRIVATE sinew_core sinew_inspect sinew_train GTest::gmock GTest::gtest_main)
target_compile_options(sinew_tests PRIVATE $<$<CONFIG:Release>:-O1>)
compile_by_folder(sinew_tests)
file(CONFIGURE OUTPUT root.cpp CONTENT
  [[namespace sinew::testing { const char* repository_root() { return "${PROJECT_SOURCE_DIR}"; } }]])
target_sources(sinew_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/root.cpp)
gtest_discover_tests(sinew_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

add_executable(sinew_fuzzer EXCLUDE_FROM_ALL fuzz/targets.cpp)
target_link_libraries(sinew_fuzzer PRIVATE sinew_core sinew_inspect sinew_serve sinew_train)
target_link_options(sinew_fuzzer PRIVATE -fsanitize=fuzzer)
