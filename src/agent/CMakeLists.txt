# The agent is part of the probe, which thus needs no file beside it and no installed package.
file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(fm_probe PRIVATE ${sources} ../base/user_code.c
  ../base/number.c ../base/oom_message.c)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS agent.py)
file(READ agent.py script)
string(REPLACE "from __future__ import annotations" "" script "${script}")
string(HEX "${script}" bytes)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(CONFIGURE OUTPUT agent_source.inc CONTENT "${bytes}\n")
target_include_directories(fm_probe PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
