cmake_minimum_required(VERSION 3.25)
project(sinew VERSION 0.1.0 DESCRIPTION "An engine for robot vision-language-action policies" LANGUAGES C CXX)

option(SINEW_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SINEW_BUNDLE "Install only the command and the Python module, with the libraries that they need" OFF)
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

if(POLICY CMP0167)
  cmake_policy(SET CMP0167 NEW)  # msgpack looks for Boost too.
endif()
find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_package(CURL 7.87 REQUIRED)
find_package(fmt 10 REQUIRED)
find_package(hwy 1.2 REQUIRED)
find_package(ICU 70 REQUIRED COMPONENTS i18n uc)
find_package(JPEG REQUIRED)
find_package(msgpack-cxx REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PNG REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(Threads REQUIRED)
find_package(zenohc 1.7 REQUIRED)
find_package(ZLIB REQUIRED)
# These ship no CMake package in most distributions.
function(find_plain name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  add_library(plain::${name} UNKNOWN IMPORTED)
  set_target_properties(plain::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()
find_plain(sentencepiece sentencepiece_processor.h)
find_plain(sqlite3 sqlite3.h)
find_plain(xxhash xxhash.h)
find_plain(zstd zstd.h)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
file(GLOB_RECURSE serve_sources CONFIGURE_DEPENDS src/serve/*.cpp)
file(GLOB train_sources CONFIGURE_DEPENDS src/data/*.cpp src/train/*.cpp)
file(GLOB_RECURSE inspect_sources CONFIGURE_DEPENDS src/inspect/*.cpp)
list(REMOVE_ITEM core_sources ${cli_sources} ${serve_sources} ${train_sources} ${inspect_sources})
list(FILTER cli_sources EXCLUDE REGEX /src/cli/main.cpp$)
# Those are projects of their own.
list(FILTER core_sources EXCLUDE REGEX "/src/(backends/torch|data)/module/")
include(src/data/module/sources.cmake)
set_property(SOURCE src/data/readers.cpp PROPERTY COMPILE_DEFINITIONS SINEW_DATA_DIGEST="${sinew_data_digest}")
include(src/backends/torch/module/sources.cmake)
set_property(SOURCE src/backends/torch/executable.cpp PROPERTY COMPILE_DEFINITIONS SINEW_TORCH_DIGEST="${sinew_torch_digest}")

# The command and the tests use the internals; the library exports only include/sinew.
add_library(sinew_core OBJECT ${core_sources})
target_include_directories(sinew_core PUBLIC include src)
target_compile_definitions(sinew_core PUBLIC SINEW_VERSION="${PROJECT_VERSION}")
target_link_libraries(sinew_core PUBLIC
  CURL::libcurl fmt::fmt hwy::hwy ICU::i18n ICU::uc JPEG::JPEG nlohmann_json::nlohmann_json OpenSSL::Crypto
  plain::sentencepiece plain::xxhash plain::zstd PNG::PNG Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})

add_library(sinew SHARED)
add_library(sinew::sinew ALIAS sinew)
target_link_libraries(sinew PRIVATE sinew_core)
target_compile_features(sinew PUBLIC cxx_std_17)
file(GLOB public_headers CONFIGURE_DEPENDS include/sinew/*.h)
target_sources(sinew PUBLIC FILE_SET HEADERS BASE_DIRS include FILES ${public_headers})
# Without this, the library would export its instances of the standard templates, and mix them with a program's.
target_link_options(sinew PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(sinew PROPERTIES LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(sinew PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

add_library(sinew_serve OBJECT ${serve_sources})
target_link_libraries(sinew_serve PUBLIC sinew_core Boost::headers msgpack-cxx prometheus-cpp::core zenohc::lib)

add_library(sinew_train OBJECT ${train_sources})
target_link_libraries(sinew_train PUBLIC sinew_core)

add_library(sinew_inspect OBJECT ${inspect_sources})
target_link_libraries(sinew_inspect PUBLIC sinew_core plain::sqlite3)

add_library(sinew_command SHARED ${cli_sources})
target_link_libraries(sinew_command PRIVATE sinew_core sinew_inspect sinew_serve sinew_train CLI11::CLI11)
add_executable(sinew_cli src/cli/main.cpp)
target_include_directories(sinew_cli PRIVATE include src)
target_link_libraries(sinew_cli PRIVATE sinew_command)
set_target_properties(sinew_cli PROPERTIES OUTPUT_NAME sinew)

# Only `sinew bench --kernels` uses it, as a yardstick, and only a build that can run on Sinew's threads.
find_package(dnnl 3.10 QUIET)
if(dnnl_FOUND AND NOT SINEW_BUNDLE AND DNNL_CPU_THREADING_RUNTIME STREQUAL "THREADPOOL")
  target_link_libraries(sinew_command PRIVATE DNNL::dnnl)
  set_property(SOURCE src/cli/commands/bench/onednn.cpp PROPERTY COMPILE_DEFINITIONS SINEW_ONEDNN)
endif()

include(cmake/unity.cmake)
foreach(target sinew_core sinew_serve sinew_train sinew_inspect sinew_command)
  compile_by_folder(${target})
endforeach()
# All folders of src/cli form one unit, so that CLI11 is compiled once. Private names must be unique across them.
set_property(SOURCE ${cli_sources} PROPERTY UNITY_GROUP src_cli)
# The commands only parse flags and print, so more optimisation would only slow the build.
target_compile_options(sinew_command PRIVATE $<$<CONFIG:Release>:-O1>)

add_subdirectory(python)
include(cmake/share.cmake)

include(cmake/install.cmake)

if(SINEW_TESTS)
  enable_testing()
  add_subdirectory(tests)
  # bench/gpu_kit.py compiles this itself. The target tells clang-tidy how.
  add_library(made_up_data OBJECT EXCLUDE_FROM_ALL bench/made_up_data.cpp)
  target_include_directories(made_up_data PRIVATE src)
  target_compile_definitions(made_up_data PRIVATE SINEW_DATA_DIGEST="${sinew_data_digest}")
  add_library(linear_module MODULE EXCLUDE_FROM_ALL bench/linear_module.cpp)
  target_link_libraries(linear_module PRIVATE sinew_core)
endif()
if(SINEW_SANITIZE MATCHES "^address")
  include(cmake/sanitizers.cmake)
endif()
