#pragma once

#include "cli/cli.h"

/* Prints the man page or a shell's completion for a list that ends with NULL. Returns an exit code.
 * A flag's value is completed by its name: FILE, DIR, or FORMAT, whose help lists the choices. */
int cli_generate(const char *kind, const cli_command *const *commands);
