# Native jobs for the benchmarks. The compiler must not see through their allocations.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
find_package(Threads REQUIRED)

add_executable(malloc_threads jobs/malloc_threads.c)
target_compile_options(malloc_threads PRIVATE -fno-builtin-malloc -fno-builtin-free)
target_link_libraries(malloc_threads PRIVATE Threads::Threads)

add_executable(generate_capture jobs/generate_capture.c)
target_link_libraries(generate_capture PRIVATE fm_core)

add_executable(analyze_ranks jobs/analyze_ranks.c)
target_link_libraries(analyze_ranks PRIVATE fm_core)
