/* The terminal of a job that makes a process group of its own, as `timeout` does.
 *
 * Alone, the job would lead the group that the shell put in the foreground, so making one would
 * change nothing. We lead it in its place, and must lend it the terminal. SIGTTOU must be blocked.
 */
#pragma once

#include <stdbool.h>

typedef struct fm_foreground {
    int terminal; /* -1 if there is none, or it is not ours alone to lend */
    int job;
    bool settled; /* it was lent, since we were last brought to the foreground */
} fm_foreground;

fm_foreground fm_foreground_open(int job);

/* Takes the terminal back, if the job has it. */
void fm_foreground_close(fm_foreground *foreground);

/* Lends the terminal if the job has made a group. Nothing announces that, so call it now and then
 * until it returns false. */
bool fm_foreground_follow(fm_foreground *foreground);

/* Call it on SIGCONT, before passing that on: `fg` has given the terminal to us. */
void fm_foreground_resume(fm_foreground *foreground);
