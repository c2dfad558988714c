# Programs and libraries that the end-to-end tests run.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(dump_ledgers dump_ledgers.c)
target_link_libraries(dump_ledgers PRIVATE fm_core)
add_executable(dump_agent dump_agent.c)
target_link_libraries(dump_agent PRIVATE fm_core)

# For the probe's tests. The compiler must not see through their allocations.
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(Threads REQUIRED)
foreach(name allocations disturbances load_library own_malloc without_vm_readv)
  add_executable(${name} ${name}.c)
  target_compile_options(${name} PRIVATE -fno-builtin)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
set_target_properties(own_malloc PROPERTIES C_VISIBILITY_PRESET default)

add_executable(operators operators.cpp)
add_executable(operators_replaced operators.cpp)
target_compile_definitions(operators_replaced PRIVATE REPLACED)
add_library(operators_local MODULE operators.cpp)
add_library(operators_static_runtime MODULE operators.cpp)
target_link_options(operators_static_runtime PRIVATE -static-libstdc++)

add_library(amdhip64 MODULE fake_hip.c)
add_library(churn MODULE churn.c)
target_compile_options(churn PRIVATE -fno-builtin)
set_target_properties(amdhip64 churn PROPERTIES C_VISIBILITY_PRESET default)
target_link_options(churn PRIVATE LINKER:--hash-style=sysv) # the rarer of the two kinds

add_executable(find_libraries find_libraries.c ../../src/probe/library.c ../../src/probe/peek.c)
target_include_directories(find_libraries PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(find_libraries PRIVATE ${CMAKE_DL_LIBS})

add_executable(many_tensors many_tensors.c)
target_include_directories(many_tensors PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(many_tensors PRIVATE ${CMAKE_DL_LIBS})

# Its test builds it, since not every compiler has ThreadSanitizer.
set(ledger_sources base/error.c base/text.c base/vec.c ledger/pages.c ledger/reader.c ledger/table.c
  ledger/writer.c)
list(TRANSFORM ledger_sources PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_executable(ledger_threads EXCLUDE_FROM_ALL ledger_threads.c ${ledger_sources})
target_include_directories(ledger_threads PRIVATE ${PROJECT_SOURCE_DIR}/src
  ${PROJECT_SOURCE_DIR}/include)
# GCC warns that the sanitiser ignores fences, which only makes it stricter.
target_compile_options(ledger_threads PRIVATE -fsanitize=thread -fno-builtin -Wno-error)
target_link_options(ledger_threads PRIVATE -fsanitize=thread
  LINKER:--wrap=fm_windows_open,--wrap=fm_windows_close)
