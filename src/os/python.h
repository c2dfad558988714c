/* Handing work to the Python that the command was installed with. */
#pragma once

#include "base/buf.h"

/* Runs `python -c CODE ARGUMENT` with `input` as its stdin, and waits. It takes the Python beside
 * this program, else python3 on the PATH. FM_EABSENT if there is none. `status` is its exit code,
 * or 128 plus a signal's number. */
int fm_python_run(int *status, const char *code, const char *argument, const fm_buf *input);
