cmake_minimum_required(VERSION 3.13)
project(check C)

add_compile_options(-Wall -Wextra -Werror)
add_subdirectory(${GENERATED} generated)
add_executable(check check.c)
target_link_libraries(check net::net m)
