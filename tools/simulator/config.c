#include "config.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum {
    FIRST_FOREIGN_PID = 4000000,
    MAX_PID = 1 << 22
};

double sim_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

bool sim_parse_int(int *out, const char *text, int low, int high)
{
    if (!text || !isdigit((unsigned char)*text))
        return false;
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < low || value > high)
        return false;
    *out = (int)value;
    return true;
}

bool sim_parse_size(uint64_t *out, const char *text)
{
    if (!text || !isdigit((unsigned char)*text))
        return false;
    static const char units[] = "KMGT";
    char *end;
    double bytes = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        bytes *= (double)(1ULL << (10 * (unit - units + 1)));
        end++;
    }
    if (*end && strcasecmp(end, "B") != 0 && !(unit && strcasecmp(end, "iB") == 0))
        return false;
    if (bytes > (double)(SIM_MAX_MIB * SIM_MIB))
        return false;
    *out = (uint64_t)bytes;
    return true;
}

static bool parse_mib(uint64_t *out, const char *text)
{
    if (!sim_parse_size(out, text))
        return false;
    *out = (*out + SIM_MIB - 1) / SIM_MIB * SIM_MIB;
    return true;
}

static bool parse_seconds(double *out, const char *text)
{
    char *end;
    *out = strtod(text, &end);
    return isdigit((unsigned char)*text) && !*end && *out < 1e9;
}

static bool parse_text(char *out, size_t size, const char *text)
{
    return *text && (size_t)snprintf(out, size, "%s", text) < size;
}

static bool parse_card(int *out, const sim_config *config, const char *text)
{
    return sim_parse_int(out, text, 0, config->gpus - 1);
}

/* The index of `text` among `names`, or -1. */
static int choose(const char *text, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(text, names[i]) == 0)
            return (int)i;
    return -1;
}

static bool set_driver(sim_config *config, const char *text)
{
    static const char *const names[] = {"418.87", "470.82", "535.54", "535.98", "580.65"};
    size_t length = strlen(text);
    for (size_t i = 0; i < SIM_COUNT(names); i++)
        if (strcmp(text, names[i]) == 0 || (length == 3 && strncmp(text, names[i], 3) == 0)) {
            config->driver = names[i];
            return true;
        }
    return false;
}

static bool set_pids(sim_config *config, const char *text)
{
    static const char *const names[] = {"translated", "host", "zero"};
    int choice = choose(text, names, SIM_COUNT(names));
    if (choice >= 0)
        config->pids = (sim_pids)choice;
    return choice >= 0;
}

static bool add_list(sim_config *config, const char *text)
{
    static const char *const names[] = {"compute", "graphics", "mps", "none"};
    int choice = choose(text, names, SIM_COUNT(names));
    if (choice >= 0)
        config->lists |= 1U << choice;
    return choice >= 0;
}

static bool add_cuda_order(sim_config *config, const char *text)
{
    int card;
    if (!parse_card(&card, config, text))
        return false;
    for (int i = 0; i < config->cuda_order_count; i++)
        if (config->cuda_order[i] == card)
            return false;
    config->cuda_order[config->cuda_order_count++] = card;
    return true;
}

static bool add_foreign(sim_config *config, const char *text)
{
    char copy[128], *rest = copy;
    if (config->foreign_count == SIM_MAX_RULES || !parse_text(copy, sizeof copy, text))
        return false;
    sim_foreign *foreign = &config->foreign[config->foreign_count];
    foreign->pid = FIRST_FOREIGN_PID + config->foreign_count++;
    if (!parse_card(&foreign->card, config, strsep(&rest, ":")) ||
        !parse_mib(&foreign->bytes, strsep(&rest, ":")) ||
        (rest && !sim_parse_int(&foreign->pid, rest, 0, MAX_PID)))
        return false;

    uint64_t held = 0;
    for (int i = 0; i < config->foreign_count; i++)
        held += config->foreign[i].card == foreign->card ? config->foreign[i].bytes : 0;
    return held <= (config->memory - config->reserved) / (uint64_t)(config->mig ? config->mig : 1);
}

