# tools/gpusim builds this directory alone; the root project adds it so that the linters see it.
# Nothing here is installed.
cmake_minimum_required(VERSION 3.18)
project(gpusim C)

if(NOT GPUSIM_OUTPUT)
  set(GPUSIM_OUTPUT ${CMAKE_CURRENT_BINARY_DIR})
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${GPUSIM_OUTPUT})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${GPUSIM_OUTPUT})
add_compile_definitions(_GNU_SOURCE)
# The exported functions' prototypes are in NVIDIA's headers, which the build does without.
add_compile_options(-Wall -Wextra -Wno-missing-prototypes -Wno-missing-declarations)
find_package(Threads REQUIRED)
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})

add_library(gpusim_cards STATIC config.c cards.c)

add_library(gpusim SHARED
  process.c memory.c runtime_device.c runtime_memory.c runtime_launch.c properties.c
  cublas.c cudnn.c)
target_link_libraries(gpusim PRIVATE gpusim_cards)

add_library(gpusim_cuda SHARED driver.c)
target_link_libraries(gpusim_cuda PRIVATE gpusim)
set_target_properties(gpusim_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)

# Callers tell drivers apart by which symbols exist, so each driver is a library of its own.
add_library(gpusim_nvml OBJECT nvml.c nvml_usage.c)
foreach(driver 418.87 470.82 535.54 535.98 580.65)
  string(REPLACE . "" number ${driver})
  set(target gpusim_nvml_${number})
  add_library(${target} SHARED nvml_versions.c)
  target_compile_definitions(${target} PRIVATE DRIVER=${number})
  target_link_libraries(${target} PRIVATE gpusim_nvml gpusim_cards)
  # Unloading would leak the descriptor that cards.c must never close.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
    LIBRARY_OUTPUT_DIRECTORY ${GPUSIM_OUTPUT}/nvml-${driver})
endforeach()

add_executable(gpusim-launch launch.c)
target_link_libraries(gpusim-launch PRIVATE gpusim_cards)

add_executable(gpusim-hold hold.c)
target_link_libraries(gpusim-hold PRIVATE gpusim gpusim_cards)
set_target_properties(gpusim-hold PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GPUSIM_OUTPUT}/bin)
