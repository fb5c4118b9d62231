cmake_minimum_required(VERSION 3.16)
project(classify C)

include(generated/shapes.cmake)

add_executable(classify main.c)
target_link_libraries(classify PRIVATE shapes::shapes)
