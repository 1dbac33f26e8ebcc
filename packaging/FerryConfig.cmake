# Defines Ferry::omptarget, to link to a program that is compiled with -fopenmp and its offload flags, and ferry_add_checked_test.
get_filename_component(Ferry_LIBRARY_DIR "${CMAKE_CURRENT_LIST_DIR}/../../ferry" ABSOLUTE)
get_filename_component(Ferry_INCLUDE_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)
if(NOT TARGET Ferry::omptarget)
  add_library(Ferry::omptarget SHARED IMPORTED)
  set_target_properties(Ferry::omptarget PROPERTIES
    IMPORTED_LOCATION "${Ferry_LIBRARY_DIR}/libomptarget.so.22.1"
    IMPORTED_SONAME libomptarget.so.22.1
    INTERFACE_INCLUDE_DIRECTORIES "${Ferry_INCLUDE_DIR}"
    # The compiler adds -lomptarget itself, and flang links its device code against it.
    INTERFACE_LINK_DIRECTORIES "${Ferry_LIBRARY_DIR}")
endif()

# ferry_add_checked_test(NAME name COMMAND target-or-program [args...]
#                        [SUPPRESSIONS files...] [OPTIONS flags...] [LAUNCHER mpiexec...] [WORKING_DIRECTORY folder])
# Adds a test that runs under ferry check, and has the label ferry-check. It needs CMake 3.18.
function(ferry_add_checked_test)
  if(CMAKE_VERSION VERSION_LESS 3.18)
    message(FATAL_ERROR "ferry_add_checked_test needs CMake 3.18")
  endif()
  cmake_parse_arguments(PARSE_ARGV 0 test "" "NAME;WORKING_DIRECTORY" "COMMAND;SUPPRESSIONS;OPTIONS;LAUNCHER")
  if(DEFINED test_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "ferry_add_checked_test does not know what to do with: ${test_UNPARSED_ARGUMENTS}")
  elseif(NOT DEFINED test_NAME OR NOT DEFINED test_COMMAND)
    message(FATAL_ERROR "ferry_add_checked_test needs a NAME and a COMMAND")
  endif()
  if(NOT DEFINED test_WORKING_DIRECTORY)
    set(test_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()

  get_filename_component(ferry "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../bin/ferry" ABSOLUTE)
  set(check "${ferry}" check)
  if(NOT "${test_OPTIONS}" MATCHES "(^|;)--fail-on")
    list(APPEND check --fail-on no-offload)
  endif()
  foreach(file IN LISTS test_SUPPRESSIONS)
    get_filename_component(file "${file}" ABSOLUTE)
    list(APPEND check --suppressions "${file}")
  endforeach()

  # Each word is quoted, since a list that is expanded loses those that are empty.
  set(words "")
  foreach(word IN LISTS test_LAUNCHER check test_OPTIONS)
    string(APPEND words " [====[${word}]====]")
  endforeach()
  set(is_program TRUE)
  foreach(word IN LISTS test_COMMAND)
    if(is_program)
      # As in add_test, the target may be defined later.
      string(APPEND words " --")
      if(word MATCHES "^[A-Za-z0-9_.:+-]+$")
        set(word "$<$<TARGET_EXISTS:${word}>:$<TARGET_FILE:${word}>>$<$<NOT:$<TARGET_EXISTS:${word}>>:${word}>")
      endif()
      set(is_program FALSE)
    endif()
    string(APPEND words " [====[${word}]====]")
  endforeach()
  cmake_language(EVAL CODE "add_test(NAME \"\${test_NAME}\" WORKING_DIRECTORY \"\${test_WORKING_DIRECTORY}\" COMMAND ${words})")
  set_tests_properties("${test_NAME}" PROPERTIES LABELS ferry-check)
endfunction()
