/* The one-screen report. */
#include <limits.h>
#include <string.h>

#include "analyze/context.h"
#include "base/text.h"
#include "formats/load.h"
#include "model/readings.h"
#include "os/file.h"
#include "render/names.h"
#include "render/phases.h"
#include "render/ranks.h"
#include "render/remarks.h"
#include "render/render.h"
#include "render/text_space.h"

enum {
    SCREEN_ROWS = 23, /* of 24: the prompt takes one */
    MOST_LINES = 6,
    MOST_SPACES = 10,
    MOST_FINDINGS = 4,
    MOST_REMARKS = 4,
    MOST_PHASE_ROWS = 7,
    ROWS_PER_SPACE = 5, /* that phases leave for it */
    TITLE_WIDTH = 15,
};

typedef struct entry {
    const fm_session *session;
    uint32_t space;
    double urgency;
    int rows; /* for its lines */
    char name[96];
} entry;

typedef FM_VEC(entry) entries;

fm_label fm_outcome_label(const fm_session *session)
{
    fm_label label;
    if (fm_known(session->signal))
        return fm_signal_label(session->signal);
    if (fm_known(session->exit_code))
        snprintf(label.text, sizeof label.text, "exit %d", session->exit_code);
    else
        snprintf(label.text, sizeof label.text, "%s", fm_status_name(session->status));
    return label;
}

const char *fm_session_title(const fm_session *session)
{
    if (session->command)
        return session->command;
    return session->origin && session->path ? fm_text_basename(session->path) : "the job";
}

/* Another tool's file seldom says how the job ended. */
static void describe_file(fm_buf *out, const fm_session *session, const fm_finding *worst)
{
    fm_buf_printf(out, " (%s)", session->origin);
    bool ran_out = worst && worst->space != FM_NONE &&
                   (strcmp(worst->kind, "oom") == 0 || strcmp(worst->title, "OOM-killed") == 0);
    if (ran_out) {
        fm_buf_printf(out, ": the job ran out of memory on %s",
                      fm_space_title(&session->spaces.items[worst->space]));
    } else if (fm_known(session->signal)) {
        fm_buf_text(out, ": the job was killed");
    } else if (session->timeline == FM_TIMELINE_CLOCK && fm_known(session->duration)) {
        fm_buf_printf(out, " covers %s", fm_duration_label(session->duration).text);
    } else if (session->timeline == FM_TIMELINE_ORDER) {
        fm_buf_text(out, " has readings in order, with no times");
    } else if (session->spaces.count) {
        fm_buf_text(out, " shows one moment");
    }
    if (session->status == FM_RUNNING && !ran_out)
        fm_buf_text(out, "; still running, or killed");
    else if (session->status == FM_INTERRUPTED)
        fm_buf_text(out, "; interrupted");
}

static void describe_outcome(fm_buf *out, const fm_session *session, const fm_finding *worst)
{
    fm_label time = fm_duration_label(session->duration), outcome = fm_outcome_label(session);
    const char *text = time.text;
    bool ended = fm_session_failed(session) || fm_session_succeeded(session);
    if (worst && ended && strcmp(worst->kind, "oom") == 0) {
        const fm_space *space = &session->spaces.items[worst->space];
        const char *where = space->kind == FM_SPACE_HOST ? "the host" : space->name;
        if (worst->maybe_caught)
            fm_buf_printf(out, " failed after %s (%s), perhaps for want of memory on %s", text,
                          outcome.text, where);
        else
            fm_buf_printf(out, " ran out of memory on %s after %s (%s)", where, text, outcome.text);
    } else if (fm_known(session->signal)) {
        fm_buf_printf(out, " was killed after %s (%s)", text, outcome.text);
    } else if (fm_known(session->exit_code)) {
        fm_buf_printf(out, " %s after %s (%s)", session->exit_code ? "failed" : "finished", text,
                      outcome.text);
    } else if (session->status == FM_RUNNING) {
        fm_buf_printf(out, " is running, %s so far", text);
    } else {
        fm_buf_printf(out, " was recorded for %s", text);
    }
}

