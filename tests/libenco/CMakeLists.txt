cmake_minimum_required(VERSION 3.16)
project(sequences CXX)

find_package(enco 0.1 REQUIRED)
find_package(Threads REQUIRED)

foreach(library enco static)
  add_executable(sequences_${library} sequences.cpp)
  target_compile_features(sequences_${library} PRIVATE cxx_std_17)
  target_compile_options(sequences_${library} PRIVATE -pedantic -Wall -Wextra -Werror)
  target_link_libraries(sequences_${library} PRIVATE enco::${library} Threads::Threads)
endforeach()
