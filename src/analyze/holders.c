#include "analyze/holders.h"

#include <ctype.h>
#include <string.h>

#include "analyze/context.h"
#include "analyze/roles.h"
#include "base/text.h"

/* What the censuses up to `until` saw of the same holder and stack. */
typedef struct history {
    const fm_holder *first; /* NULL if the holder in hand is the earliest */
    bool shrank;
    int64_t still; /* how long it had not grown when it was last seen */
    bool outdated; /* the process had a later census */
} history;

static history history_of(const fm_session *session, const fm_holder *holder, int64_t until)
{
    history out = {0};
    int64_t most = 0, most_items = 0, grown = 0;
    FM_EACH (other, &session->holders) {
        out.outdated |=
            other->process == holder->process && other->time > holder->time && other->time <= until;
        if (other->time > FM_MAX(until, holder->time) ||
            (other->stack != holder->stack && !(holder->flags & FM_HOLDER_FILLED)) ||
            other->space != holder->space || other->process != holder->process ||
            strcmp(other->name, holder->name) != 0)
            continue;
        out.first = !out.first && other->time < holder->time ? other : out.first;
        out.shrank |= other->bytes < most - most / 8;
        grown = other->bytes > most || other->items > most_items ? other->time : grown;
        out.still = other->time - grown;
        most = FM_MAX(most, other->bytes);
        most_items = FM_MAX(most_items, other->items);
    }
    return out;
}

/* The site that made a holder's own tensors, or NULL. */
static const fm_site *origin_of(const fm_session *session, const fm_holder *holder)
{
    FM_EACH (site, &session->sites)
        if (site->space == holder->space && site->stack == holder->stack && site->stack != FM_NONE)
            return site;
    return NULL;
}

/* Whether the origin shows when the holder gathered. A sum or a sampled site does not. */
static bool dates(const fm_site *origin, const fm_holder *holder)
{
    return origin && origin->high > 0 && !(origin->flags & FM_SITE_ESTIMATED) && holder->items > 1;
}

/* When a site first had more than half of its most, or FM_UNKNOWN. */
static int64_t half_gathered(const fm_site *site)
{
    FM_EACH (point, &site->series.points)
        if (point->last > site->high / 2)
            return point->time;
    return FM_UNKNOWN;
}

static bool was_emptied(const fm_site *site, int64_t until)
{
    int64_t most = 0;
    FM_EACH (point, &site->series.points) {
        most = FM_MAX(most, point->high);
        if (point->time < until && point->last < most / 8)
            return true;
    }
    return false;
}

/* Whether a site had most of its memory before `time`. A merged point may end a step later. */
static bool stood_before(const fm_site *site, int64_t time)
{
    return fm_series_at(&site->series, time - site->series.step - 1) > site->high - site->high / 4;
}

/* Whether a site rose bit by bit, and up to about `time`. */
static bool piled_up(const fm_site *site, int64_t time)
{
    int64_t before = 0;
    FM_EACH (point, &site->series.points) {
        if (point->last - before > site->high / 2)
            return false;
        before = point->last;
    }
    return fm_series_at(&site->series, time - FM_SECOND) < site->high - site->high / 64;
}

static bool ran_backward(const fm_session *session, int64_t from, int64_t to)
{
    FM_EACH (site, &session->sites)
        if (fm_role_of(&session->stacks, site->stack) == FM_ROLE_GRADIENTS)
            FM_EACH (point, &site->series.points)
                if (point->time >= from && point->time <= to)
                    return true;
    return false;
}

static bool is_forward(const fm_session *session, const fm_site *site)
{
    return fm_role_of(&session->stacks, site->stack) == FM_ROLE_ACTIVATIONS;
}

/* A census cannot see what a graph saved, nor that a backward pass freed it: a list of old losses
 * looks the same as one of unused outputs. Only what piled up along with the list can be its. */
