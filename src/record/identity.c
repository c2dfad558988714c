#include "record/identity.h"

#include <limits.h>
#include <string.h>

#include "base/launcher.h"
#include "base/text.h"
#include "os/preload.h"

/* `context` is a process's environment, or NULL for our own. An empty value counts as none. */
static const char *lookup(const char *name, void *context)
{
    const char *value = context ? fm_environment_find(context, name) : getenv(name);
    return value && *value ? value : NULL;
}

static int world_size(fm_buf *environment)
{
    static const char *const names[] = {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                        "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"};
    /* A batch script is one process outside any step: SLURM_NTASKS is what srun would start. */
    size_t count = FM_COUNT(names) - !lookup("SLURM_STEP_ID", environment);
    for (size_t i = 0; i < count; i++) {
        int64_t size = fm_text_number(lookup(names[i], environment));
        if (size > 0 && size < INT_MAX)
            return (int)size;
    }
    return FM_UNKNOWN;
}

/* The innermost launcher wins. An id need not be unique over time: the loader tells runs apart. */
static void name_job(fm_buf *out, fm_buf *environment)
{
#define GET(name) lookup(name, environment)
    const char *value = GET(FM_JOB_VARIABLE), *run = GET("TORCHELASTIC_RUN_ID");
    if (value)
        fm_buf_text(out, value);
    else if (world_size(environment) < 2)
        return;
    else if (run && strcmp(run, "none") != 0)
        fm_buf_printf(out, "torchrun-%s", run);
    else if (GET("RANK") && GET("MASTER_ADDR") && GET("MASTER_PORT"))
        fm_buf_printf(out, "torch-%s:%s", GET("MASTER_ADDR"), GET("MASTER_PORT"));
    else if (GET("OMPI_COMM_WORLD_RANK") &&
             ((value = GET("PMIX_NAMESPACE")) || (value = GET("OMPI_MCA_ess_base_jobid"))))
        fm_buf_printf(out, "mpi-%s", value);
    else if ((value = GET("SLURM_JOB_ID")))
        fm_buf_printf(out, "slurm-%s.%s", value,
                      GET("SLURM_STEP_ID") ? GET("SLURM_STEP_ID") : "batch");
    else if (GET("PMI_RANK") && (value = GET("PMI_KVSNAME")))
        fm_buf_printf(out, "pmi-%s", value);
    else if (fm_known(fm_launcher_rank(lookup, environment)))
        fm_buf_printf(out, "ranks-%d", world_size(environment));
#undef GET
}

int fm_identity_learn(fm_session *session, int pid)
{
    fm_buf theirs = {0}, name = {0}, *environment = pid ? &theirs : NULL;
    int changed = 0;
    if (!pid || fm_process_environment(&theirs, pid) == 0)
        name_job(&name, environment);
    const char *id = NULL;
    int rc = name.size ? fm_pool_keep(&id, &session->pool, name.data) : 0;
    if (id) {
        /* torchrun's workers count from their node's first, whichever of them is seen first. */
        int rank = fm_launcher_rank(lookup, environment), size = world_size(environment);
        int64_t local = pid && lookup("RANK", environment) && !getenv("LOCAL_RANK")
                            ? fm_text_number(lookup("LOCAL_RANK", environment))
                            : 0;
        rank -= local > 0 && local <= rank ? (int)local : 0;
        changed = id != session->job_id || rank != session->first_rank;
        session->job_id = id;
        session->first_rank = rank;
        session->world_size = size;
    }
    fm_buf_free(&theirs);
    fm_buf_free(&name);
    return rc < 0 ? rc : changed;
}