static bool add_failure(sim_config *config, const char *text)
{
    char copy[128], *rest = copy;
    if (config->failure_count == SIM_MAX_RULES || !parse_text(copy, sizeof copy, text))
        return false;
    sim_failure *failure = &config->failures[config->failure_count++];
    failure->card = SIM_ANY_CARD;
    return parse_text(failure->call, sizeof failure->call, strsep(&rest, ":")) &&
           sim_parse_int(&failure->code, strsep(&rest, ":"), 1, 999) &&
           (!rest || parse_card(&failure->card, config, rest));
}

static bool set_init_error(sim_config *config, const char *text)
{
    char rule[64];
    return !strchr(text, ':') &&
           (size_t)snprintf(rule, sizeof rule, "nvmlInit:%s", text) < sizeof rule &&
           add_failure(config, rule);
}

/* Defines a parser that is one expression over the configuration `c` and the value `text`. */
#define PARSER(name, expression)                                                                   \
    static bool name(sim_config *c, const char *text)                                              \
    {                                                                                              \
        return expression;                                                                         \
    }
#define SWITCH(name, field) PARSER(name, ((void)text, c->field = true))
#define TEXT(name, field) PARSER(name, parse_text(c->field, sizeof c->field, text))

PARSER(set_gpus, sim_parse_int(&c->gpus, text, 0, SIM_MAX_CARDS))
PARSER(set_memory, parse_mib(&c->memory, text) && c->memory > 0)
PARSER(set_reserved, parse_mib(&c->reserved, text) && c->reserved < c->memory)
PARSER(set_context, parse_mib(&c->context, text))
PARSER(set_mig, sim_parse_int(&c->mig, text, 1, SIM_MAX_MIG))
PARSER(set_lose_card, parse_card(&c->lose_card, c, text))
PARSER(set_lose_after, parse_seconds(&c->lose_after, text))
PARSER(set_slow, parse_seconds(&c->slow, text))
PARSER(set_id, sim_parse_int(&c->id, text, 0, SIM_MAX_SIMULATIONS - 1))
PARSER(set_started, parse_seconds(&c->started, text))
SWITCH(set_wide_v2, wide_v2)
SWITCH(set_undercount, undercount)
SWITCH(set_unavailable, unavailable)
SWITCH(set_unified, unified)
SWITCH(set_unified_zero, unified_zero)
TEXT(set_lose_on, lose_on)
TEXT(set_slow_call, slow_call)
TEXT(set_hang_while, hang_while)
TEXT(set_mig_reset_on, mig_reset_on)
TEXT(set_home, home)

