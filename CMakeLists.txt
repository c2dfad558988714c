cmake_minimum_required(VERSION 3.25)

file(STRINGS include/floodmark.h fm_version REGEX "^#define FM_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" fm_version "${fm_version}")
project(floodmark VERSION ${fm_version} LANGUAGES C)

option(FM_DEVELOP "Build the tests and tools, and treat warnings as errors" OFF)
option(FM_SANITIZE "Build the library and its tests with ASan and UBSan" OFF)
option(FM_FUZZ "Build the libFuzzer programs; needs Clang, FM_DEVELOP and FM_SANITIZE" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 $<$<BOOL:${FM_DEVELOP}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)

# The build tree has the installed layout, so the command finds the probe the same way in both.
if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR libexec) # `pip install --target` discards a wheel's lib
endif()
include(GNUInstallDirs)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
set(FM_PROBE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/floodmark)

include(cmake/dependencies.cmake)
include(cmake/page.cmake)

file(GLOB fm_sources CONFIGURE_DEPENDS
  src/base/*.c src/os/*.c src/ledger/*.c src/model/*.c src/formats/*.c src/collect/*.c
  src/record/*.c src/track/*.c src/analyze/*.c src/analyzer/*.c src/render/*.c src/render/export/*.c
  src/api/*.c)
add_library(fm_objects OBJECT ${fm_sources} ${fm_generated_sources} ${fm_page_source})
target_include_directories(fm_objects PUBLIC include src)
target_compile_definitions(fm_objects PRIVATE FM_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
target_link_libraries(fm_objects PUBLIC fm_dependencies)
if(FM_SANITIZE)
  set(fm_sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_options(fm_objects PUBLIC ${fm_sanitizers})
  target_link_options(fm_objects PUBLIC ${fm_sanitizers})
endif()
if(FM_FUZZ)
  target_compile_options(fm_objects PUBLIC -O1 -fsanitize=fuzzer-no-link)
endif()

# The command, the tests and the Python extension link this; other programs link the shared one.
add_library(fm_core STATIC)
target_link_libraries(fm_core PUBLIC fm_objects)

file(GLOB fm_cli_sources CONFIGURE_DEPENDS src/cli/*.c src/tui/*.c)
add_executable(floodmark ${fm_cli_sources})
target_link_libraries(floodmark PRIVATE fm_core fm_terminal)

add_subdirectory(src/probe)
add_subdirectory(src/agent)
if(SKBUILD OR (FM_DEVELOP AND NOT FM_SANITIZE))
  add_subdirectory(python/native)
  include(cmake/alias_stubs.cmake)
endif()
include(cmake/manual.cmake)
include(cmake/install.cmake)

if(FM_DEVELOP)
  enable_testing()
  add_subdirectory(tests/c)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tools/simulator)
  foreach(part tests/programs bench)
    if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
      add_subdirectory(${part})
    endif()
  endforeach()
endif()
