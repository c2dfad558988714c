find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS *.c)
Python_add_library(fm_python MODULE ${sources})
target_compile_definitions(fm_python PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_link_libraries(fm_python PRIVATE fm_late_tracing fm_core)
# The libraries linked in must not meet other copies in the job, and our threads outlive unloading.
target_link_options(fm_python PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(fm_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so)

if(SKBUILD)
  install(TARGETS fm_python DESTINATION floodmark)
else()
  # Beside the Python source, so that PYTHONPATH=python imports the package.
  set_target_properties(fm_python PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/floodmark)
  add_custom_command(TARGET fm_python POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
    ${FM_PROBE_DIRECTORY}/libfloodmark-probe.so $<TARGET_FILE_DIR:fm_python>/libfloodmark-probe.so)
endif()