/* Read in this order, so an option may be checked against those above it. */
const sim_option sim_options[] = {
    {"gpus", "GPUSIM_GPUS", "N", "cards, 0 to 16 (1)", set_gpus, false},
    {"memory", "GPUSIM_MEMORY", "SIZE", "each card's memory, up to 2TiB (16GiB)", set_memory,
     false},
    {"context", "GPUSIM_CONTEXT", "SIZE", "what a CUDA context costs (64MiB)", set_context, false},
    {"reserved", "GPUSIM_RESERVED", "SIZE", "the part of each card that the driver keeps (0)",
     set_reserved, false},
    {"mig", "GPUSIM_MIG", "N", "split each card into 1 to 7 instances", set_mig, false},
    {"cuda-order", "GPUSIM_CUDA_ORDER", "CARD,...", "the cards that CUDA numbers first",
     add_cuda_order, true},
    {"foreign", "GPUSIM_FOREIGN", "CARD:SIZE[:PID]", "another user's process, which must fit",
     add_foreign, true},
    {"driver", "GPUSIM_DRIVER", "VERSION", "418, 470, 535.54, 535.98 or 580 (580)", set_driver,
     false},
    {"wide-v2", "GPUSIM_WIDE_V2", NULL, "_v2 process lists have 32-byte entries", set_wide_v2,
     false},
    {"pids", "GPUSIM_PIDS", "MODE", "translated, host or zero (translated)", set_pids, false},
    {"lists", "GPUSIM_LISTS", "LIST,...", "compute, graphics, mps or none (compute)", add_list,
     true},
    {"undercount", "GPUSIM_UNDERCOUNT", NULL, "a process list outgrows its announced size",
     set_undercount, false},
    {"unavailable", "GPUSIM_UNAVAILABLE", NULL, "each process's memory is NOT_AVAILABLE",
     set_unavailable, false},
    {"wsl", "GPUSIM_WSL", NULL, "WSL2: the same as --unavailable", set_unavailable, false},
    {"unified", "GPUSIM_UNIFIED", NULL, "GB10: the memory calls are NOT_SUPPORTED", set_unified,
     false},
    {"unified-zero", "GPUSIM_UNIFIED_ZERO", NULL, "GB10: the memory calls give zeros",
     set_unified_zero, false},
    {"init-error", "GPUSIM_INIT_ERROR", "CODE", "nvmlInit fails with a code from 1 to 999",
     set_init_error, false},
    {"fail", "GPUSIM_FAIL", "CALL:CODE[:CARD]", "NVML calls with CALL in their name fail",
     add_failure, true},
    {"lose-after", "GPUSIM_LOSE_AFTER", "SECONDS", "lose a card after this time", set_lose_after,
     false},
    {"lose-on", "GPUSIM_LOSE_ON", "FILE", "lose a card while FILE exists", set_lose_on, false},
    {"lose-card", "GPUSIM_LOSE_CARD", "CARD", "the card to lose (0)", set_lose_card, false},
    {"slow", "GPUSIM_SLOW", "SECONDS", "NVML calls take this long", set_slow, false},
    {"hang-while", "GPUSIM_HANG_WHILE", "FILE", "NVML calls block while FILE exists",
     set_hang_while, false},
    {"slow-call", "GPUSIM_SLOW_CALL", "CALL", "the calls that are slow or hang (all)",
     set_slow_call, false},
    {"mig-reset-on", "GPUSIM_MIG_RESET_ON", "FILE", "MIG handles go stale when FILE appears",
     set_mig_reset_on, false},
    {"id", "GPUSIM_ID", "N", NULL, set_id, false},
    {"started", "GPUSIM_STARTED", "SECONDS", NULL, set_started, false},
    {"home", "GPUSIM_HOME", "DIR", NULL, set_home, false},
    {0},
};

static bool parse_option(sim_config *config, const sim_option *option, const char *text)
{
    if (!option->repeats)
        return option->parse(config, text);
    char copy[4096];
    if (!parse_text(copy, sizeof copy, text))
        return false;
    for (char *rest = copy; rest;)
        if (!option->parse(config, strsep(&rest, ",")))
            return false;
    return true;
}

const sim_option *sim_config_read(sim_config *out)
{
    *out = (sim_config){
        .gpus = 1,
        .memory = 16384 * SIM_MIB,
        .context = 64 * SIM_MIB,
        .driver = "580.65",
        .lose_after = -1,
    };
    for (const sim_option *option = sim_options; option->flag; option++) {
        const char *text = getenv(option->variable);
        if (text && !parse_option(out, option, text))
            return option;
    }
    if (!out->lists)
        out->lists = 1U << SIM_COMPUTE;
    /* Cards that --cuda-order left out follow in NVML's order. */
    for (int card = 0; card < out->gpus; card++) {
        int at = 0;
        while (at < out->cuda_order_count && out->cuda_order[at] != card)
            at++;
        if (at == out->cuda_order_count)
            out->cuda_order[out->cuda_order_count++] = card;
    }
    return NULL;
}

static sim_config current;
static bool current_valid;

static void read_current(void)
{
    current_valid = !sim_config_read(&current) && *current.home;
}

const sim_config *sim_config_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_current);
    return current_valid ? &current : NULL;
}
