/* Waiting in a way that Ctrl+C, SIGTERM and a hang-up cut short. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct fm_interrupts {
    sigset_t watched, mask;
} fm_interrupts;

/* Blocks those signals, apart from a hang-up that nohup ignores. */
void fm_interrupts_hold(fm_interrupts *out);

/* Sleeps until `deadline` on the steady clock. True if one of them came first. */
bool fm_interrupts_wait(const fm_interrupts *interrupts, int64_t deadline);
void fm_interrupts_release(const fm_interrupts *interrupts);
