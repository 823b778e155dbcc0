# The module that reads Parquet and video. It is apart, so that nobody needs Arrow and FFmpeg to run a policy.
cmake_minimum_required(VERSION 3.22)
project(sinew_data LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
include(sources.cmake)

add_library(sinew_data MODULE entry.cpp parquet.cpp video.cpp)
target_compile_options(sinew_data PRIVATE -O2 -Wall -Wextra)
set_property(SOURCE entry.cpp PROPERTY COMPILE_DEFINITIONS SINEW_DATA_DIGEST="${sinew_data_digest}")

# Arrow's own package would also look for all that Arrow was built with.
function(use name header)
  find_path(${name}_HEADERS ${header})
  find_library(${name}_LIBRARY ${name})
  if(NOT ${name}_HEADERS OR NOT ${name}_LIBRARY)
    message(FATAL_ERROR "lib${name} or its headers are missing. Install conda-forge's libparquet and ffmpeg, and give "
      "that environment's folder with --prefix")
  endif()
  target_include_directories(sinew_data SYSTEM PRIVATE ${${name}_HEADERS})
  target_link_libraries(sinew_data PRIVATE ${${name}_LIBRARY})
  # A compiler that came with these libraries would leave their folder out.
  cmake_path(GET ${name}_LIBRARY PARENT_PATH folder)
  target_link_options(sinew_data PRIVATE -Wl,-rpath,${folder})
endfunction()
use(arrow arrow/array.h)
use(parquet parquet/file_reader.h)
use(avformat libavformat/avformat.h)
use(avcodec libavcodec/avcodec.h)
use(avutil libavutil/pixdesc.h)
use(swscale libswscale/swscale.h)
