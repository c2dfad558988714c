# A wheel puts the command and the probe under the environment's prefix, as `cmake --install`
# does, so the command is native and finds the probe the same way.
if(SKBUILD)
  install(TARGETS floodmark DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(TARGETS fm_probe DESTINATION ${SKBUILD_DATA_DIR}/${CMAKE_INSTALL_LIBDIR}/floodmark)
  return()
endif()

add_library(fm_shared SHARED)
target_link_libraries(fm_shared PRIVATE fm_objects)
set_target_properties(fm_shared PROPERTIES OUTPUT_NAME floodmark VERSION ${PROJECT_VERSION} SOVERSION 0)

# Relative to the file itself, so that `cmake --install --prefix` needs no new configuration.
file(RELATIVE_PATH fm_up /prefix/${CMAKE_INSTALL_LIBDIR}/pkgconfig /prefix)
configure_file(cmake/floodmark.pc.in floodmark.pc @ONLY)

install(TARGETS floodmark fm_shared)
install(TARGETS fm_probe DESTINATION ${CMAKE_INSTALL_LIBDIR}/floodmark)
install(FILES include/floodmark.h TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/floodmark.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
