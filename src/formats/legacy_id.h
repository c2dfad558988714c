/* The id that Stormlog gives to events that name no session. */
#pragma once

#include "os/presence.h"

/* "legacy-" and the version 5 UUID of `name` in the URL namespace. */
fm_name fm_legacy_id(const char *name);
