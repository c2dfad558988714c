/* What the probe's test programs share. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);              \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

typedef struct scenario {
    const char *name;
    void (*run)(void);
} scenario;

/* Runs the scenario that the first argument names. The list ends with a NULL name. */
static inline int run_scenario(const scenario *list, char **arguments)
{
    while (list->name && (!arguments[1] || strcmp(list->name, arguments[1]) != 0))
        list++;
    CHECK(list->name);
    list->run();
    return 0;
}
