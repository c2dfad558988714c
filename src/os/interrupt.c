#include "os/interrupt.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/units.h"

void fm_interrupts_hold(fm_interrupts *out)
{
    sigemptyset(&out->watched);
    sigaddset(&out->watched, SIGINT);
    sigaddset(&out->watched, SIGTERM);
    struct sigaction on_hangup;
    if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN)
        sigaddset(&out->watched, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &out->watched, &out->mask);
}

bool fm_interrupts_wait(const fm_interrupts *interrupts, int64_t deadline)
{
    int64_t left = deadline - fm_clock_steady();
    struct timespec timeout = fm_clock_timespec(FM_MAX(left, 0));
    return sigtimedwait(&interrupts->watched, NULL, &timeout) > 0;
}

void fm_interrupts_release(const fm_interrupts *interrupts)
{
    while (fm_interrupts_wait(interrupts, 0)) {
    }
    pthread_sigmask(SIG_SETMASK, &interrupts->mask, NULL);
}
