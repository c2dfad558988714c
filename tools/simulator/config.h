/* The simulated machine. The launcher passes each flag on as an environment variable, and every
 * process reads them back through the same table. */
#ifndef GPUSIM_CONFIG_H
#define GPUSIM_CONFIG_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIM_EXPORT __attribute__((visibility("default")))
#define SIM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SIM_MIB ((uint64_t)1 << 20)

enum {
    SIM_MAX_CARDS = 16,
    SIM_MAX_MIG = 7,
    SIM_MAX_RULES = 64,
    SIM_MAX_SIMULATIONS = 1 << 26,
    SIM_MAX_MIB = 1 << 21,
    SIM_ANY_CARD = -1,
};

typedef enum {
    SIM_PIDS_TRANSLATED,
    SIM_PIDS_HOST,
    SIM_PIDS_ZERO
} sim_pids;

typedef enum {
    SIM_COMPUTE,
    SIM_GRAPHICS,
    SIM_MPS
} sim_list;

typedef struct {
    int card;
    int pid;
    uint64_t bytes;
} sim_foreign;

typedef struct {
    char call[64]; /* part of an NVML function's name */
    int code;
    int card;
} sim_failure;

typedef struct {
    int gpus;
    int mig;                            /* instances on each card; 0 when MIG is off */
    uint64_t memory, reserved, context; /* bytes, in whole MiB */
    int cuda_order[SIM_MAX_CARDS];      /* NVML indices */
    int cuda_order_count;
    sim_foreign foreign[SIM_MAX_RULES];
    int foreign_count;

    const char *driver;
    sim_pids pids;
    unsigned lists; /* a bit for each sim_list */
    bool wide_v2, undercount, unavailable, unified, unified_zero;

    sim_failure failures[SIM_MAX_RULES];
    int failure_count;
    int lose_card;
    double lose_after; /* seconds since the launch; negative for never */
    double slow;       /* seconds */
    char slow_call[64];
    char lose_on[PATH_MAX], hang_while[PATH_MAX], mig_reset_on[PATH_MAX];

    int id;         /* keeps simulations that run at the same time apart */
    double started; /* sim_now() at the launch */
    char home[PATH_MAX];
} sim_config;

typedef struct {
    const char *flag;
    const char *variable;
    const char *argument; /* NULL for a switch */
    const char *help;     /* NULL for what only the launcher sets */
    bool (*parse)(sim_config *config, const char *text);
    bool repeats; /* its values are joined with commas */
} sim_option;

/* Ends with an entry whose flag is NULL. */
extern const sim_option sim_options[];

/* Reads the environment. Returns NULL, or the option whose value is wrong. */
const sim_option *sim_config_read(sim_config *out);

/* This process's configuration, read once. NULL outside a simulation. */
const sim_config *sim_config_get(void);

bool sim_parse_int(int *out, const char *text, int low, int high);
bool sim_parse_size(uint64_t *out, const char *text);
double sim_now(void);

#endif
