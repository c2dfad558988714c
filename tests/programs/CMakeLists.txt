# Programs and libraries that the end-to-end tests run.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(dump_ledgers dump_ledgers.c)
target_link_libraries(dump_ledgers PRIVATE fm_core)
