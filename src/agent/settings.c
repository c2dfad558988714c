/* The variables that bear on advice. Jobs often set them in their first lines, after the exec. */
#include <dlfcn.h>
#include <stdlib.h>

#include "agent/agent.h"
#include "base/text.h"
#include "probe/host.h"

static void publish(size_t index)
{
    const char *value = getenv(fm_setting_names[index]);
    fm_visit visit;
    if (!fm_tracer_enter(&visit))
        return;
    fm_shared_desk *desk = &visit.tracer->writer.header->desk;
    char *out = desk->settings[index];
    if (value || out[0]) {
        FM_SHARED_STORE(desk->settings_sequence, desk->settings_sequence + 1);
        __atomic_thread_fence(__ATOMIC_RELEASE);
        out[0] = value ? '=' : '\0';
        if (value) {
            size_t size = fm_text_fit(value, strlen(value), FM_SETTING_MAX - sizeof "=...");
            const char *ending = value[size] ? "..." : "";
            memcpy(mempcpy(out + 1, value, size), ending, strlen(ending) + 1);
        }
        FM_SHARED_STORE(desk->settings_sequence, desk->settings_sequence + 1);
    }
    fm_tracer_leave(&visit);
}

void fm_agent_publish_settings(void)
{
    for (size_t i = 0; i < FM_SETTINGS; i++)
        publish(i);
}

/* Passes on the result of a change to a variable. */
static int noted(const char *name, int result)
{
    for (size_t i = 0; result == 0 && i < FM_SETTINGS; i++)
        if (strcmp(fm_setting_names[i], name) == 0 && fm_tracer_is_ours())
            publish(i);
    return result;
}

/* Another library's constructor may come before ours, so each finds the next on first use. */
FM_EXPORT int setenv(const char *name, const char *value, int replace)
{
    static int (*next)(const char *, const char *, int);
    next = next ? next : dlsym(RTLD_NEXT, "setenv");
    return noted(name, next(name, value, replace));
}

FM_EXPORT int unsetenv(const char *name)
{
    static int (*next)(const char *);
    next = next ? next : dlsym(RTLD_NEXT, "unsetenv");
    return noted(name, next(name));
}
