cmake_minimum_required(VERSION 3.25)
project(embed LANGUAGES CXX)

find_package(sinew REQUIRED)
add_executable(embed main.cpp)
target_link_libraries(embed PRIVATE sinew::sinew)
