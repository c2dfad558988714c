/* Words for a node of a census. Only a holder's own path is named: the walk keeps no names. */
#include <stdarg.h>
#include <stdio.h>

#include "agent/census.h"
#include "base/text.h"

enum {
    MOST_STEPS = 16,
    MOST_ENTRIES = 4096,
    KEY_MAX = 32,
    MEMBER_OBJECT = 6,
    MEMBER_OBJECT_EX = 16
};

/* PyMemberDef. */
typedef struct member {
    const char *name;
    int type;
    ptrdiff_t offset;
    int flags;
    const char *doc;
} member;

typedef struct words {
    char *text;
    size_t size;
} words;

__attribute__((format(printf, 2, 3))) static void say(words out, const char *format, ...)
{
    char more[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(more, sizeof more, format, arguments);
    va_end(arguments);
    size_t used = strlen(out.text), size = fm_text_fit(more, strlen(more), out.size - 1 - used);
    *(char *)mempcpy(out.text + used, more, size) = '\0';
}

static const char *short_name(const fm_object *type)
{
    const char *name = fm_type_name(type), *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static fm_object *key_of(fm_object *dict, const fm_object *wanted)
{
    fm_object *key, *value;
    long position = 0;
    for (int i = 0; fm_object_is(dict, FM_PY_DICT) && i < MOST_ENTRIES &&
                    fm_py.PyDict_Next(dict, &position, &key, &value);
         i++)
        if (value == wanted)
            return key;
    return NULL;
}

static int64_t index_of(const fm_object *sequence, const fm_object *wanted)
{
    for (int64_t i = 0; i < FM_MIN(fm_object_size(sequence), MOST_ENTRIES); i++)
        if (fm_object_items(sequence)[i] == wanted)
            return i;
    return FM_UNKNOWN;
}

/* From __slots__, or a field of a type in C. */
static const char *member_name(const fm_object *object, const fm_object *wanted)
{
    for (const fm_object *type = object->type; type; type = fm_object_at(type, FM_PY_TYPE_BASE))
        for (const member *each = (const member *)fm_word_at(type, FM_PY_TYPE_MEMBERS);
             each && each->name; each++)
            if ((each->type == MEMBER_OBJECT || each->type == MEMBER_OBJECT_EX) &&
                fm_object_at(object, each->offset) == wanted)
                return each->name;
    return NULL;
}

/* The text lasts as long as the object's attribute does. */
static const char *attribute_name(const fm_node *owner, const fm_object *wanted)
{
    if (owner->kind == FM_KIND_CLASS)
        return fm_object_text(key_of(fm_object_at(owner->object, FM_PY_TYPE_DICT), wanted));
    const char *name = member_name(owner->object, wanted);
    fm_object *dict = fm_census_instance_dict(owner->object);
    if (name || dict)
        return name ? name : fm_object_text(key_of(dict, wanted));
    if (fm_python.layout.minor == 10 || !fm_type_has(owner->type, FM_PY_MANAGED_DICT))
        return NULL;
    dict = fm_py.PyObject_GenericGetDict(owner->object, NULL); /* as vars() would make it */
    name = fm_object_text(key_of(dict, wanted));
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(dict);
    return name;
}

static bool say_closure(words out, const fm_node *function, int64_t index)
{
    fm_object *code = fm_py.PyObject_GetAttrString(function->object, "__code__");
    fm_object *names = code ? fm_py.PyObject_GetAttrString(code, "co_freevars") : NULL;
    const char *name = names && index >= 0 && index < fm_object_size(names)
                           ? fm_object_text(fm_object_items(names)[index])
                           : NULL;
    if (name)
        say(out, ".<closure>.%s", name);
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(names);
    fm_py.Py_DecRef(code);
    return name != NULL;
}

static bool say_key(words out, fm_object *key, bool as_attribute)
{
    const char *text = fm_object_text(key);
    if (text && as_attribute) {
        say(out, ".%s", text);
    } else if (text) {
        int size = (int)fm_text_fit(text, strlen(text), KEY_MAX);
        say(out, "['%.*s%s']", size, text, text[size] ? "..." : "");
    } else if (fm_object_is(key, FM_PY_INT)) {
        say(out, "[%lld]", fm_py.PyLong_AsLongLong(key));
        fm_py.PyErr_Clear();
    } else {
        say(out, "[...]");
    }
    return true;
}

/* torch.nn.Module shows the entries of these dicts as attributes. */
static bool is_module_table(const char *name)
{
    return strcmp(name, "_modules") == 0 || strcmp(name, "_parameters") == 0 ||
           strcmp(name, "_buffers") == 0;
}

/* Appends the step from `owner` to its part. `*hidden` carries over that the last went unsaid. */
static bool say_step(words out, bool *hidden, const fm_census *census, const fm_node *owner,
                     const fm_node *part)
{
    bool was_hidden = *hidden;
    *hidden = false;
    if (owner->kind == FM_KIND_CELL)
        return true;
    if (owner->kind == FM_KIND_DICT)
        return say_key(out, key_of(owner->object, part->object), was_hidden);
    if (owner->kind == FM_KIND_LIST || owner->kind == FM_KIND_TUPLE) {
        int64_t index = index_of(owner->object, part->object);
        if (was_hidden)
            return say_closure(out, &census->nodes[owner->parent], index);
        if (fm_known(index))
            say(out, "[%lld]", (long long)index);
        return fm_known(index);
    }
    const char *name = attribute_name(owner, part->object);
    if (!name && owner->kind == FM_KIND_FUNCTION && part->kind == FM_KIND_TUPLE)
        name = "__defaults__";
    *hidden = name && (owner->kind == FM_KIND_FUNCTION
                           ? strcmp(name, "__closure__") == 0
                           : part->kind == FM_KIND_DICT && is_module_table(name));
    if (name && !*hidden)
        say(out, ".%s", name);
    return name != NULL;
}

void fm_census_name(char *out, size_t size, const fm_census *census, uint32_t node)
{
    const fm_node *path[MOST_STEPS];
    size_t count = 0;
    fm_object *local = NULL; /* a suspended frame's variable is named as a running one's would be */
    do
        path[count++] = &census->nodes[node];
    while ((node = census->nodes[node].parent) != FM_NONE &&
           !(local = fm_census_local_name(census, path[count - 1])) && count < MOST_STEPS);

    const fm_node *root = path[--count];
    words name = {out, size};
    const char *module = fm_object_text(root->module),
               *variable = fm_object_text(local ? local : root->name);
    out[0] = '\0';
    say(name, "%s%s%s", module ? module : "", module ? "." : "",
        variable ? variable : short_name(root->type));
    for (bool hidden = false;
         count && say_step(name, &hidden, census, path[count], path[count - 1]);)
        count--;
}

static void say_noun(words out, const fm_node *node, bool plural)
{
    static const char *const nouns[] = {
        [FM_KIND_STR] = "string",    [FM_KIND_NUMPY] = "NumPy array", [FM_KIND_TENSOR] = "tensor",
        [FM_KIND_JAX] = "JAX array", [FM_KIND_CACHE] = "lru_cache",   [FM_KIND_OBJECT] = NULL};
    const char *noun = nouns[node->kind] ? nouns[node->kind] : short_name(node->type);
    bool proper = node->kind == FM_KIND_BYTES || node->kind == FM_KIND_OBJECT ||
                  (!nouns[node->kind] && plural && fm_type_has(node->type, FM_PY_HEAP_TYPE));
    say(out, "%s%s%s", noun, proper ? " object" : "", plural ? "s" : "");
}

/* An item that is like three quarters of those seen, or NULL. */
static const fm_node *typical_item(const fm_census *census, uint32_t container)
{
    const fm_node *candidate = NULL;
    int64_t lead = 0, seen = 0;
    for (const fm_node *each = &census->nodes[container + 1]; each < census->nodes + census->count;
         each++) {
        if (each->parent != container || each->key)
            continue;
        candidate = lead ? candidate : each;
        bool arrays = each->kind == candidate->kind && each->kind >= FM_KIND_NUMPY &&
                      each->kind <= FM_KIND_JAX;
        lead += arrays || each->type == candidate->type ? 1 : -1;
        seen++;
    }
    return 2 * lead >= seen ? candidate : NULL;
}

void fm_census_describe(char *out, size_t size, const fm_census *census, uint32_t index)
{
    const fm_node *node = &census->nodes[index];
    words text = {out, size};
    out[0] = '\0';
    const fm_node *owner = node->parent == FM_NONE ? NULL : &census->nodes[node->parent];
    const char *attribute = owner && owner->kind == FM_KIND_OBJECT && node->kind == FM_KIND_DICT
                                ? attribute_name(owner, node->object)
                                : NULL;
    if (attribute && is_module_table(attribute)) /* it goes by its module's name */
        say(text, "%s", short_name(owner->type));
    else if (node->kind != FM_KIND_GARBAGE)
        say_noun(text, node, false);
    if (!fm_kind_is_container(node->kind) || !node->items)
        return;
    say(text, "%s%lld ", out[0] ? " of " : "", (long long)node->items);
    const fm_node *item = node->kind == FM_KIND_CACHE ? NULL : typical_item(census, index);
    if (item)
        say_noun(text, item, node->items != 1);
    else
        say(text, node->items == 1 ? "item" : "items");
}
