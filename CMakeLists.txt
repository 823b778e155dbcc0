cmake_minimum_required(VERSION 3.25)
project(sinew VERSION 0.1.0 DESCRIPTION "An engine for robot vision-language-action policies" LANGUAGES C CXX)

option(SINEW_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SINEW_WERROR "Treat warnings as errors" OFF)
set(SINEW_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Without -ffp-contract=off, Arm would round the processing differently from x86. Kernels fuse explicitly.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off $<$<BOOL:${SINEW_WERROR}>:-Werror>)
if(SINEW_SANITIZE)
  add_compile_options(-fsanitize=${SINEW_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SINEW_SANITIZE})
endif()

find_package(CLI11 REQUIRED)
find_package(CURL 7.87 REQUIRED)
find_package(fmt 10 REQUIRED)
find_package(hwy 1.2 REQUIRED)
find_package(ICU 70 REQUIRED COMPONENTS i18n uc)
find_package(JPEG REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PNG REQUIRED)
find_package(Threads REQUIRED)
# These ship no CMake package in most distributions.
find_package(PkgConfig REQUIRED)
pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET sentencepiece)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
list(REMOVE_ITEM core_sources ${cli_sources})

# The command and the tests use the internals; the library exports only include/sinew.
add_library(sinew_core OBJECT ${core_sources})
target_include_directories(sinew_core PUBLIC include src)
target_compile_definitions(sinew_core PUBLIC SINEW_VERSION="${PROJECT_VERSION}")
target_link_libraries(sinew_core PUBLIC
  CURL::libcurl fmt::fmt hwy::hwy ICU::i18n ICU::uc JPEG::JPEG nlohmann_json::nlohmann_json OpenSSL::Crypto
  PkgConfig::sentencepiece PkgConfig::xxhash PkgConfig::zstd PNG::PNG Threads::Threads)

add_library(sinew SHARED)
add_library(sinew::sinew ALIAS sinew)
target_link_libraries(sinew PRIVATE sinew_core)
target_compile_features(sinew PUBLIC cxx_std_17)
file(GLOB public_headers CONFIGURE_DEPENDS include/sinew/*.h)
target_sources(sinew PUBLIC FILE_SET HEADERS BASE_DIRS include FILES ${public_headers})
set_target_properties(sinew PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

add_executable(sinew_cli ${cli_sources})
target_link_libraries(sinew_cli PRIVATE sinew_core CLI11::CLI11)
set_target_properties(sinew_cli PROPERTIES OUTPUT_NAME sinew)

# Only `sinew bench --kernels` uses it, as a yardstick, and only a build that can run on Sinew's threads.
find_package(dnnl 3.10 QUIET)
if(dnnl_FOUND AND DNNL_CPU_THREADING_RUNTIME STREQUAL "THREADPOOL")
  target_link_libraries(sinew_cli PRIVATE DNNL::dnnl)
  target_compile_definitions(sinew_cli PRIVATE SINEW_ONEDNN)
endif()

include(cmake/install.cmake)

if(SINEW_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_library(linear_module MODULE EXCLUDE_FROM_ALL bench/linear_module.cpp)
  target_link_libraries(linear_module PRIVATE sinew_core)
endif()
