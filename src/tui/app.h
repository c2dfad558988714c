/* What the screens share. Each keeps the rest of its state to itself. */
#pragma once

#include "tui/alerts.h"
#include "tui/child.h"
#include "tui/filter.h"
#include "tui/list.h"
#include "tui/source.h"
#include "tui/terminal.h"
#include "tui/top.h"

typedef struct tui_app tui_app;

typedef struct tui_screen {
    const char *name;
    const char *keys; /* for the footer: "key word|key word" */
    bool needs_job;
    void (*draw)(tui_app *app, tui_box box);
    /* The rest may be NULL. `tick` is called while the screen shows, and says if there is news. */
    bool (*key)(tui_app *app, int key);
    bool (*tick)(tui_app *app, bool thorough);
    void (*free)(void);
} tui_screen;

extern const tui_screen tui_host_screen, tui_live_screen, tui_processes_screen, tui_findings_screen,
    tui_ranks_screen, tui_sessions_screen, tui_output_screen;

/* Asked in the footer, while the screen goes on. One of the two answers is set. */
typedef struct tui_question {
    char label[200];
    char text[PATH_MAX];
    int (*take_text)(tui_app *app, const char *text);
    int (*take_key)(tui_app *app, int key);
} tui_question;

struct tui_app {
    tui_options options;
    const tui_screen *screen;
    bool quit, paused, refresh;
    bool eager; /* something is about to arrive, so the next tick comes early */

    tui_source source;
    unsigned opened;    /* rises whenever another job comes into view */
    fm_names library;   /* the paths that the user named */
    bool library_empty; /* they have nothing to show yet */
    tui_thresholds thresholds;
    tui_alerts alerts;
    tui_filter filter;
    uint64_t picked_space; /* the key of the one to chart, if the user chose it; else 0 */

    tui_child job, watcher; /* our `run` and our `attach` */
    int watched;            /* the process to record again, or 0 */
    int failure;            /* of the recording that the command line asked for */

    unsigned cleans; /* `opened` of the job whose caches are emptied automatically, or 0 */

    tui_question question;
    void (*overlay)(tui_app *app, tui_page *page);
    tui_page overlay_page;
    char message[1024];
    tui_ink message_ink;
    int64_t message_until;
};

/* frame.c */
extern const tui_screen *const tui_screens[];
void tui_draw(tui_app *app);
void tui_show(tui_app *app, const tui_screen *screen);
void tui_show_overlay(tui_app *app, void (*draw)(tui_app *app, tui_page *page));
FM_PRINTF(3, 4) void tui_say(tui_app *app, tui_ink ink, const char *format, ...);
/* Shows the error if `rc` is one, and returns `rc`. */
int tui_report(tui_app *app, int rc);
tui_ink tui_severity_ink(fm_severity severity);

/* keys.c */
void tui_take_key(tui_app *app, int key);
void tui_ask_text(tui_app *app, const char *label, const char *text,
                  int (*take)(tui_app *, const char *));
void tui_ask_key(tui_app *app, const char *label, int (*take)(tui_app *, int));

/* help.c */
void tui_draw_help(tui_app *app, tui_page *page);

/* recording.c */
int tui_open(tui_app *app, const char *const *paths, size_t count, const char *only);
int tui_open_library(tui_app *app, const char *const *paths, size_t count, const char *only);
int tui_watch(tui_app *app, int pid);
int tui_launch(tui_app *app, char *const *command);
int tui_launch_text(tui_app *app, const char *text);
int tui_start_or_stop(tui_app *app);
/* Keeps up with the children and the job in view, and returns whether there is news. */
bool tui_follow(tui_app *app, bool thorough);

/* spaces.c */
typedef struct tui_space {
    const fm_session *session;
    uint32_t index;
} tui_space;
typedef FM_VEC(tui_space) tui_spaces;

/* Lists the spaces that pass the filter, and returns where the one to chart is among them. */
size_t tui_settle_space(tui_spaces *out, tui_app *app);
void tui_pick_space(tui_app *app, tui_space space);
/* "gpu0", with its host or rank where there are several sessions. */
fm_label tui_space_name(const tui_app *app, tui_space space);
/* These two go by `time`, or by the peaks if that is unknown. */
int64_t tui_level_at(const fm_space *space, fm_level level, int64_t time);
void tui_draw_gauges(const tui_app *app, tui_box box, const tui_spaces *spaces, size_t current,
                     int64_t time);

/* screen_findings.c */
void tui_put_alert(tui_pen *pen, const tui_app *app, const tui_alert *alert);
bool tui_shows_alert(const tui_app *app, const tui_alert *alert);

/* screen_host.c: keeps the machine's history while another screen shows. */
void tui_host_keep_up(void);

/* export.c and cleanup.c */
void tui_ask_export(tui_app *app);
void tui_ask_cleanup(tui_app *app);
void tui_clean_up_if_due(tui_app *app);
