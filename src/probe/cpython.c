#include "probe/cpython.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "probe/peek.h"
#include "probe/tracer.h"

fm_cpython fm_python;

static void (*free_code)(void *code);

/* A new code object often takes a dead one's address, and even its strings' addresses. Hearing of
 * each death keeps the caches exact, and spares every walk from comparing names. */
static void forget_and_free_code(void *code)
{
    fm_visit visit;
    if (fm_tracer_enter(&visit)) {
        fm_code_forget(&visit.tracer->stacks.codes, (uintptr_t)code);
        fm_tracer_leave(&visit);
    }
    free_code(code);
}

/* "3.12.1 (main, ..." or "3.14.0rc2 ...". */
static uint32_t parse_version(const char *text)
{
    uint32_t version = 0;
    char *rest = NULL;
    for (int shift = 24; shift > 0; shift -= 8, text = rest + (*rest == '.'))
        version |= (uint32_t)(strtoul(text, &rest, 10) & 0xff) << shift;
    uint32_t level = *rest == 'a' ? 0xa : *rest == 'b' ? 0xb : *rest == 'r' ? 0xc : 0xf;
    if (level != 0xf)
        version |= strtoul(rest + 1 + (level == 0xc), NULL, 10) & 0xf;
    return version | level << 4;
}

/* Free-threaded and reference-tracing builds have a longer object header, so they fail this. */
static bool code_type_fits(const void *type, const fm_cpython_layout *layout)
{
    uintptr_t size = fm_word_at(type, FM_PY_TYPE_BASICSIZE);
    if (layout->code_instructions ? size != layout->code_instructions : size > 1024)
        return false;
    const char *name = (const char *)fm_word_at(type, FM_PY_TYPE_NAME);
    return name && strcmp(name, "code") == 0;
}

static bool learn_layout(void *handle, uint32_t version)
{
    const fm_cpython_layout *layout = NULL;
    for (size_t i = 0; i < FM_COUNT(fm_cpython_layouts); i++)
        if (version >> 16 == (0x300U | fm_cpython_layouts[i].minor))
            layout = &fm_cpython_layouts[i];
    /* Offsets are frozen from the first release candidate on. */
    if (!layout || (version & 0xf0) < 0xc0 || sizeof(void *) != 8 ||
        __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
        return false;
    char *code_type = dlsym(handle, "PyCode_Type");
    fm_python.this_thread = dlsym(handle, "PyGILState_GetThisThreadState");
    fm_python.is_finalizing =
        dlsym(handle, layout->minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing");
    fm_python.main_interpreter = dlsym(handle, "PyInterpreterState_Main");
    fm_python.first_thread = dlsym(handle, "PyInterpreterState_ThreadHead");
    if (!code_type || !code_type_fits(code_type, layout) || !fm_python.this_thread ||
        !fm_python.is_finalizing || !fm_python.main_interpreter || !fm_python.first_thread ||
        !fm_cpython_exit_init(handle))
        return false;
    fm_python.layout = *layout;
    fm_python.code_type = (uintptr_t)code_type;

    void (**dealloc)(void *) = (void (**)(void *))(code_type + FM_PY_TYPE_DEALLOC);
    free_code = *dealloc;
    __atomic_store_n(dealloc, forget_and_free_code, __ATOMIC_RELEASE);
    return true;
}

bool fm_cpython_attach(void *handle)
{
    static bool attached;
    const char *(*version_text)(void) = dlsym(handle, "Py_GetVersion");
    bool first = version_text && !__atomic_exchange_n(&attached, true, __ATOMIC_ACQ_REL);
    if (first) {
        fm_python.version = parse_version(version_text());
        fm_python.arena_bytes = fm_python.version >= 0x030a0000 ? FM_MIB : 256 * FM_KIB;
        fm_library_at(&fm_python.library, (uintptr_t)version_text);
        __atomic_store_n(&fm_python.known, learn_layout(handle, fm_python.version),
                         __ATOMIC_RELEASE);
    }
    dlerror(); /* the job must not find our failed look-ups there */
    return first;
}
