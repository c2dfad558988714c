/* Where a census starts: the user's modules, then the user's frames, then those of libraries.
 *
 * Each is walked before the next is added, and outer frames come first. An object thus has the same
 * name in every census, whichever function is running. Locals are read in place: up to 3.12,
 * f_locals would leave a copy behind that keeps deleted objects alive.
 */
#include "agent/census.h"
#include "base/user_code.h"

enum {
    MOST_THREADS = 256,
    MOST_FRAMES = 512,
    MOST_VARIABLES = 4096,
    MOST_FRAME_PARTS = 256,
    TAG_BITS = 3, /* of 3.14's references; both are set in what is a number and no object */
};

static void add_variable(fm_census *census, fm_object *name, fm_object *value, fm_object *module)
{
    if (value && fm_census_kind(NULL, census, value->type) == FM_KIND_CELL)
        value = fm_object_at(value, FM_PY_CELL_CONTENT);
    fm_node *node = fm_object_is(name, FM_PY_STR) ? fm_census_add(census, value, FM_NONE) : NULL;
    if (node) {
        node->name = name;
        node->module = module;
    }
}

static void add_globals(fm_census *census, fm_object *globals, fm_object *module)
{
    fm_object *name, *value;
    long position = 0;
    for (int i = 0; i < MOST_VARIABLES && fm_py.PyDict_Next(globals, &position, &name, &value);
         i++) {
        const char *text = fm_object_text(name);
        if (text && strncmp(text, "__", 2) != 0)
            add_variable(census, name, value, module);
    }
}

static bool is_users(fm_object *file)
{
    const char *path = fm_object_text(file);
    return path && fm_is_user_code(path);
}

/* runpy, exec, notebooks and spawned workers have globals that belong to no module. */
static void add_stray_globals(fm_census *census, fm_object *globals)
{
    if (globals != fm_module_globals("__main__") &&
        fm_census_first_sight(census, (uintptr_t)globals | 1))
        add_globals(census, globals, NULL);
}

void fm_census_from_function(fm_census *census, const fm_object *function)
{
    fm_object *globals = fm_object_at(function, FM_PY_FUNCTION_GLOBALS);
    if (fm_object_is(globals, FM_PY_DICT) && fm_census_first_sight(census, (uintptr_t)globals) &&
        is_users(fm_py.PyDict_GetItemString(globals, "__file__")))
        add_stray_globals(census, globals);
}

static fm_object *globals_of(fm_census *census, fm_object *module)
{
    fm_object *base;
    bool plain = fm_census_kind(&base, census, module->type) == FM_KIND_SKIPPED &&
                 strcmp(fm_type_name(base), "module") == 0;
    return plain ? fm_object_at(module, FM_PY_MODULE_DICT) : NULL;
}

static void from_modules(fm_census *census)
{
    fm_object *modules = fm_py.PyImport_GetModuleDict(), *name, *module;
    fm_object *main = fm_module_globals("__main__"), *file = fm_py.Py_BuildValue("s", "__file__");
    /* Every function refers to its module's globals, and must not lead the walk into them. */
    fm_census_first_sight(census, (uintptr_t)modules);
    for (long position = 0; fm_py.PyDict_Next(modules, &position, &name, &module);)
        if (globals_of(census, module))
            fm_census_first_sight(census, (uintptr_t)globals_of(census, module));
    if (main)
        add_globals(census, main, NULL);
    for (long position = 0; file && fm_py.PyDict_Next(modules, &position, &name, &module);) {
        fm_object *globals = globals_of(census, module);
        if (globals && globals != main && is_users(fm_py.PyDict_GetItem(globals, file)))
            add_globals(census, globals, fm_object_is(name, FM_PY_STR) ? name : NULL);
    }
    fm_py.Py_DecRef(file);
    fm_census_walk(census);
}

typedef struct frame_parts {
    size_t count;
    const fm_object *items[MOST_FRAME_PARTS];
} frame_parts;

static int note_part(fm_object *object, void *context)
{
    frame_parts *parts = context;
    parts->items[parts->count++] = object;
    return parts->count == MOST_FRAME_PARTS;
}

static bool has_part(const frame_parts *parts, const fm_object *object)
{
    for (size_t i = 0; i < parts->count; i++)
        if (parts->items[i] == object)
            return true;
    return false;
}

static fm_object *code_of(uintptr_t frame)
{
    const fm_cpython_layout *layout = &fm_python.layout;
    if (layout->frame_owner &&
        ((const uint8_t *)frame)[layout->frame_owner] >= FM_PY_FIRST_SHIM_OWNER)
        return NULL;
    fm_object *code =
        (fm_object *)(fm_read_word(frame + layout->frame_code, false) & ~(uintptr_t)TAG_BITS);
    return code && (uintptr_t)code->type == fm_python.code_type ? code : NULL;
}

