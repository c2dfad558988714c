#include "formats/log_events.h"

#include <signal.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "formats/format.h"

enum {
    SPACE_LIMIT = 1024
};

static int find_space(uint32_t *out, fm_session *session, const fm_oom_message *message)
{
    if (message->on_host)
        return fm_session_space(out, session, FM_SPACE_HOST, "host");
    /* A Mac has one GPU. */
    int device = message->backend == FM_OOM_MPS ? 0 : message->device;
    device = session->spaces.count < SPACE_LIMIT ? device : FM_UNKNOWN;
    fm_label name = fm_format_gpu_name(device);
    name.text[0] = (char)(message->on_tpu ? 't' : message->backend == FM_OOM_NPU ? 'n' : 'g');
    return fm_session_space(out, session, FM_SPACE_GPU, name.text);
}

/* In a container PyTorch cannot find its own pid among those listed. It can only be one that holds
 * at least its pool, and the smallest such is the likeliest. Returns its place, or the count. */
static size_t likely_self(const fm_oom_message *message)
{
    size_t best = message->process_count;
    for (size_t i = 0; i < message->process_count && fm_known(message->reserved); i++)
        if (message->processes[i].bytes >= message->reserved &&
            (best == message->process_count ||
             message->processes[i].bytes < message->processes[best].bytes))
            best = i;
    return best;
}

static const char *remark_on(const fm_oom_message *message)
{
    if (message->enormous)
        return "The request was over 1 EiB, which no real tensor needs: look for a size that "
               "overflowed or was never set.";
    if (message->on_host)
        return "This is the host's RAM, not the GPU's memory.";
    if (message->on_tpu)
        return fm_known(message->capacity)
                   ? "The size is all that the compiled program needs at once, not one array."
                   : NULL;
    switch (message->backend) {
    case FM_OOM_MPS:
        return "On a Mac the limit is a share of the RAM, set by PYTORCH_MPS_HIGH_WATERMARK_RATIO.";
    case FM_OOM_XLA:
        return "JAX takes 75% of a GPU at its start, and by default no more. "
               "XLA_PYTHON_CLIENT_MEM_FRACTION changes that share.";
    case FM_OOM_TENSORFLOW:
        return message->shaped
                   ? "The size is worked out from the tensor's shape and type. Its first "
                     "dimension is usually the batch."
                   : NULL;
    case FM_OOM_NPU:
        return "On an NPU the allocator's settings are in PYTORCH_NPU_ALLOC_CONF.";
    case FM_OOM_VLLM:
        return "vLLM claims a share of the card, gpu_memory_utilization. That much must be free, "
               "and "
               "must hold the weights, a step's activations and the cache for max_model_len.";
    case FM_OOM_CUPY:
        return fm_known(message->limit)
                   ? "CuPy's limit comes from CUPY_GPU_MEMORY_LIMIT or its pool's set_limit()."
                   : NULL;
    default:
        if (fm_known(message->capacity) && message->allocated > message->capacity)
            return "More was allocated than the card has: the driver had already spilled into the "
                   "host's RAM, as it does on Windows and WSL.";
        if (fm_known(message->tried))
            return NULL;
        return "The driver refused, not a framework's allocator, so there are no figures. At a "
               "job's start that usually means that other processes fill the card.";
    }
}

static int sample(fm_session *session, const fm_event *event)
{
    uint32_t share = FM_NONE;
    if (event->process != FM_NONE)
        FM_TRY(fm_session_share(&share, session, event->process, event->space));
    for (fm_level level = 0; level < FM_LEVELS; level++) {
        FM_TRY(fm_space_sample(session, event->space, level, 0, event->levels[level], FM_UNKNOWN));
        if (share != FM_NONE && level != FM_EVERYONE)
            FM_TRY(fm_share_sample(session, share, level, 0, event->levels[level], FM_UNKNOWN));
    }
    return 0;
}

