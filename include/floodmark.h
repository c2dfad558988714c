/* Floodmark's C API.
 *
 * A function that can fail returns 0 or a negative fm_error, and fm_error_message() then says why.
 * An out-parameter comes first and belongs to the caller. The library never prints or exits.
 */
#ifndef FLOODMARK_H
#define FLOODMARK_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FM_VERSION "0.1.0"
#define FM_API __attribute__((visibility("default")))

typedef enum fm_error {
    FM_ESYSTEM = -1,   /* a system call failed */
    FM_ENOMEM = -2,    /* out of memory */
    FM_EINVALID = -3,  /* a bad argument */
    FM_EINPUT = -4,    /* input that is missing, unreadable or of no known format */
    FM_EABSENT = -5,   /* no such driver, process or source */
    FM_EOUTPUT = -6,   /* output that cannot be written */
    FM_ENOTFOUND = -7, /* no such command */
    FM_ENOEXEC = -8,   /* a command that cannot be run */
} fm_error;

/* Why the calling thread's last call failed: one line, valid until its next failure. */
FM_API const char *fm_error_message(void);

/* Options structs start with their size, so that later versions can add members. Begin with
 * FM_OPTIONS(type): a member that is left zero takes its default. */
#ifdef __cplusplus
#define FM_OPTIONS(type)                                                                           \
    ([] {                                                                                          \
        type options{};                                                                            \
        options.size = sizeof(type);                                                               \
        return options;                                                                            \
    }())
#else
#define FM_OPTIONS(type) ((type){.size = sizeof(type)})
#endif

/* Recording */

enum {
    FM_RECORD_NO_PROBE = 1 << 0, /* levels only: nothing is loaded into the job */
    FM_RECORD_NO_AGENT = 1 << 1, /* no thread is ever started inside the job */
    /* For a caller that exits when the job has. fm_run() closes the caller's descriptors, all but
     * stderr, so that the job's pipes close when the job closes them, and leaves signals blocked.
     */
    FM_RECORD_HAND_OVER = 1 << 2,
};

typedef struct fm_record_options {
    size_t size;
    const char *directory; /* of the capture; "floodmark-runs" */
    double interval;       /* seconds between samples, from 0.001 to 3600; 0.05 */
    double duration;       /* seconds after which fm_attach() stops; never */
    int64_t max_bytes;     /* on disk for this session, at least 1 MiB; 256 MiB */
    unsigned flags;
    const char *prometheus_textfile; /* kept current, for node_exporter; none */
} fm_record_options;

/* How a recording ended. */
typedef struct fm_result fm_result;

/* Runs a command, given as a list that ends with NULL, and records it and all that it starts. It
 * forks, passes on every signal and reaps every child meanwhile, so it is for a program with one
 * thread. It fails only if the job never started. */
FM_API int fm_run(fm_result **out, char *const *argv, const fm_record_options *options);

/* Records a running process and its descendants until it ends, or until SIGINT or SIGTERM. */
FM_API int fm_attach(fm_result **out, int pid, const fm_record_options *options);

/* The job's exit code, or the signal that ended it; -1 for whichever does not apply or is unknown.
 */
FM_API int fm_result_exit_code(const fm_result *result);
FM_API int fm_result_signal(const fm_result *result);
/* The session's directory. */
FM_API const char *fm_result_path(const fm_result *result);
/* Why the recording is cut short or missing, or NULL if it is whole. */
FM_API const char *fm_result_problem(const fm_result *result);
FM_API void fm_result_free(fm_result *result);

/* Reading */

typedef struct fm_read_options {
    size_t size;
    const char *const *paths; /* captures, sessions or their files; "floodmark-runs" */
    size_t path_count;
    const char *session; /* an id, or the start of one; the newest job */
} fm_read_options;

typedef enum fm_format {
    FM_FORMAT_TEXT,
    FM_FORMAT_JSON,
    FM_FORMAT_HTML /* one page that works offline; only for fm_report_write() */
} fm_format;

typedef struct fm_write_options {
    size_t size;
    fm_format format;
    int lines; /* of text for each space; as many as fit one screen */
} fm_write_options;

/* A job and the findings about it. */
typedef struct fm_report fm_report;

FM_API int fm_report_open(fm_report **out, const fm_read_options *options);
FM_API int fm_report_write(FILE *out, const fm_report *report, const fm_write_options *options);
FM_API void fm_report_free(fm_report *report);

/* Lists every session under the paths. */
FM_API int fm_sessions_write(FILE *out, const fm_read_options *from,
                             const fm_write_options *options);

/* Describes this machine's limits and GPUs. */
FM_API int fm_info_write(FILE *out, const fm_write_options *options);

#ifdef __cplusplus
}
#endif

#endif
