# What records an allocation once told of it. It defines no other library's symbols.
add_library(fm_tracing OBJECT
  access.c backward.c c10.c code.c cpython.c cpython_exit.c device.c library.c peek.c ranges.c stack.c
  tracer.c)

# The preloaded library. It needs only libc and is never sanitised: it runs inside any program.
add_library(fm_probe MODULE
  $<TARGET_OBJECTS:fm_tracing> host.c hook_c10.c hook_malloc.c hook_mmap.c hook_new.c hook_wait.c
  process.c phase.c ../ledger/phases.c
  ../ledger/pages.c ../ledger/send.c ../ledger/table.c ../ledger/writer.c)
set_target_properties(fm_probe PROPERTIES
  OUTPUT_NAME floodmark-probe LIBRARY_OUTPUT_DIRECTORY ${FM_PROBE_DIRECTORY})
target_link_libraries(fm_probe PRIVATE ${CMAKE_DL_LIBS})
target_link_options(fm_probe PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:-z,defs)

foreach(target fm_tracing fm_probe)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  # The fast paths need tail calls in every build type, and std::bad_alloc unwinds through them.
  target_compile_options(${target} PRIVATE -O2 -fno-plt -funwind-tables)
endforeach()

# The same for the Python extension. It hooks no malloc, so it can do without static thread-local
# storage, for lack of which a late dlopen may fail.
get_target_property(tracing_sources fm_tracing SOURCES)
add_library(fm_late_tracing STATIC EXCLUDE_FROM_ALL ${tracing_sources} imports.c)
target_compile_definitions(fm_late_tracing PUBLIC FM_THREAD_LOCAL=_Thread_local)
target_link_libraries(fm_late_tracing PRIVATE fm_core ${CMAKE_DL_LIBS})