static int describe(fm_event *event, fm_session *session, const fm_oom_message *message)
{
    fm_space *space = &session->spaces.items[event->space];
    int64_t *levels = event->levels;
    space->limit = message->capacity;
    event->bytes = message->tried;
    event->free = message->free;
    event->cap = message->limit;
    levels[FM_ALLOCATED] = message->allocated;
    levels[FM_RESERVED] = message->reserved;
    levels[FM_USED] = message->this_process;
    if (fm_known(message->free) && message->free <= message->capacity)
        levels[FM_EVERYONE] = message->capacity - message->free;
    if (message->backend == FM_OOM_MPS && fm_known(message->other)) {
        space->flags |= FM_SPACE_UNIFIED;
        space->limit = message->limit;
        event->cap = FM_UNKNOWN;
        levels[FM_RESERVED] = message->allocated;
        levels[FM_USED] = levels[FM_EVERYONE] = fm_add_known(message->allocated, message->other);
    }
    size_t self = likely_self(message);
    if (!fm_known(levels[FM_USED]) && self < message->process_count) {
        space->flags |= FM_SPACE_USED_INFERRED;
        levels[FM_USED] = message->processes[self].bytes;
    }
    FM_TRY(sample(session, event));

    if ((space->flags & FM_SPACE_USED_INFERRED) && message->process_count > 1 &&
        self < message->process_count)
        FM_TRY(fm_session_note(session, false,
                               "Of the processes on %s, %d is taken for this one, by its size.",
                               space->name, message->processes[self].pid));
    if (message->private_pools > 0)
        FM_TRY(fm_session_note(session, false,
                               "%s of what %s has allocated is in private pools, such as those of "
                               "CUDA graphs.",
                               fm_bytes_label(message->private_pools).text, space->name));
    const char *remark = remark_on(message);
    return remark ? fm_session_note(session, false, "%s", remark) : 0;
}

static int add_process(uint32_t *out, fm_session *session, int rank)
{
    fm_process process = fm_process_blank();
    process.rank = rank;
    *out = fm_known(rank) ? (uint32_t)session->processes.count : FM_NONE;
    return fm_known(rank) ? FM_PUSH(&session->processes, process) : 0;
}

/* Some of TensorFlow's errors have no size, which its allocator has just given in a warning. */
static fm_oom_message completed(fm_oom_message error, const fm_oom_message *warning)
{
    if (error.backend == FM_OOM_TENSORFLOW && !fm_known(error.tried) && warning->gave_up &&
        !error.on_host && (!fm_known(error.device) || error.device == warning->device)) {
        error.tried = warning->tried;
        error.device = warning->device;
    }
    return error;
}

/* Of a device's messages the first with a size is kept: the later ones are usually the same error
 * raised again, or what followed from it. */
int fm_log_refusal(fm_log *log, const fm_oom_message *message, int rank, uint32_t stack)
{
    fm_session *session = log->session;
    if (!message->fatal) {
        if (!log->warnings++ || fm_known(message->tried))
            log->warning = *message;
        return 0;
    }
    fm_oom_message whole = completed(*message, &log->warning);
    message = &whole;
    /* One with neither a size nor a device, after another, is an echo of that. */
    if (log->messages++ && !fm_known(message->tried) && !fm_known(message->device))
        return 0;
    fm_event event = fm_event_blank(FM_EVENT_REFUSAL), *kept = NULL;
    FM_TRY(find_space(&event.space, session, message));
    FM_EACH (each, &session->events)
        kept = each->kind == FM_EVENT_REFUSAL && each->space == event.space ? each : kept;
    if (kept && kept->bytes == message->tried && kept->levels[FM_ALLOCATED] == message->allocated) {
        kept->stack = kept->stack == FM_NONE ? stack : kept->stack;
        return 0;
    }
    if (kept && (fm_known(kept->bytes) || !fm_known(message->tried)))
        return fm_session_note(session, false,
                               "The log has more such errors for %s; this is the "
                               "first.",
                               session->spaces.items[event.space].name);
    event.time = 0;
    event.stack = stack;
    FM_TRY(add_process(&event.process, session, rank));
    FM_TRY(describe(&event, session, message));
    if (kept)
        *kept = event;
    return kept ? 0 : FM_PUSH(&session->events, event);
}

/* A report of a kill for memory, and the killer, unless that is the kernel. */
static const struct kill_report {
    const char *text, *killer;
} kill_reports[] = {
    {"oom-kill event", NULL},
    {"oom_kill event", NULL},
    {"of memory: Killed process", NULL},
    {"\"OOMKilled\": true", NULL},
    {"\"OOMKilled\":true", NULL},
    {": Out Of Memory", NULL},
    {"OUT_OF_MEMORY (exit code", NULL},
    {"Exceeded job memory limit", "Slurm's memory limit"},
    {"TERM_MEMLIMIT", "LSF's memory limit"},
    {"job killed: mem ", "PBS's memory limit"},
    {"killed due to the node running low on memory", "Ray's memory monitor"},
    {"killed due to memory pressure (OOM)", "Ray's memory monitor"},
};

