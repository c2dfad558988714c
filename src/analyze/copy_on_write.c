/* `copy_on_write`: forked workers copy the memory that they share with their parent. */
#include "analyze/context.h"
#include "analyze/holders.h"

/* Any forked Python copies some of its modules, and more when it collects garbage. */
#define INTERPRETER (16 * FM_MIB)
#define UNSEEN_IMPORTS (192 * FM_MIB)
#define LEAST_COPIED (64 * FM_MIB)

static int64_t end_of(const fm_session *session, const fm_process *process)
{
    return fm_known(process->end) ? process->end : session->duration;
}

static int64_t held_at(const fm_site *site, const void *time)
{
    if (site->flags & (FM_SITE_MAPPED | FM_SITE_IMPORT))
        return 0;
    return fm_series_at(&site->series, *(const int64_t *)time);
}

static int64_t imports_of(const fm_session *session, uint32_t host, int rank, int64_t time)
{
    int64_t sum = FM_UNKNOWN;
    FM_EACH (site, &session->sites)
        if (site->space == host && site->rank == rank && (site->flags & FM_SITE_IMPORT) &&
            !(site->flags & FM_SITE_MAPPED))
            sum = fm_add_known(sum, fm_series_at(&site->series, time));
    return fm_known(sum) ? sum : UNSEEN_IMPORTS;
}

/* Nobody sees which pages are copied. Merely reading a small object writes its reference count, so
 * the line is named only if it alone has enough of those, or alone has enough of anything. */
static const fm_line *source_of(const fm_lines *lines, int64_t copied)
{
    const fm_line *small = NULL;
    size_t large_count = 0, small_count = 0;
    FM_EACH (line, lines) {
        if (line->bytes < copied / 2)
            break;
        large_count++;
        if (line->estimated > line->bytes / 2) {
            small = line;
            small_count++;
        }
    }
    const fm_line *line = small_count == 1 ? small : large_count == 1 ? lines->items : NULL;
    return line && fm_known(line->frame.line) && !line->inferred ? line : NULL;
}

static int report(fm_findings *findings, fm_finding finding, const fm_process *worst, int workers)
{
    const fm_session *session = finding.session;
    fm_lines lines = {0};
    fm_buf message = {0};
    message.failed = fm_lines_by(&lines, session, finding.space, held_at, &worst->start) < 0;
    fm_finding_cite(&finding, "workers", workers);
    fm_finding_cite(&finding, "largest_worker_bytes", worst->copied);
    fm_buf_printf(&message, "%d forked worker%s copied about %s of %s parent's memory", workers,
                  workers == 1 ? "" : "s", fm_bytes_label(finding.bytes).text,
                  workers == 1 ? "its" : "their");
    const fm_line *source = source_of(&lines, worst->copied);
    bool arrays = source && source->estimated <= source->bytes / 2;
    if (source) {
        finding.place = source->frame;
        fm_buf_text(&message, ", probably what ");
        fm_place_describe(&message, &source->frame);
        fm_buf_text(&message, " built");
        const fm_holder *holder =
            fm_holder_find(session, finding.space, FM_UNKNOWN, &source->frame, source->bytes, 0, 0);
        if (holder) {
            fm_holder_describe(&message, holder, 0);
            finding.holder = holder->name;
        }
    }
    fm_buf_text(&message, ".");
    finding.advice =
        arrays ? "Write to a copy of each item, not in place, or put the data in shared memory."
               : "Reading a Python object writes to it: keep the data in NumPy or Arrow arrays.";
    FM_RELEASE(&lines);
    return fm_findings_add(findings, finding, &message);
}

int fm_find_copy_on_write(fm_findings *findings, const fm_session *session)
{
    uint32_t host = fm_space_of_kind(session, FM_SPACE_HOST);
    const fm_process *worst = NULL;
    FM_EACH (process, &session->processes)
        if (process->copied > 0 && fm_known(process->start) &&
            (!worst || process->copied > worst->copied))
            worst = process;
    if (!worst || host == FM_NONE ||
        worst->copied < INTERPRETER + imports_of(session, host, worst->rank, worst->start) / 4)
        return 0;

    /* Each epoch may have new workers, so only those alive together are summed. */
    fm_finding finding = fm_finding_blank("copy_on_write", "copy on write", session, host);
    finding.severity = FM_WARNING;
    finding.rank = worst->rank;
    finding.from = worst->start;
    finding.time = finding.to = FM_MAX(end_of(session, worst), worst->start);
    int64_t middle = finding.from + (finding.to - finding.from) / 2;
    int workers = 0;
    FM_EACH (process, &session->processes) {
        if (process->copied <= 0 || process->parent_pid != worst->parent_pid ||
            process->start > middle || end_of(session, process) < middle)
            continue;
        workers++;
        finding.bytes = fm_add_known(finding.bytes, process->copied);
    }
    int64_t peak = session->spaces.items[host].levels[FM_USED].peak;
    return finding.bytes < FM_MAX(LEAST_COPIED, peak / 10)
               ? 0
               : report(findings, finding, worst, workers);
}
