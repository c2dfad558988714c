# Defines fm_dependencies. A wheel links the libraries in, so that it needs only libc, and
# carries their notices.

find_package(Threads REQUIRED)
add_library(fm_dependencies INTERFACE)
target_link_libraries(fm_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)

# Not in the wheel's metadata, which pip asks for before CMake runs and which must not change after.
function(fm_carry_notice package)
  set(notice /usr/share/doc/${package}/copyright)
  if(EXISTS ${notice})
    file(REAL_PATH ${notice} notice)
    install(FILES ${notice} DESTINATION floodmark/licenses RENAME ${package}.txt)
  else()
    message(WARNING "There is no ${notice}: add that library's licence before you distribute this wheel.")
  endif()
endfunction()

function(fm_depend package header shared static)
  set(target fm_dependencies)
  if(ARGC GREATER 4)
    set(target ${ARGV4})
  endif()
  if(SKBUILD)
    set(name lib${static}.a)
    fm_carry_notice(${package})
  else()
    set(name ${shared})
  endif()
  find_path(FM_${shared}_INCLUDE ${header})
  find_library(FM_${shared}_LIBRARY ${name})
  if(NOT FM_${shared}_INCLUDE OR NOT FM_${shared}_LIBRARY)
    message(FATAL_ERROR "Floodmark needs ${header} and its library. On Debian: apt-get install ${package}")
  endif()
  target_include_directories(${target} SYSTEM INTERFACE ${FM_${shared}_INCLUDE})
  target_link_libraries(${target} INTERFACE ${FM_${shared}_LIBRARY})
endfunction()

fm_depend(libzstd-dev zstd.h zstd zstd)
fm_depend(zlib1g-dev zlib.h z z)
fm_depend(libxxhash-dev xxhash.h xxhash xxhash)
fm_depend(libyajl-dev yajl/yajl_gen.h yajl yajl_s)
fm_depend(libprotobuf-c-dev protobuf-c/protobuf-c.h protobuf-c protobuf-c)

# Only the command has a screen.
add_library(fm_terminal INTERFACE)
fm_depend(libncurses-dev curses.h ncursesw ncursesw fm_terminal)
fm_depend(libncurses-dev term.h tinfo tinfo fm_terminal)

find_program(FM_PROTOC_C protoc-c)
if(NOT FM_PROTOC_C)
  message(FATAL_ERROR "Floodmark needs protoc-c. On Debian: apt-get install protobuf-c-compiler")
endif()
set(fm_generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${fm_generated})
set(fm_generated_sources ${fm_generated}/pprof.pb-c.c ${fm_generated}/pprof.pb-c.h)
add_custom_command(OUTPUT ${fm_generated_sources}
  COMMAND ${FM_PROTOC_C} --c_out=${fm_generated} pprof.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/src/formats/pprof.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/src/formats)
target_include_directories(fm_dependencies SYSTEM INTERFACE ${fm_generated})
