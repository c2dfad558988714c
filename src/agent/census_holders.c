/* Chooses the nodes of a census that a person would call the holders, and reports the largest. */
#include "agent/census.h"

enum {
    CROWD = 4,     /* the fewest items that make a collection worth a name of its own */
    FEW_KEYS = 16, /* a dict with no more may be a mere grouping, as may a pair */
    FEW_ITEMS = 2,
    MOST_DEPTH = 12,
    MOST_COLLECTIONS = 14,
    MOST_OTHERS = 6,
    MOST_GRAPHS = 6,
    MOST_ORIGINS = 64, /* pairs of a space and a stack that are told apart in one holder */
    REPORTED_ORIGINS = 3,
    LEAST_BYTES = 256 * 1024,
};

static bool is_crowded(const fm_node *node)
{
    return fm_kind_is_container(node->kind) && node->items >= CROWD;
}

/* Whether the holder is to be looked for among its parts. */
static bool is_grouping(const fm_node *node, const fm_node *parent)
{
    if (node->garbage || node->depth >= MOST_DEPTH || node->kind == FM_KIND_CACHE)
        return false;
    if (node->kind == FM_KIND_TUPLE && parent && parent->kind == FM_KIND_FUNCTION)
        return true;
    if (fm_kind_is_container(node->kind))
        return node->kind <= FM_KIND_DICT && node->crowd >= FM_MAX(2 * node->items, CROWD) &&
               node->items <= (node->kind == FM_KIND_DICT ? FEW_KEYS : FEW_ITEMS);
    /* The links of a chain have no names worth telling. */
    return node->kind >= FM_KIND_CLASS && node->kind != FM_KIND_STREAM &&
           (node->kind == FM_KIND_GENERATOR || !(parent && parent->type == node->type));
}

/* A variable and its attributes are holders, and so is any collection or graph further down. */
static void choose(fm_census *census)
{
    fm_node *nodes = census->nodes;
    for (uint32_t i = census->count; i--;) {
        int64_t own = fm_kind_is_container(nodes[i].kind) ? nodes[i].items : 0;
        if (nodes[i].parent != FM_NONE)
            nodes[nodes[i].parent].crowd =
                FM_MAX(nodes[nodes[i].parent].crowd, FM_MAX(own, nodes[i].crowd));
    }
    for (uint32_t i = 0; i < census->count; i++) {
        fm_node *node = &nodes[i], *parent = node->parent == FM_NONE ? NULL : &nodes[node->parent];
        bool named = !parent || (parent->open && !node->key);
        node->open = named && is_grouping(node, parent);
        node->attributes =
            parent && parent->kind != FM_KIND_GENERATOR
                ? (uint8_t)FM_MIN(parent->attributes + (parent->kind == FM_KIND_OBJECT), UINT8_MAX)
                : 0;
        bool shallow = node->attributes <= 1 && node->kind != FM_KIND_CELL;
        bool chosen =
            !parent || (named && (shallow || node->graph || (is_crowded(node) && !node->open)));
        node->holder = chosen ? i : parent->holder;
        nodes[node->holder].total = fm_add_known(nodes[node->holder].total, node->bytes);
        nodes[node->holder].hidden += chosen ? 0 : node->hidden;
    }
    for (uint32_t i = 0; i < census->count; i++)
        if (nodes[i].graph && fm_kind_is_container(nodes[nodes[i].holder].kind))
            nodes[nodes[i].holder].graph = true;
}

static bool has_a_name(const fm_node *nodes, uint32_t index)
{
    for (const fm_node *node = &nodes[index]; node != &nodes[nodes[index].holder];) {
        const fm_node *owner = &nodes[node->parent];
        if (node->key || node->garbage || node->depth >= MOST_DEPTH ||
            !(owner->kind == FM_KIND_OBJECT ||
              (owner->kind == FM_KIND_DICT && owner->items <= FEW_KEYS)))
            return false;
        node = owner;
    }
    return true;
}

