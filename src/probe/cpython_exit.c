/* An `atexit` callback that ends the stack walks before finalisation frees the state of daemon
 * threads, and freezes `at_end` while the program's globals are still alive.
 *
 * Installing it needs the GIL, hence a pending call. That call runs no Python code, not even an
 * import: so it cannot disturb `site`, meet a signal handler's exception or show in a profile.
 * If the main thread never gets to it, finalisation runs it just before the `atexit` callbacks.
 */
#include <dlfcn.h>

#include "probe/cpython.h"
#include "probe/peek.h"
#include "probe/tracer.h"

/* PyMethodDef and struct _inittab, whose layouts have never changed. */
typedef struct method {
    const char *name;
    void *function;
    int flags;
    const char *doc;
} method;

typedef struct builtin_module {
    const char *name;
    const void *(*definition)(void);
} builtin_module;

enum {
    TAKES_KEYWORDS = 3,
    TAKES_NOTHING = 4
};

static struct {
    int (*is_initialized)(void);
    int (*add_pending_call)(int (*call)(void *), void *argument);
    void *(*new_function)(const method *definition, void *self, void *module);
    void *(*build_value)(const char *format, ...);
    void (*release)(void *object);
    void (*clear_error)(void);
    builtin_module **modules;
} api;

static bool requested;

bool fm_cpython_exit_init(void *handle)
{
    return (api.is_initialized = dlsym(handle, "Py_IsInitialized")) &&
           (api.add_pending_call = dlsym(handle, "Py_AddPendingCall")) &&
           (api.new_function = dlsym(handle, "PyCFunction_NewEx")) &&
           (api.build_value = dlsym(handle, "Py_BuildValue")) &&
           (api.release = dlsym(handle, "Py_DecRef")) &&
           (api.clear_error = dlsym(handle, "PyErr_Clear")) &&
           (api.modules = dlsym(handle, "PyImport_Inittab"));
}

static void *at_exit(void *self, void *unused)
{
    (void)self, (void)unused;
    if (fm_python.agent.finish)
        fm_python.agent.finish();
    fm_tracer_end();
    return api.build_value("");
}

/* The C function behind atexit.register. It keeps its state in the interpreter, not the module. */
static const method *find_register(void)
{
    const builtin_module *module = *api.modules;
    while (module->name && strcmp(module->name, "atexit") != 0)
        module++;
    const void *definition = module->name ? module->definition() : NULL;
    const method *entry =
        definition ? (const method *)fm_word_at(definition, FM_PY_MODULE_METHODS) : NULL;
    for (; entry && entry->name; entry++)
        if (strcmp(entry->name, "register") == 0 && entry->flags == TAKES_KEYWORDS)
            return entry;
    return NULL;
}

static int install(void *unused)
{
    (void)unused;
    static const method callback = {"floodmark_at_exit", at_exit, TAKES_NOTHING, NULL};
    const method *entry = find_register();
    if (!entry)
        return 0;
    void *(*add)(void *module, void *arguments, void *keywords) = entry->function;
    void *arguments = api.build_value("(N)", api.new_function(&callback, NULL, NULL));
    void *result = arguments ? add(NULL, arguments, NULL) : NULL;
    if (!result) {
        api.clear_error();
        __atomic_store_n(&requested, false, __ATOMIC_RELAXED);
    } else if (fm_python.agent.install) {
        fm_python.agent.install();
    }
    api.release(result);
    api.release(arguments);
    return 0;
}

void fm_cpython_watch_exit(void)
{
    if (__atomic_load_n(&requested, __ATOMIC_RELAXED) || !api.is_initialized() ||
        __atomic_exchange_n(&requested, true, __ATOMIC_RELAXED))
        return;
    if (api.add_pending_call(install, NULL) != 0)
        __atomic_store_n(&requested, false, __ATOMIC_RELAXED);
}