const fm_session *fm_job_outcome(fm_buf *out, const fm_job *job, const fm_findings *findings)
{
    const fm_finding *worst = findings->list.count ? findings->list.items : NULL;
    worst = worst && worst->severity == FM_CRITICAL ? worst : NULL;
    const fm_session *session = job->sessions.items[0];
    FM_EACH (other, &job->sessions)
        if (fm_session_failed(*other) && !fm_session_failed(session))
            session = *other;
    session = worst ? worst->session : session;

    /* Sessions from files need not be of one run, so the title stands for the newest alone. */
    bool file = session->origin && !fm_known(session->exit_code) && !fm_known(session->signal);
    file |= session->timeline != FM_TIMELINE_CLOCK;
    if (file && !worst)
        session = job->sessions.items[job->sessions.count - 1];
    if (file && session->origin)
        describe_file(out, session, worst);
    else
        describe_outcome(out, session, worst);
    if (job->sessions.count > 1 && file)
        fm_buf_printf(out, "; one of %zu sessions", job->sessions.count);
    else if (job->sessions.count > 1)
        fm_buf_printf(out, ", %zu sessions", job->sessions.count);
    return session;
}

static void put_headline(fm_screen *screen, const fm_job *job, const fm_findings *findings)
{
    fm_buf outcome = {0};
    const fm_session *session = fm_job_outcome(&outcome, job, findings);
    bool worst = findings->list.count && findings->list.items[0].severity == FM_CRITICAL;
    fm_screen_put(screen, FM_DIM, "floodmark: ");
    /* The program's directory says least, so it goes first when the command is long. */
    const char *command = fm_session_title(session);
    int room = FM_MAX(screen->width - screen->column - (int)outcome.size, 20);
    for (size_t i = strcspn(command, " "); i > 0 && (int)fm_text_length(command) > room; i--) {
        if (command[i - 1] == '/') {
            command += i;
            break;
        }
    }
    fm_screen_clip(screen, FM_BOLD, room, command);
    fm_screen_put(screen, worst ? FM_RED : FM_PLAIN, "%s", fm_buf_string(&outcome));
    fm_screen_newline(screen);
    fm_screen_newline(screen);
    screen->out->failed |= outcome.failed;
    fm_buf_free(&outcome);
}

static void put_more(fm_screen *screen, size_t count, const char *things)
{
    if (!count)
        return;
    fm_screen_put(screen, FM_DIM, "and %zu more %s: floodmark report --lines 10 shows all", count,
                  things);
    fm_screen_newline(screen);
}

static void put_findings(fm_screen *screen, const fm_job *job, const fm_findings *findings,
                         bool all)
{
    static const fm_ink inks[] = {FM_BOLD, FM_YELLOW, FM_RED};
    size_t count = 0;
    const char *advice = NULL;
    if (findings->list.count)
        fm_screen_newline(screen);
    FM_EACH (finding, &findings->list) {
        if (!all && (finding->repeat || ++count > MOST_FINDINGS))
            continue;
        fm_screen_put(screen, inks[finding->severity], "%s", finding->title);
        fm_screen_pad(screen, FM_MAX(TITLE_WIDTH, screen->column + 1));
        fm_label tag = fm_session_tag(finding->session, job);
        if (tag.text[0])
            fm_screen_put(screen, FM_PLAIN, "%s: ", tag.text);
        if (finding->repeats && !all)
            fm_screen_put(screen, FM_PLAIN, "Rank %d, and %zu more alike: ", finding->rank,
                          finding->repeats);
        else if (findings->ranked && fm_known(finding->rank))
            fm_screen_put(screen, FM_PLAIN, "Rank %d: ", finding->rank);
        if (finding->phase) {
            fm_screen_put(screen, FM_PLAIN, "In ");
            fm_screen_clip(screen, FM_PLAIN, screen->width / 3, finding->phase);
            fm_screen_put(screen, FM_PLAIN, ": ");
        }
        fm_screen_wrap(screen, FM_PLAIN, TITLE_WIDTH, finding->message);
        fm_screen_newline(screen);
        /* The same advice for each of eight cards would fill the screen. */
        bool said = finding->advice == advice;
        advice = finding->advice;
        if (!advice || said)
            continue;
        fm_screen_pad(screen, TITLE_WIDTH);
        fm_screen_wrap(screen, FM_PLAIN, TITLE_WIDTH, finding->advice);
        fm_screen_newline(screen);
    }
    put_more(screen, count - FM_MIN(count, MOST_FINDINGS), "findings");
}