static bool rose_with(const fm_session *session, const fm_holder *holder, const fm_frame *place)
{
    const fm_site *origin = origin_of(session, holder);
    int64_t half = origin ? half_gathered(origin) : FM_UNKNOWN;
    bool dated = fm_known(half) && dates(origin, holder);
    bool backward = ran_backward(session, 0, INT64_MAX);
    double apart = 0, all = 0;
    FM_EACH (site, &session->sites) {
        fm_frame frame = fm_site_frame(session, site);
        if (site->space != holder->space || !fm_place_same(&frame, place))
            continue;
        bool lagged = fm_known(half) && fm_series_at(&site->series, half) < site->high / 8;
        bool spent = backward && (lagged || was_emptied(site, holder->time));
        bool along = dated ? !lagged && !stood_before(site, half)
                           : is_forward(session, site) || piled_up(site, holder->time);
        all += (double)site->high;
        apart += spent || !along ? (double)site->high : 0;
    }
    return apart <= all / 2;
}

/* The same for a line that grew from `since` to `time`. Old losses gather at each step of training,
 * beside whatever leaks, so then the line must also be one that builds graphs. */
static bool grew_with(const fm_session *session, const fm_holder *holder, const fm_frame *place,
                      int64_t since, int64_t time)
{
    const fm_site *origin = origin_of(session, holder);
    if (dates(origin, holder)) {
        fm_point during;
        fm_series_resample(&during, 1, &origin->series, since, time);
        if (during.high - FM_MAX(during.low, 0) <= origin->high / 64)
            return false;
    }
    int64_t quarter = (time - since) / 4;
    if (fm_place_same(fm_stacks_user_frame(&session->stacks, holder->stack), place) ||
        !ran_backward(session, since + quarter, time - quarter))
        return true;
    FM_EACH (site, &session->sites)
        if (site->space == holder->space &&
            fm_place_same(fm_stacks_user_frame(&session->stacks, site->stack), place) &&
            is_forward(session, site))
            return true;
    return false;
}

static bool is_of_another(const fm_session *session, const fm_holder *holder, int rank)
{
    int own =
        holder->process == FM_NONE ? FM_UNKNOWN : session->processes.items[holder->process].rank;
    return fm_known(rank) && fm_known(own) && own != rank;
}

/* Without `graphs`, a holder is taken to keep its own tensors only. */
static const fm_holder *find(const fm_session *session, uint32_t space, int rank,
                             const fm_frame *place, int64_t bytes, int64_t since, int64_t time,
                             bool graphs)
{
    const fm_holder *best = NULL;
    double best_fit = 0;
    bool growing = since < time, placed = place && fm_known(place->line);
    FM_EACH (holder, &session->holders) {
        if (holder->space != space || holder->time < since || holder->bytes <= 0 ||
            is_of_another(session, holder, rank) ||
            (growing && holder->process != FM_NONE &&
             session->processes.items[holder->process].start > time))
            continue;
        double part = growing && holder->time < time
                          ? (double)(holder->time - since) / (double)(time - since)
                          : 1;
        double share = (double)holder->bytes / FM_MAX((double)bytes * part, 1);
        const fm_frame *origin = fm_stacks_user_frame(&session->stacks, holder->stack);
        bool graph = graphs && (holder->flags & FM_HOLDER_GRAPH);
        bool same = fm_place_same(origin, place);
        /* A graph keeps tensors of other lines, which a census cannot size. */
        bool elsewhere = placed && origin && !same && !(holder->flags & FM_HOLDER_FILLED);
        if (!graph && (share < 0.25 || elsewhere))
            continue;
        history past = history_of(session, holder, time);
        bool grew = past.first && (holder->bytes - past.first->bytes > holder->bytes / 16 ||
                                   (graph && holder->items > past.first->items));
        /* While memory grows, what stays the same size is the model or the data. */
        if (growing && (past.first ? !grew : !same && share > 3))
            continue;
        /* A temporary of the same line is a fair share of a leak that has only just begun. */
        if (growing && !graph && !grew && past.outdated && holder->items <= 1)
            continue;
        /* Censuses go on as memory grows, and one that finds nothing leaves no record. */
        if (growing && !graph && !grew && part < 1.0 / 3 && time - holder->time > FM_SECOND)
            continue;
        if (graph && !grew && share < 0.25 && holder->items < 4)
            continue;
        /* A buffer that is emptied now and then, or is full, comes after what only ever gains. */
        bool gains = grew && !past.shrank && !(growing && past.still > (time - since) / 4);
        double fit = 4 * same + 2 * gains + FM_MIN(share, 1 / share) / 2 + part;
        if (fit >= best_fit) {
            best = holder;
            best_fit = fit;
        }
    }
    return best;
}

