# One libFuzzer program for each fuzz_NAME.c. Other builds only compile them, for the linters.

file(GLOB fm_fuzzers CONFIGURE_DEPENDS fuzz_*.c)
if(NOT FM_FUZZ)
  add_library(fm_fuzzers OBJECT EXCLUDE_FROM_ALL harness.c ${fm_fuzzers})
  target_link_libraries(fm_fuzzers PRIVATE fm_core)
  return()
endif()

add_custom_target(fuzzers)
foreach(source ${fm_fuzzers})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} harness.c)
  target_link_libraries(${name} PRIVATE fm_core)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()