/* A frame that has ended may have stale pointers, so of its locals only `alive` count. */
static void from_frame(fm_census *census, uintptr_t frame, bool users, const frame_parts *alive)
{
    const fm_cpython_layout *layout = &fm_python.layout;
    fm_object *code = code_of(frame);
    if (!code || is_users(fm_object_at(code, layout->code_file)) != users ||
        fm_agent_clock() > census->deadline)
        return;
    fm_object *globals = alive ? NULL : fm_object_at((void *)frame, layout->frame_globals);
    if (users && fm_object_is(globals, FM_PY_DICT))
        add_stray_globals(census, globals);
    const uintptr_t *slot = (const uintptr_t *)(frame + layout->frame_locals);
    for (size_t i = 0; i < FM_COUNT(layout->code_variables) && layout->code_variables[i]; i++) {
        fm_object *names = fm_object_at(code, layout->code_variables[i]);
        for (int64_t j = 0; j < fm_object_size(names); j++, slot++) {
            fm_object *value = (fm_object *)(*slot & ~(uintptr_t)TAG_BITS);
            if ((*slot & TAG_BITS) != TAG_BITS && (!alive || has_part(alive, value)))
                add_variable(census, fm_object_items(names)[j], value, NULL);
        }
    }
    fm_census_walk(census);
}

fm_object *fm_census_local_name(const fm_census *census, const fm_node *part)
{
    const fm_cpython_layout *layout = &fm_python.layout;
    const fm_node *owner = &census->nodes[part->parent];
    uintptr_t frame = (uintptr_t)owner->object;
    if (layout->minor > 10 && owner->kind == FM_KIND_GENERATOR)
        frame += FM_PY_GENERATOR_FRAME + (layout->minor == 11 ? sizeof(void *) : 0);
    else if (layout->minor > 10 || owner->kind != FM_KIND_OBJECT ||
             fm_type_has(owner->type, FM_PY_HEAP_TYPE) ||
             strcmp(fm_type_name(owner->type), "frame") != 0)
        return NULL;
    /* One that has finished has a stale pointer to its code. */
    frame_parts alive = {0};
    fm_object_traverse(owner->object, note_part, &alive);
    fm_object *code =
        (fm_object *)(fm_read_word(frame + layout->frame_code, false) & ~(uintptr_t)TAG_BITS);
    if (!has_part(&alive, code) || (uintptr_t)code->type != fm_python.code_type ||
        !is_users(fm_object_at(code, layout->code_file)))
        return NULL;
    const uintptr_t *slot = (const uintptr_t *)(frame + layout->frame_locals);
    for (size_t i = 0; i < FM_COUNT(layout->code_variables) && layout->code_variables[i]; i++) {
        fm_object *names = fm_object_at(code, layout->code_variables[i]);
        for (int64_t j = 0; j < fm_object_size(names); j++, slot++)
            if ((*slot & ~(uintptr_t)TAG_BITS) == (uintptr_t)part->object)
                return fm_object_items(names)[j];
    }
    return NULL;
}

static void from_thread(fm_census *census, uintptr_t thread, bool users)
{
    const fm_cpython_layout *layout = &fm_python.layout;
    uintptr_t frames[MOST_FRAMES], frame = fm_read_word(thread + layout->thread_frame, false);
    if (frame && layout->cframe_frame >= 0)
        frame = fm_read_word(frame + (size_t)layout->cframe_frame, false);
    size_t count = 0; /* the ring keeps the outermost */
    for (; frame && count < FM_STACK_WALKED;
         frame = fm_read_word(frame + layout->frame_caller, false))
        frames[count++ % MOST_FRAMES] = frame;
    for (size_t i = 0; i < FM_MIN(count, MOST_FRAMES); i++)
        from_frame(census, frames[(count - 1 - i) % MOST_FRAMES], users, NULL);
}

/* The exception that ended the program keeps its frames, and they keep what filled the memory. */
static void from_traceback(fm_census *census, bool users)
{
    fm_object *entry = fm_last_traceback();
    for (int i = 0; entry && i < MOST_FRAMES;
         i++, entry = fm_object_at(entry, FM_PY_TRACEBACK_NEXT)) {
        fm_object *frame = fm_object_at(entry, FM_PY_TRACEBACK_FRAME);
        if (!frame)
            continue;
        frame_parts alive = {0};
        fm_object_traverse(frame, note_part, &alive);
        if (alive.count)
            from_frame(census,
                       fm_python.layout.frame_owner ? fm_word_at(frame, FM_PY_FRAME_DATA)
                                                    : (uintptr_t)frame,
                       users, &alive);
    }
}

/* The one library global that users fill without knowing: pyplot's table of open figures. */
static void from_pyplot(fm_census *census)
{
    fm_object *globals = fm_module_globals("matplotlib._pylab_helpers"), *name, *value;
    for (long position = 0; globals && fm_py.PyDict_Next(globals, &position, &name, &value);) {
        const char *text = fm_object_text(name);
        if (text && strcmp(text, "Gcf") == 0)
            add_variable(census, name, value, NULL);
    }
    fm_census_walk(census);
}

void fm_census_from_variables(fm_census *census)
{
    from_modules(census);
    uintptr_t threads[MOST_THREADS], thread = fm_python.first_thread(fm_python.main_interpreter());
    size_t count = 0; /* the newest comes first, so the ring keeps the oldest */
    for (; thread; thread = fm_read_word(thread + FM_PY_THREAD_NEXT, false))
        threads[count++ % MOST_THREADS] = thread;
    for (int users = 1; users >= 0; users--) {
        from_traceback(census, users);
        for (size_t i = 0; i < FM_MIN(count, MOST_THREADS); i++)
            from_thread(census, threads[(count - 1 - i) % MOST_THREADS], users);
        if (users)
            from_pyplot(census);
    }
    fm_census_walk_parameters(census);
}