const fm_holder *fm_holder_find(const fm_session *session, uint32_t space, int rank,
                                const fm_frame *place, int64_t bytes, int64_t since, int64_t time)
{
    const fm_holder *found = find(session, space, rank, place, bytes, since, time, true);
    if (!found || !(found->flags & FM_HOLDER_GRAPH) || !place || !fm_known(place->line) ||
        (since < time ? grew_with(session, found, place, since, time)
                      : rose_with(session, found, place)))
        return found;
    return find(session, space, rank, place, bytes, since, time, false);
}

bool fm_holder_grew(const fm_session *session, const fm_holder *holder)
{
    const fm_holder *first = history_of(session, holder, holder->time).first;
    return first && first->items < holder->items && first->bytes < holder->bytes;
}

int64_t fm_holder_bytes(const fm_session *session, const fm_holder *holder)
{
    const fm_frame *place = fm_stacks_user_frame(&session->stacks, holder->stack);
    int64_t sum = 0;
    FM_EACH (other, &session->holders)
        if (other == holder ||
            (other->time == holder->time && other->space == holder->space &&
             other->process == holder->process && strcmp(other->name, holder->name) == 0 &&
             fm_place_same(fm_stacks_user_frame(&session->stacks, other->stack), place)))
            sum = fm_add_known(sum, other->bytes);
    return sum;
}

