/* The command line: a table of commands, each with a table of flags. */
#pragma once

#include <stdbool.h>

#include "floodmark.h"

enum {
    EXIT_UNEXPECTED = 1,
    EXIT_USAGE = 2,
    EXIT_GATE = 4,
    EXIT_INPUT = 5
};

typedef enum cli_type {
    CLI_SWITCH,  /* bool */
    CLI_TEXT,    /* const char * */
    CLI_SECONDS, /* double, above 0 */
    CLI_COUNT,   /* int, above 0 */
    CLI_SIZE,    /* int64_t: "512", "1.5GiB", "70G" */
    CLI_LIST,    /* cli_list: the flag may be repeated */
} cli_type;

#define CLI_LIST_MAX 64
typedef struct cli_list {
    char *items[CLI_LIST_MAX];
    size_t count;
} cli_list;

/* A list of flags ends with a zeroed one. */
typedef struct cli_flag {
    char letter; /* or 0 */
    const char *name;
    cli_type type;
    void *target;
    const char *value_name;
    const char *help;
} cli_flag;

typedef struct cli_command {
    const char *name;
    const char *arguments; /* for the usage line */
    const char *summary;
    const char *examples;
    const cli_flag *flags;
    bool takes_command; /* flags end at the first argument that is not one */
    int (*run)(int count, char **arguments);
} cli_command;

extern const cli_command cli_run, cli_attach, cli_top, cli_report, cli_sessions, cli_diff,
    cli_check, cli_export, cli_info;

/* Parses the flags into their targets and runs the command. `argv[0]` is its name. */
int cli_dispatch(const cli_command *command, int argc, char **argv);

/* Each prints one line on stderr, and returns the exit code. */
__attribute__((format(printf, 1, 2))) int cli_usage_error(const char *format, ...);
int cli_failure(int rc);

/* Whether `report --plot` can write a file of this name, and that command. */
bool cli_is_picture(const char *path);
int cli_plot(const char *path, const fm_report *report);

bool cli_parse_size(int64_t *out, const char *text);
bool cli_parse_count(int *out, const char *text);
