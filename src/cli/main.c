#include <string.h>
#include <unistd.h>

#include "api/report.h"
#include "cli/cli.h"
#include "cli/manual.h"

static const cli_command *const commands[] = {
    &cli_run,  &cli_attach, &cli_top,    &cli_report, &cli_sessions,
    &cli_diff, &cli_check,  &cli_export, &cli_info,   NULL,
};

static void overview(FILE *out)
{
    fputs("usage: floodmark COMMAND [OPTIONS]\n\n"
          "Floodmark names the lines that hold a job's GPU and host memory.\n\n",
          out);
    for (const cli_command *const *command = commands; *command; command++)
        fprintf(out, "  %-10s%s\n", (*command)->name, (*command)->summary);
    fputs("\nStart with:  floodmark run -- python train.py\n"
          "`floodmark COMMAND --help` lists a command's options.\n",
          out);
}

/* Keeps one line of the terminal up to date while a large file is read, and then wipes it. */
static void show_progress(const char *name, int64_t done, int64_t total)
{
    fputs("\r\033[K", stderr);
    if (name)
        fprintf(stderr, "reading: %s", fm_bytes_label(done).text);
    if (name && fm_known(total))
        fprintf(stderr, " of %s", fm_bytes_label(total).text);
}

int main(int argc, char **argv)
{
    if (isatty(STDERR_FILENO))
        fm_input_set_progress(show_progress);
    if (argc < 2) {
        overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        overview(stdout);
        return 0;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("floodmark " FM_VERSION);
        return 0;
    }
    if (strcmp(argv[1], "--generate") == 0)
        return cli_generate(argc == 3 ? argv[2] : NULL, commands);
    for (const cli_command *const *command = commands; *command; command++)
        if (strcmp(argv[1], (*command)->name) == 0)
            return cli_dispatch(*command, argc - 1, argv + 1);
    return cli_usage_error("there is no command \"%s\"; see --help", argv[1]);
}
