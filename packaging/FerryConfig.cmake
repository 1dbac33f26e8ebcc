# Defines Ferry::omptarget. Link it to a program that is compiled with -fopenmp and its offload flags.
get_filename_component(Ferry_LIBRARY_DIR "${CMAKE_CURRENT_LIST_DIR}/../../ferry" ABSOLUTE)
if(NOT TARGET Ferry::omptarget)
  add_library(Ferry::omptarget SHARED IMPORTED)
  set_target_properties(Ferry::omptarget PROPERTIES
    IMPORTED_LOCATION "${Ferry_LIBRARY_DIR}/libomptarget.so.22.1"
    IMPORTED_SONAME libomptarget.so.22.1
    # The compiler adds -lomptarget itself, and flang links its device code against it.
    INTERFACE_LINK_DIRECTORIES "${Ferry_LIBRARY_DIR}")
endif()