/* An array that is most of an object, as a module's growing buffer is, goes by its own name. */
static void single_out_arrays(fm_census *census)
{
    for (uint32_t i = 0; i < census->count; i++) {
        fm_node *node = &census->nodes[i], *holder = &census->nodes[node->holder];
        if (node == holder || node->kind < FM_KIND_NUMPY || node->kind > FM_KIND_JAX ||
            node->bytes < FM_MAX(LEAST_BYTES, holder->total / 3 * 2) ||
            !has_a_name(census->nodes, i))
            continue;
        holder->total -= node->bytes;
        holder->hidden -= node->hidden;
        node->holder = i;
        node->total = node->bytes;
    }
}

typedef struct origin {
    uint32_t space, stack;
    int64_t bytes;
} origin;

typedef struct choice {
    uint32_t node, flags;
    size_t origin_count;
    origin origins[MOST_ORIGINS];
} choice;

typedef struct choices {
    size_t count;
    choice items[MOST_COLLECTIONS + MOST_OTHERS + MOST_GRAPHS];
    fm_shared_holder found[(MOST_COLLECTIONS + MOST_OTHERS + MOST_GRAPHS) * 2 * REPORTED_ORIGINS];
    size_t found_count;
} choices;

/* Collections get places of their own, or a young leak would be crowded out by the model. */
static bool is_collection(const fm_node *node)
{
    return is_crowded(node) && (node->total >= LEAST_BYTES || node->graph);
}

static bool is_other(const fm_node *node)
{
    return node->total >= LEAST_BYTES;
}

static bool is_graph(const fm_node *node)
{
    return node->graph && node->kind == FM_KIND_TENSOR;
}

static int64_t rank_of(const fm_node *node)
{
    return node->total + (node->graph && is_crowded(node) ? node->items * FM_MIB : 0);
}

/* Takes the largest that `fits`, or for graphs the first: the outer variables last longest. */
static void pick(choices *out, fm_census *census, size_t most, bool (*fits)(const fm_node *node))
{
    uint32_t best[MOST_COLLECTIONS + 1];
    size_t count = 0;
    for (uint32_t i = 0; i < census->count; i++) {
        const fm_node *node = &census->nodes[i];
        if (node->holder != i || node->held || !fits(node))
            continue;
        size_t place = count;
        for (;
             place && fits != is_graph && rank_of(&census->nodes[best[place - 1]]) < rank_of(node);
             place--)
            best[place] = best[place - 1];
        best[place] = i;
        count = FM_MIN(count + 1, most);
    }
    for (size_t i = 0; i < count; i++) {
        out->items[out->count++].node = best[i];
        census->nodes[best[i]].held = (uint8_t)out->count;
    }
}

static void add_origin(choice *to, const fm_node *node)
{
    to->flags |= node->weight > 1 ? FM_SHARED_HOLDER_ESTIMATED : 0;
    uint32_t stack = node->stack;
    for (int pass = 0; pass < 2; pass++, stack = FM_NONE) {
        size_t i = 0;
        while (i < to->origin_count &&
               (to->origins[i].space != node->space || to->origins[i].stack != stack))
            i++;
        if (i == to->origin_count && i < MOST_ORIGINS - (stack == FM_NONE ? 0 : MOST_ORIGINS / 4))
            to->origins[to->origin_count++] = (origin){node->space, stack, 0};
        if (i < to->origin_count) {
            to->origins[i].bytes = fm_add_known(to->origins[i].bytes, node->bytes);
            return;
        }
    }
}

static origin *largest_origin(choice *from, uint32_t space)
{
    origin *best = NULL;
    for (origin *each = from->origins; each < from->origins + from->origin_count; each++)
        if (each->space == space && each->stack != FM_NONE &&
            each->bytes > (best ? best->bytes : 0))
            best = each;
    return best;
}

/* One entry for each of the main stacks. The largest also takes what has no stack of note, so that
 * the entries add up to the whole. */
static void split(choices *all, choice *from, fm_shared_holder holder, int64_t whole)
{
    fm_shared_holder *first = &all->found[all->found_count];
    int64_t rest = whole;
    for (int i = 0; i < REPORTED_ORIGINS && all->found_count < FM_COUNT(all->found); i++) {
        origin *best = largest_origin(from, holder.space);
        if (i && (!best || best->bytes < whole / 8))
            break;
        holder.stack = best && best->bytes >= whole / 16 ? best->stack : FM_NONE;
        holder.bytes = best ? best->bytes : 0;
        all->found[all->found_count++] = holder;
        rest -= holder.bytes;
        if (best)
            best->bytes = 0;
    }
    if (first < all->found + all->found_count)
        first->bytes += rest;
}

