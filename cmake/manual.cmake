# The command writes its own man page and completion, into the build tree's share/.
set(fm_manuals)
foreach(pair man:man/man1/floodmark.1 bash:bash-completion/completions/floodmark
             zsh:zsh/site-functions/_floodmark fish:fish/vendor_completions.d/floodmark.fish)
  string(REPLACE ":" ";" pair ${pair})
  list(GET pair 0 kind)
  list(GET pair 1 path)
  cmake_path(GET path PARENT_PATH folder)
  set(output ${PROJECT_BINARY_DIR}/share/${path})
  add_custom_command(OUTPUT ${output} DEPENDS floodmark
    COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/share/${folder}
    COMMAND floodmark --generate ${kind} > ${output})
  list(APPEND fm_manuals ${output})
  if(SKBUILD)
    install(FILES ${output} DESTINATION ${SKBUILD_DATA_DIR}/share/${folder})
  else()
    install(FILES ${output} DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/${folder})
  endif()
endforeach()
add_custom_target(fm_manual ALL DEPENDS ${fm_manuals})
