# Defines the targets enco::enco, which is the shared library, and enco::static.

if(TARGET enco::enco)
  return()
endif()

get_filename_component(_enco_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(enco::enco SHARED IMPORTED)
set_target_properties(enco::enco PROPERTIES
  IMPORTED_LOCATION "${_enco_prefix}/lib/@SONAME@"
  IMPORTED_SONAME "@SONAME@"
  INTERFACE_INCLUDE_DIRECTORIES "${_enco_prefix}/include")

add_library(enco::static STATIC IMPORTED)
set_target_properties(enco::static PROPERTIES
  IMPORTED_LOCATION "${_enco_prefix}/lib/libenco.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_enco_prefix}/include"
  INTERFACE_LINK_LIBRARIES "pthread;dl;m")

unset(_enco_prefix)
