#include "cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_FLAGS = 64,
    FIRST_LONG = 256
};

int cli_usage_error(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *c = text; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = '?';
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, text);
    return EXIT_USAGE;
}

int cli_failure(int rc)
{
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, fm_error_message());
    switch (rc) {
    case FM_EINVALID:
        return EXIT_USAGE;
    case FM_EINPUT:
    case FM_EABSENT:
        return EXIT_INPUT;
    case FM_ENOTFOUND: /* as a shell would */
        return 127;
    case FM_ENOEXEC:
        return 126;
    default:
        return EXIT_UNEXPECTED;
    }
}

bool cli_parse_size(int64_t *out, const char *text)
{
    static const char units[] = "KMGT";
    char *rest;
    double value = strtod(text, &rest);
    rest += *rest == ' ';
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        value *= (double)((int64_t)1 << 10 * (unit - units + 1));
        rest += 1 + (tolower((unsigned char)rest[1]) == 'i');
    }
    rest += toupper((unsigned char)*rest) == 'B';
    if (!isdigit((unsigned char)*text) || *rest || !(value >= 1 && value < 1e18))
        return false;
    *out = (int64_t)value;
    return true;
}

bool cli_parse_count(int *out, const char *text)
{
    char *rest;
    long value = strtol(text, &rest, 10);
    *out = (int)value;
    return !*rest && value > 0 && value <= INT_MAX;
}

static int store(const cli_flag *flag, char *text)
{
    const char *wanted = NULL;
    char *rest;
    switch (flag->type) {
    case CLI_SWITCH:
        *(bool *)flag->target = true;
        break;
    case CLI_TEXT:
        *(const char **)flag->target = text;
        break;
    case CLI_SECONDS:
        if (!((*(double *)flag->target = strtod(text, &rest)) > 0) || *rest)
            wanted = "a positive number of seconds";
        break;
    case CLI_COUNT:
        wanted = cli_parse_count(flag->target, text) ? NULL : "a positive whole number";
        break;
    case CLI_LIST: {
        cli_list *list = flag->target;
        if (list->count == CLI_LIST_MAX)
            return cli_usage_error("--%s may be given %d times at most", flag->name, CLI_LIST_MAX);
        list->items[list->count++] = text;
        break;
    }
    case CLI_SIZE:
        wanted = cli_parse_size(flag->target, text) ? NULL : "a size such as 512MiB";
        break;
    }
    return wanted ? cli_usage_error("--%s takes %s, not \"%s\"", flag->name, wanted, text) : 0;
}

static int help(const cli_command *command)
{
    printf("usage: %s %s [OPTIONS] %s\n\n%s\n\n", program_invocation_short_name, command->name,
           command->arguments, command->summary);
    for (const cli_flag *flag = command->flags; flag->name; flag++) {
        int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
        width += printf("--%s %s", flag->name, flag->value_name ? flag->value_name : "");
        printf("%*s%s\n", width < 27 ? 27 - width : 1, "", flag->help);
    }
    printf("\n%s", command->examples);
    return 0;
}

int cli_dispatch(const cli_command *command, int argc, char **argv)
{
    struct option options[MOST_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
    char letters[2 * MOST_FLAGS + 4] = "+:h";
    size_t used = strlen(letters);
    for (int i = 0; i < MOST_FLAGS && command->flags[i].name; i++) {
        const cli_flag *flag = &command->flags[i];
        options[i + 1] =
            (struct option){flag->name, flag->type != CLI_SWITCH, NULL, FIRST_LONG + i};
        if (flag->letter)
            letters[used++] = flag->letter;
        if (flag->letter && flag->type != CLI_SWITCH)
            letters[used++] = ':';
    }

    opterr = 0;
    for (int code; (code = getopt_long(argc, argv, letters + !command->takes_command, options,
                                       NULL)) != -1;) {
        if (code == 'h')
            return help(command);
        if (code == ':')
            return cli_usage_error("%s needs a value", argv[optind - 1]);
        if (code == '?') {
            char letter[] = {'-', (char)optopt, '\0'};
            return cli_usage_error("%s has no option %s; see --help", command->name,
                                   optopt && optopt < FIRST_LONG ? letter : argv[optind - 1]);
        }
        for (const cli_flag *flag = command->flags; flag->name; flag++)
            if ((code == flag->letter || code == FIRST_LONG + (flag - command->flags)) &&
                store(flag, optarg))
                return EXIT_USAGE;
    }
    return command->run(argc - optind, argv + optind);
}