int64_t fm_holder_processes(const fm_session *session, const fm_holder *holder)
{
    fm_map seen = {0};
    int64_t count = 0;
    FM_EACH (other, &session->holders) {
        uint32_t process = other->process;
        if (other->space != holder->space || other->stack != holder->stack || process == FM_NONE ||
            strcmp(other->name, holder->name) != 0)
            continue;
        const fm_process *owner = &session->processes.items[process];
        bool lived =
            owner->start <= holder->time && (!fm_known(owner->end) || owner->end >= holder->time);
        if (lived && fm_map_get(&seen, process) == FM_NONE && fm_map_put(&seen, process, 0) == 0)
            count++;
    }
    fm_map_free(&seen);
    return count;
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

static bool mentions(const char *text, const char *name, size_t length)
{
    for (size_t word; *text; text += FM_MAX(word, 1))
        if ((word = name_length(text)) == length && !strncmp(text, name, length))
            return true;
    return false;
}

/* Whether a statement returns a value, sets an attribute, or sets a variable that `later` uses. */
static bool hands_on(const char *statement, const char *later)
{
    size_t length = name_length(statement);
    if (!strncmp(statement, "return ", 7) || !strncmp(statement, "yield ", 6) ||
        !strncmp(statement, "self.", 5))
        return true;
    if (!length || strncmp(statement + length, " = ", 3) != 0)
        return false;
    return mentions(later, statement, length);
}

bool fm_holder_is_replaced(const fm_holder *holder, const fm_frame *place)
{
    static const char *const joins[] = {"cat",   "stack", "append", "insert", "pad",  "resize",
                                        "merge", "join",  "union",  "empty",  "zeros"};
    const char *statement = place->source, *what = holder->description;
    size_t length = strlen(holder->name);
    if (!statement || !what || holder->flags ||
        !(fm_text_ends(what, "tensor") || fm_text_ends(what, "array")) || holder->items > 1 ||
        name_length(statement) != length || strncmp(statement, holder->name, length) != 0 ||
        !fm_text_starts(statement + length, " = "))
        return false;
    const char *value = statement + length;
    int open = 0; /* a statement that goes on could do anything */
    for (const char *at = value; *at; at++)
        open += (strchr("([", *at) != NULL) - (strchr(")]", *at) != NULL);
    for (size_t i = 0; i < FM_COUNT(joins); i++)
        if (strstr(value, joins[i]))
            return false;
    return !open && !mentions(value, holder->name, length);
}

bool fm_holder_is_fed_by(const fm_session *session, const fm_holder *holder, const fm_frame *place,
                         int64_t bytes)
{
    const fm_frame *filler = fm_stacks_user_frame(&session->stacks, holder->stack);
    if (!filler || !filler->source || !place->source || !hands_on(place->source, filler->source))
        return false;
    int64_t own = 0; /* the arenas that the filling line took itself */
    FM_EACH (site, &session->sites) {
        fm_frame frame = fm_site_frame(session, site);
        if (site->space == holder->space && (site->flags & FM_SITE_ESTIMATED) &&
            fm_place_same(&frame, filler))
            own = fm_add_known(own, site->high);
    }
    return own < bytes / 8;
}

void fm_holder_describe(fm_buf *out, const fm_holder *holder, int64_t fresh)
{
    if (holder->flags & FM_HOLDER_CYCLE)
        fm_buf_printf(out, ", kept only by a reference cycle through %s", holder->name);
    else
        fm_buf_printf(out, ", kept by %s", holder->name);
    if (holder->description && holder->description[0]) {
        fm_buf_printf(out, " (%s", holder->description);
        if (holder->time < fresh && strchr(holder->description, ' ') && holder->items > 1)
            fm_buf_printf(out, " when counted, %s in", fm_duration_label(holder->time).text);
        fm_buf_text(out, ")");
    }
    if (holder->flags & FM_HOLDER_GRAPH)
        fm_buf_text(out, " with the autograd graph");
}

/* Whether the container in "dict of 3 lists", and not its items, is of a kind. */
static bool container_is(const char *description, const char *kind)
{
    const char *found = strcasestr(description, kind);
    return found && found < description + strcspn(description, " ");
}

const char *fm_holder_advice(const fm_holder *holder, int64_t bytes)
{
    const char *what = holder->description ? holder->description : "";
    if (holder->flags & FM_HOLDER_CYCLE)
        return "Break the cycle (del, or a weakref), or call gc.collect() now and then.";
    if ((holder->flags & FM_HOLDER_GRAPH) && holder->items > 1 && holder->bytes > bytes / 4)
        return "Keep a number (.item()), not the tensor: .detach() would free only the graph.";
    if (holder->flags & FM_HOLDER_GRAPH)
        return "Keep .item() or .detach(), so that the graph can go.";
    if (holder->flags & FM_HOLDER_VIEWS)
        return "A slice keeps its whole array: store a .copy() of it, or a tensor's .clone().";
    if (strstr(what, "dicts") && fm_text_ends(holder->name, ".state"))
        return "Delete the state of each parameter that is replaced. Unfreezing layers also adds "
               "some.";
    if (container_is(what, "lru_cache"))
        return "Give the cache a maxsize, or keys that repeat.";
    if (strstr(what, "Error object") || strstr(what, "Exception object"))
        return "Keep str(error): an exception keeps its frames, and they their variables.";
    if (strstr(what, "Future object") || strstr(what, "Task object"))
        return "Drop each one when it is done: it keeps its result.";
    if (container_is(what, "deque"))
        return "Bound it: deque(maxlen=N), or Queue(maxsize=N) so that the producer waits.";
    if (holder->items <= 1)
        return "Keep a window or a summary of it, or write it out as it comes.";
    if (container_is(what, "set"))
        return "Drop old entries, or clear it now and then.";
    if (container_is(what, "dict"))
        return "Drop old entries, or overwrite one key.";
    if (strstr(what, "tensor"))
        return "Keep a number (.item()), not the tensor.";
    return "Keep a summary, write the items out, or bound it with deque(maxlen=N).";
}