/* Small objects have no stack, so the best clue to a container of them is where it last grew. */
static bool is_of_small_objects(const choice *chosen, const fm_node *node, uint32_t space,
                                int64_t whole)
{
    int64_t traced = 0;
    for (const origin *each = chosen->origins; each < chosen->origins + chosen->origin_count;
         each++)
        if (each->space == space && each->stack != FM_NONE)
            traced += each->bytes;
    return space == FM_LEDGER_HOST && is_crowded(node) && !node->graph &&
           traced - node->bytes < whole / 4 && node->stack != FM_NONE;
}

static void describe(choices *all, fm_census *census, choice *chosen)
{
    const fm_node *node = &census->nodes[chosen->node];
    fm_shared_holder holder = {.flags = chosen->flags, .items = FM_MAX(node->items, 1)};
    fm_census_name(holder.name, sizeof holder.name, census, chosen->node);
    fm_census_describe(holder.description, sizeof holder.description, census, chosen->node);
    bool graph = node->graph && is_crowded(node);
    int64_t steps = is_graph(node) ? fm_census_graph_growth(census, node, holder.name) : 0;
    holder.items = steps ? steps : holder.items;
    holder.flags |= (graph || steps ? FM_SHARED_HOLDER_GRAPH : 0) |
                    (node->garbage ? FM_SHARED_HOLDER_CYCLE : 0) |
                    (node->hidden > node->total / 4 * 3 ? FM_SHARED_HOLDER_VIEWS : 0);

    int64_t sums[FM_LEDGER_SPACES] = {0};
    for (size_t i = 0; i < chosen->origin_count; i++)
        sums[chosen->origins[i].space] =
            fm_add_known(sums[chosen->origins[i].space], chosen->origins[i].bytes);
    for (holder.space = 0; holder.space < FM_LEDGER_SPACES; holder.space++) {
        int64_t whole = sums[holder.space];
        if (whole < (graph || steps ? 1 : LEAST_BYTES) || all->found_count == FM_COUNT(all->found))
            continue;
        if (is_of_small_objects(chosen, node, holder.space, whole)) {
            fm_shared_holder *entry = &all->found[all->found_count++];
            *entry = holder;
            entry->flags |= FM_SHARED_HOLDER_FILLED;
            entry->stack = node->stack;
            entry->bytes = whole;
        } else {
            split(all, chosen, holder, whole);
        }
    }
}

static void publish(choices *all)
{
    fm_visit visit;
    if (!all->found_count || !fm_tracer_enter(&visit))
        return;
    fm_annex *annex = fm_writer_annex(&visit.tracer->writer);
    int64_t now = fm_clock_steady();
    for (size_t i = 0; annex && i < all->found_count; i++) {
        all->found[i].time_ns = now;
        annex->holders[(annex->holder_count + i) % FM_ANNEX_HOLDERS] = all->found[i];
    }
    if (annex)
        FM_SHARED_STORE(annex->holder_count, annex->holder_count + all->found_count);
    fm_tracer_leave(&visit);
}

void fm_census_report(fm_census *census)
{
    choices *all = fm_pages_new_unforked(sizeof *all);
    if (!all)
        return;
    choose(census);
    single_out_arrays(census);
    pick(all, census, MOST_COLLECTIONS, is_collection);
    pick(all, census, MOST_OTHERS, is_other);
    pick(all, census, MOST_GRAPHS, is_graph);
    for (uint32_t i = 0; i < census->count; i++) {
        uint8_t place = census->nodes[census->nodes[i].holder].held;
        if (place)
            add_origin(&all->items[place - 1], &census->nodes[i]);
    }
    for (size_t i = 0; i < all->count; i++)
        describe(all, census, &all->items[i]);
    publish(all);
    fm_pages_free(all, sizeof *all);
}