static void put_remarks(fm_screen *screen, const fm_job *job, bool all)
{
    fm_remarks remarks = {0};
    screen->out->failed |= fm_remarks_gather(&remarks, job) < 0;
    size_t count = all ? remarks.list.count : FM_MIN(remarks.list.count, MOST_REMARKS);
    if (count)
        fm_screen_newline(screen);
    for (size_t i = 0; i < count; i++) {
        const fm_note *note = &remarks.list.items[i];
        fm_screen_put(screen, note->warning ? FM_YELLOW : FM_DIM, "note: ");
        fm_screen_wrap(screen, note->warning ? FM_PLAIN : FM_DIM, screen->column, note->text);
        fm_screen_newline(screen);
    }
    put_more(screen, remarks.list.count - count, "notes");
    fm_remarks_free(&remarks);
}

double fm_space_urgency(const fm_session *session, uint32_t index, const fm_findings *findings)
{
    const fm_space *space = &session->spaces.items[index];
    int64_t peak = fm_space_peak(space);
    double urgency = space->limit > 0 ? (double)peak / (double)space->limit : 0;
    FM_EACH (finding, &findings->list)
        if (finding->session == session && finding->space == index)
            urgency += 1 + 10 * finding->severity;
    return urgency;
}

static int list_spaces(entries *out, const fm_job *job, const fm_findings *findings)
{
    FM_EACH (each, &job->sessions) {
        const fm_session *session = *each;
        for (uint32_t i = 0; i < session->spaces.count; i++) {
            const fm_space *space = &session->spaces.items[i];
            entry added = {.session = session, .space = i};
            added.urgency = fm_space_urgency(session, i, findings);
            if (space->kind == FM_SPACE_SHM && added.urgency < 0.5)
                continue;
            snprintf(added.name, sizeof added.name, "%s", fm_space_label(session, i, job).text);
            FM_TRY(FM_PUSH(out, added));
        }
    }
    return 0;
}

static int64_t peak_of(const entry *it)
{
    return fm_space_peak(&it->session->spaces.items[it->space]);
}

static int by_urgency(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    if (a->urgency != b->urgency)
        return a->urgency < b->urgency ? 1 : -1;
    return (peak_of(a) < peak_of(b)) - (peak_of(a) > peak_of(b));
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(((const entry *)left)->name, ((const entry *)right)->name);
}

/* Shares out rows in turn. Cards of one job mostly repeat each other, so when rows are short only
 * the most urgent of each kind gets any. */
static void allot(entries *spaces, int rows)
{
    bool scarce = rows < 3 * (int)spaces->count;
    for (bool given = true; given && rows > 0;) {
        given = false;
        unsigned kinds = 0;
        FM_EACH (each, spaces) {
            const fm_space *space = &each->session->spaces.items[each->space];
            bool first = !(kinds & 1U << space->kind);
            if ((!fm_known(space->levels[FM_ALLOCATED].peak) &&
                 each->session->timeline != FM_TIMELINE_NONE) ||
                (scarce && !first))
                continue;
            kinds |= 1U << space->kind;
            int turn = each->urgency > 10 ? 2 : 1;
            int added = FM_MIN(FM_MIN(turn, rows), turn * MOST_LINES - each->rows);
            each->rows += added;
            rows -= added;
            given |= added > 0;
        }
    }
}

static void put_spaces(fm_screen *screen, entries *spaces, int rows, int lines)
{
    FM_SORT(spaces, by_urgency);
    size_t hidden = lines || spaces->count <= MOST_SPACES ? 0 : spaces->count - (MOST_SPACES - 1);
    spaces->count -= hidden;
    int width = 4;
    FM_EACH (each, spaces) {
        each->rows = lines;
        width = FM_MAX(width, (int)fm_text_length(each->name));
    }
    if (!lines) {
        /* The rows of peaks may wrap, so they are measured first. */
        fm_buf scratch = {0};
        fm_screen trial = {.out = &scratch, .width = screen->width, .rows = hidden > 0};
        FM_EACH (each, spaces)
            fm_render_space(&trial, each->session, each->space, each->name, width, 0);
        fm_buf_free(&scratch);
        allot(spaces, FM_MAX(rows - trial.rows, 3));
    }
    FM_SORT(spaces, by_name);
    FM_EACH (each, spaces)
        fm_render_space(screen, each->session, each->space, each->name, width, each->rows);
    put_more(screen, hidden, "spaces");
}

