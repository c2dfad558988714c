/* Objects that only reference cycles keep, found without collecting them.
 *
 * It takes the newest objects of each generation. One that has more references than the others
 * account for is alive, and so is all that it reaches; the rest is garbage. Looking at only a part
 * of the heap can thus miss garbage, but never invent it.
 */
#include "agent/census.h"

enum {
    GENERATIONS = 3,
    PER_GENERATION = 4096,
    MOST_PARTS = 128,
    MOST_TYPES = 16,
};

/* What comes before an object, and stands at the head of a generation. */
typedef struct gc_link {
    uintptr_t next, previous;
} gc_link;

#define LINK(bits) ((const gc_link *)((bits) & ~(uintptr_t)3))

typedef struct suspect {
    fm_object *object;
    int64_t outside; /* references that no other suspect accounts for */
    bool alive;
} suspect;

typedef struct inquiry {
    fm_table index; /* by object: its index plus one */
    uint32_t count, pending_count;
    int left;
    uint32_t pending[GENERATIONS * PER_GENERATION];
    suspect suspects[GENERATIONS * PER_GENERATION];
} inquiry;

/* A new container joins the end of the youngest generation, so its `next` is that one's head. */
static const gc_link *youngest_head(void)
{
    fm_object *marker = fm_py.PyList_New(0);
    const gc_link *own = marker ? (const gc_link *)marker - 1 : NULL;
    const gc_link *head = own ? LINK(own->next) : NULL;
    head = head && LINK(head->previous) == own ? head : NULL;
    fm_py.Py_DecRef(marker);
    return head;
}

static void gather(inquiry *all, const fm_census *census, const gc_link *head)
{
    const gc_link *later = head, *each = LINK(head->previous);
    for (int i = 0; i < PER_GENERATION && each && each != head && LINK(each->next) == later; i++) {
        fm_object *object = (fm_object *)(each + 1);
        uint64_t *slot = object->references && !fm_table_find(&census->seen, (uintptr_t)object)
                             ? fm_table_claim(&all->index, (uintptr_t)object)
                             : NULL;
        if (slot) {
            all->suspects[all->count] = (suspect){object, object->references, false};
            *slot = ++all->count;
        }
        later = each;
        each = LINK(each->previous);
    }
}

static uint32_t find(const inquiry *all, const fm_object *object)
{
    const uint64_t *slot = object ? fm_table_find(&all->index, (uintptr_t)object) : NULL;
    return slot ? (uint32_t)*slot - 1 : FM_NONE;
}

static int discount(fm_object *object, void *context)
{
    inquiry *all = context;
    uint32_t index = find(all, object);
    if (index != FM_NONE)
        all->suspects[index].outside--;
    return --all->left <= 0;
}

static int revive(fm_object *object, void *context)
{
    inquiry *all = context;
    uint32_t index = find(all, object);
    if (index != FM_NONE && !all->suspects[index].alive) {
        all->suspects[index].alive = true;
        all->pending[all->pending_count++] = index;
    }
    return --all->left <= 0;
}

/* Both passes stop at the same part, so a reference that was not seen counts as from outside. */
static bool visit_parts(inquiry *all, const fm_census *census, uint32_t index, fm_visitor *visit)
{
    all->left = MOST_PARTS;
    fm_object_traverse(all->suspects[index].object, visit, all);
    return index % 64 || fm_agent_clock() < census->deadline;
}

static bool judge(inquiry *all, const fm_census *census)
{
    for (uint32_t i = 0; i < all->count; i++)
        if (!visit_parts(all, census, i, discount))
            return false;
    for (uint32_t i = 0; i < all->count; i++)
        if (all->suspects[i].outside != 0)
            revive(all->suspects[i].object, all);
    while (all->pending_count)
        if (!visit_parts(all, census, all->pending[--all->pending_count], revive))
            return false;
    return true;
}

/* Gives each type of garbage a root. Instances go first, so that they get their own parts. */
static void add_garbage(fm_census *census, const inquiry *all, bool instances)
{
    uint32_t roots[MOST_TYPES], root_count = 0;
    for (uint32_t i = 0; i < all->count && census->count + 1 < census->capacity; i++) {
        fm_object *object = all->suspects[i].object;
        fm_kind kind = fm_census_kind(NULL, census, object->type);
        bool instance = kind == FM_KIND_OBJECT && fm_type_has(object->type, FM_PY_HEAP_TYPE);
        if (all->suspects[i].alive || instance != instances || kind == FM_KIND_CLASS ||
            fm_table_find(&census->seen, (uintptr_t)object))
            continue;
        uint32_t root = 0;
        while (root < root_count && census->nodes[roots[root]].type != object->type)
            root++;
        if (root == MOST_TYPES)
            continue;
        if (root == root_count) {
            roots[root_count++] = census->count;
            census->nodes[census->count++] = (fm_node){.type = object->type,
                                                       .parent = FM_NONE,
                                                       .stack = FM_NONE,
                                                       .sample = FM_CENSUS_SAMPLE,
                                                       .kind = FM_KIND_GARBAGE,
                                                       .garbage = true,
                                                       .weight = 1};
        }
        census->nodes[roots[root]].items += fm_census_add(census, object, roots[root]) != NULL;
    }
    fm_census_walk(census);
}

void fm_census_from_cycles(fm_census *census)
{
    const gc_link *head = youngest_head();
    inquiry *all = head ? fm_pages_new_unforked(sizeof *all) : NULL;
    if (!all)
        return;
    for (size_t i = 0; i < GENERATIONS; i++)
        gather(all, census, (const gc_link *)((const char *)head + i * FM_PY_GENERATION_SIZE));
    if (judge(all, census)) {
        for (uint32_t i = 0; i < all->count; i++) {
            uint64_t *verdict =
                all->suspects[i].alive
                    ? NULL
                    : fm_table_claim(&census->garbage, (uintptr_t)all->suspects[i].object);
            if (verdict)
                *verdict = true;
        }
        census->deadline = FM_MAX(census->deadline, fm_agent_clock() + 3 * FM_MILLISECOND);
        add_garbage(census, all, true);
        add_garbage(census, all, false);
    }
    fm_table_free(&all->index);
    fm_pages_free(all, sizeof *all);
}