static const struct kill_report *find_kill(const char *line)
{
    if (strstr(line, "OOMKilled") && (strcasestr(line, "reason:") || strstr(line, "\"reason\"")))
        return kill_reports;
    for (size_t i = 0; i < FM_COUNT(kill_reports); i++) {
        const char *at = strstr(line, kill_reports[i].text);
        /* Other programs than srun put those three words after a colon. */
        if (at && (*at != ':' || strstr(line, "srun: ")))
            return &kill_reports[i];
    }
    return NULL;
}

/* As a shell, a launcher, a container, multiprocessing or a DataLoader tells of it. */
static bool tells_of_sigkill(const char *line)
{
    static const char *const phrases[] = {
        "killed by signal: Killed", "Signal 9 (SIGKILL)",   "terminated with signal SIGKILL",
        "<Signals.SIGKILL: 9>",     "zsh: killed  ",        "(exitcode: -9)",
        "return code = -9",         "exited with code 137", "exit code 137",
    };
    const char *word = strstr(line, "Killed");
    bool of_shell = word == line || *line == '[' || strstr(line, ": line ");
    if (word && of_shell && ((word == line && !word[6]) || fm_text_starts(word + 6, "  ")))
        return true;
    for (size_t i = 0; i < FM_COUNT(phrases); i++)
        if (strstr(line, phrases[i]))
            return true;
    return strstr(line, "srun: ") && fm_text_ends(line, ": Killed");
}

static int add_kill(fm_session *session, const char *line, const char *killer)
{
    fm_event event = fm_event_blank(FM_EVENT_OOM_KILL);
    fm_number number;
    const char *resident = strstr(line, "anon-rss:");
    if (resident && fm_number_read(&number, resident + strlen("anon-rss:")))
        event.bytes = fm_number_bytes(number.value, FM_KIB);
    event.time = 0;
    event.text = killer;
    session->signal = SIGKILL;
    FM_TRY(fm_session_space(&event.space, session, FM_SPACE_HOST, "host"));
    FM_TRY(fm_space_sample(session, event.space, FM_USED, 0, event.bytes, FM_UNKNOWN));
    return FM_PUSH(&session->events, event);
}

int fm_log_ending(fm_log *log, const char *line)
{
    /* Every report has one of these, and most lines have none. */
    if (!strstr(line, "ill") && !strstr(line, "emory") && !strstr(line, "LL") &&
        !strstr(line, "MEM") && !strstr(line, "</torch_") && !strstr(line, "code"))
        return 0;
    log->cancelled |= strstr(line, " CANCELLED AT ") != NULL;
    log->sigkilled |= tells_of_sigkill(line);
    log->shm_full |= strstr(line, "insufficient shared memory (shm)") ||
                     strstr(line, "workers are out of shared memory") ||
                     (strstr(line, "</torch_") && strstr(line, "No space left"));
    const struct kill_report *kill = fm_known(log->session->signal) ? NULL : find_kill(line);
    return kill ? add_kill(log->session, line, kill->killer) : 0;
}

int fm_log_finish(fm_log *log, const char *name)
{
    fm_session *session = log->session;
    uint32_t space;
    session->timeline = FM_TIMELINE_NONE;
    session->duration = 0;
    if (log->shm_full)
        FM_TRY(fm_session_space(&space, session, FM_SPACE_SHM, "shm"));
    /* After another error, or on cancelling, a launcher kills what is left. */
    if (log->sigkilled && !log->cancelled && !session->spaces.count) {
        session->signal = SIGKILL;
        FM_TRY(fm_session_space(&space, session, FM_SPACE_HOST, "host"));
    }
    if (session->spaces.count)
        return fm_session_note(session, false,
                               "A log cannot show which lines held the memory. To see them: "
                               "floodmark run -- COMMAND");
    if (!log->warnings)
        return fm_fail(FM_EABSENT,
                       "%s has no out-of-memory message, and is in no other format that Floodmark "
                       "reads%s",
                       name, log->hint ? log->hint : "");
    fm_buf size = {0};
    if (fm_known(log->warning.tried))
        fm_buf_printf(&size, " %s", fm_bytes_label(log->warning.tried).text);
    int rc = fm_session_note(
        session, false,
        "The log has no out-of-memory error. The allocator warned that it could not "
        "get%s on %s; it usually goes on without, perhaps more slowly.",
        size.size ? size.data : " a block", fm_format_gpu_name(log->warning.device).text);
    fm_buf_free(&size);
    return rc;
}