#define LONGEST_HINTED_PATH 40 /* what fits in 80 columns, after the command */

/* Whether the page would have a timeline or lines to show. */
static bool has_more_to_show(const fm_job *job)
{
    FM_EACH (session, &job->sessions)
        FM_EACH (space, &(*session)->spaces)
            if ((*session)->sites.count ||
                ((*session)->timeline != FM_TIMELINE_NONE &&
                 fm_known(space->levels[fm_space_main_level(space)].peak)))
                return true;
    return false;
}

/* Another tool's file has just been named to `report`. A capture's summary may come from `run`. */
static void word_hint(char *out, size_t size, const fm_job *job)
{
    const fm_session *session = job->sessions.items[0];
    const char *path = session->path ? session->path : "";
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", (int)(fm_text_basename(path) - path), path);
    if (fm_path_same(parent, FM_DEFAULT_DIRECTORY))
        path = "";
    else if (*parent && (job->sessions.count > 1 || strlen(path) > LONGEST_HINTED_PATH))
        path = parent;
    const char *quote = strpbrk(path, " \t!\"#$&()*;<>?[\\]`{|}~") ? "'" : "";
    if (session->origin || strchr(path, '\''))
        snprintf(out, size, "--html report.html");
    else
        snprintf(out, size, "floodmark report --html report.html%s%s%s%s", *path ? " " : "", quote,
                 path, quote);
}

/* Names the command that gives the page, if a row is free and can hold it. */
static void put_hint(fm_screen *screen, const fm_job *job, int free_rows)
{
    char command[PATH_MAX + 64];
    word_hint(command, sizeof command, job);
    if (free_rows < 1 || !has_more_to_show(job) || fm_text_length(command) > (size_t)screen->width)
        return;
    if (free_rows > 1)
        fm_screen_newline(screen);
    fm_screen_put(screen, FM_PLAIN, "%s", command);
    static const char gloss[] = "    shows this as an interactive page";
    if (screen->column + (int)sizeof gloss <= screen->width)
        fm_screen_put(screen, FM_DIM, "%s", gloss);
    fm_screen_newline(screen);
}

void fm_render_text(fm_screen *screen, const fm_job *job, const fm_findings *findings, int lines)
{
    put_headline(screen, job, findings);

    fm_buf ending = {0};
    fm_screen below = *screen;
    below.out = &ending;
    /* A log names only the ranks that failed, and their spaces say it all. */
    if (job->sessions.items[0]->timeline != FM_TIMELINE_NONE)
        fm_render_ranks_text(&below, job, lines > 0);
    put_findings(&below, job, findings, lines > 0);
    put_remarks(&below, job, lines > 0);

    entries spaces = {0};
    screen->out->failed |= list_spaces(&spaces, job, findings) < 0 || ending.failed;
    fm_buf phases = {0};
    below.out = &phases;
    int spare = SCREEN_ROWS - below.rows - 1 - FM_MIN(ROWS_PER_SPACE * (int)spaces.count, 13);
    if (lines || spare >= 2)
        fm_render_phases(&below, job, lines ? 0 : FM_MIN(spare, MOST_PHASE_ROWS));
    int rows = SCREEN_ROWS - below.rows + screen->rows; /* for the headline and the spaces */
    put_spaces(screen, &spaces, rows - screen->rows, lines);
    screen->out->failed |= phases.failed;
    fm_buf_add(screen->out, phases.data, phases.size);
    fm_buf_free(&phases);
    fm_buf_add(screen->out, ending.data, ending.size);
    put_hint(screen, job, rows - screen->rows);
    FM_RELEASE(&spaces);
    fm_buf_free(&ending);
}
