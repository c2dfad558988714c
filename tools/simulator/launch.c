/* Turns the flags into the environment of a new simulation, then becomes the command. */
#include "cards.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    EXIT_SETUP = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

__attribute__((format(printf, 2, 3))) static _Noreturn void die(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("gpusim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(status);
}

/* The result lives until exec. */
__attribute__((format(printf, 1, 2))) static char *text(const char *format, ...)
{
    va_list arguments;
    char *result;
    va_start(arguments, format);
    int length = vasprintf(&result, format, arguments);
    va_end(arguments);
    if (length < 0)
        die(EXIT_SETUP, "out of memory");
    return result;
}

static void set(const char *variable, const char *value)
{
    if (setenv(variable, value, 1) != 0)
        die(EXIT_SETUP, "cannot set %s: %s", variable, strerror(errno));
}

static void append(const char *variable, char separator, const char *value)
{
    const char *old = getenv(variable);
    set(variable, old && *old ? text("%s%c%s", old, separator, value) : value);
}

static void prepend(const char *variable, const char *directory)
{
    const char *old = getenv(variable);
    set(variable, old && *old ? text("%s:%s", directory, old) : directory);
}

static _Noreturn void help(void)
{
    puts("usage: gpusim [OPTION...] -- COMMAND...\n\n"
         "Runs COMMAND on simulated NVIDIA cards; see docs/simulator.md.\n");
    for (const sim_option *option = sim_options; option->help; option++)
        printf("  %-26s %s\n",
               text("--%s %s", option->flag, option->argument ? option->argument : ""),
               option->help);
    exit(0);
}

static const sim_option *find_option(const char *word)
{
    size_t length = strcspn(word, "=");
    for (const sim_option *option = sim_options; option->flag && option->help; option++)
        if (length == strlen(option->flag) + 2 && strncmp(word, "--", 2) == 0 &&
            strncmp(word + 2, option->flag, length - 2) == 0)
            return option;
    die(EXIT_USAGE, "unknown option %s; --help lists them", word);
}

/* The command may change directory before it looks for a trigger file. */
static const char *absolute(const char *path)
{
    char directory[PATH_MAX];
    return *path && *path != '/' && getcwd(directory, sizeof directory)
               ? text("%s/%s", directory, path)
               : path;
}

/* Returns the command. */
static char **export_flags(char **words)
{
    while (*words && **words == '-') {
        const char *word = *words++;
        if (strcmp(word, "--") == 0)
            break;
        if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            help();
        const sim_option *option = find_option(word);
        const char *equals = strchr(word, '=');
        if (!option->argument) {
            if (equals)
                die(EXIT_USAGE, "--%s takes no value", option->flag);
            set(option->variable, "1");
            continue;
        }
        const char *value = equals ? equals + 1 : *words++;
        if (!value)
            die(EXIT_USAGE, "--%s needs %s", option->flag, option->argument);
        if (option->repeats)
            append(option->variable, ',', value);
        else
            set(option->variable, strcmp(option->argument, "FILE") == 0 ? absolute(value) : value);
    }
    return words;
}

static void export_simulation(const char *driver)
{
    char home[PATH_MAX];
    if (!realpath("/proc/self/exe", home))
        die(EXIT_SETUP, "cannot resolve /proc/self/exe: %s", strerror(errno));
    *strrchr(home, '/') = '\0';
    if (strpbrk(home, " :"))
        die(EXIT_SETUP, "LD_PRELOAD cannot name a path with a space or a colon: %s", home);

    int lock_file = open(text("%s/" SIM_LOCK_FILE, home), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock_file < 0)
        die(EXIT_SETUP, "cannot open %s/" SIM_LOCK_FILE ": %s", home, strerror(errno));
    close(lock_file);

    unsigned id;
    if (getrandom(&id, sizeof id, 0) != sizeof id)
        die(EXIT_SETUP, "getrandom: %s", strerror(errno));
    set("GPUSIM_ID", text("%u", id % SIM_MAX_SIMULATIONS));
    set("GPUSIM_STARTED", text("%.6f", sim_now()));
    set("GPUSIM_HOME", home);

    /* Last, so that a profiler's own preloaded library still comes first. */
    append("LD_PRELOAD", ':', text("%s/libgpusim.so", home));
    prepend("LD_LIBRARY_PATH", text("%s/nvml-%s:%s", home, driver, home));
    prepend("PATH", text("%s/bin", home));

    /* Keeps PyTorch off cuDNN's graph API and off Triton, neither of which is simulated. */
    set("TORCH_CUDNN_V8_API_DISABLED", "1");
    set("TORCH_DISABLE_NATIVE_JIT", "1");
    /* Or kernels compiled for the simulated card would be left in the user's cache. */
    set("USE_PYTORCH_KERNEL_CACHE", "0");
}

int main(int argc, char **argv)
{
    (void)argc;
    /* A simulation started inside another inherits none of its flags. */
    for (const sim_option *option = sim_options; option->flag; option++)
        unsetenv(option->variable);
    char **command = export_flags(argv + 1);

    static sim_config config;
    const sim_option *wrong = sim_config_read(&config);
    if (wrong)
        die(EXIT_USAGE, "bad value '%s' for --%s %s: %s", getenv(wrong->variable), wrong->flag,
            wrong->argument, wrong->help);
    if (!*command)
        die(EXIT_USAGE, "no command; usage: gpusim [OPTION...] -- COMMAND...");

    export_simulation(config.driver);
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): running it is the purpose. */
    execvp(*command, command);
    die(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s", *command,
        strerror(errno));
}
