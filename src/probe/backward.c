#include "probe/backward.h"

#include <limits.h>
#include <sys/prctl.h>

#include "probe/cpython.h"
#include "probe/peek.h"

enum {
    MAX_THREADS = 4096
};

/* torch::autograd::get_current_graph_task_id(), which is -1 outside a backward pass. */
static int (*current_task)(void);

static fm_role find_role(void)
{
    if (!fm_python.known)
        return FM_ROLE_PLAIN;
    /* An autograd thread gets a Python state when it starts, but only newer releases name it. */
    char name[17] = "";
    fm_frame top;
    prctl(PR_GET_NAME, name);
    if (strncmp(name, "pt_autograd", strlen("pt_autograd")) != 0 &&
        fm_stack_peek_top(&top, fm_python.this_thread()))
        return FM_ROLE_PLAIN;
    if (!current_task)
        current_task = fm_library_function("_ZN5torch8autograd25get_current_graph_task_idEv", NULL,
                                           FM_SEARCH_ALL);
    return current_task ? FM_ROLE_NATIVE : FM_ROLE_PLAIN;
}

int fm_backward_pass(void)
{
    if (fm_thread.role == FM_ROLE_UNKNOWN)
        fm_thread.role = find_role();
    if (fm_thread.role == FM_ROLE_PLAIN)
        return 0;
    int task = current_task();
    if (task < 0)
        return 0;
    fm_thread.role = FM_ROLE_AUTOGRAD;
    return task % INT_MAX + 1;
}

static bool same_frames(const fm_frames *a, const fm_frames *b)
{
    return a->count == b->count && memcmp(a->items, b->items, a->count * sizeof *a->items) == 0;
}

/* The thread's stack if it waits in `backward`, and is no autograd thread in a nested pass. */
static fm_stack waiting_stack(fm_backward *backward, fm_stacks *stacks, fm_writer *writer,
                              uintptr_t thread)
{
    fm_frame top;
    if (!fm_stack_peek_top(&top, thread) ||
        fm_code_peek_kind(&stacks->codes, top.code) != FM_CODE_BACKWARD)
        return FM_NO_STACK;

    fm_frames *frames = &backward->frames;
    fm_stack stack = FM_NO_STACK;
    fm_stack_read(frames, stacks, writer, thread, true);
    if (frames->count && frames->items[0].code == top.code &&
        fm_code_get(&stacks->codes, writer, frames->items[frames->count - 1].code, true).kind !=
            FM_CODE_FUNCTION)
        stack = fm_stack_resolve(stacks, writer, FM_NO_STACK, frames, true);

    fm_stack_read(&backward->again, stacks, writer, thread, true);
    if (same_frames(frames, &backward->again))
        return stack;
    /* It was running after all, so what we learnt may have come from freed memory. */
    fm_code_forget_all(&stacks->codes);
    return FM_NO_STACK;
}

static fm_stack search_threads(fm_backward *backward, fm_stacks *stacks, fm_writer *writer)
{
    fm_stack found = FM_NO_STACK;
    uintptr_t interpreter = fm_python.main_interpreter(), self = fm_python.this_thread();
    uintptr_t thread = interpreter ? fm_python.first_thread(interpreter) : 0;
    for (int i = 0; thread && i < MAX_THREADS; i++) {
        fm_stack stack =
            thread == self ? FM_NO_STACK : waiting_stack(backward, stacks, writer, thread);
        if (found.node == FM_NONE)
            found = stack;
        else if (stack.node != FM_NONE && stack.node != found.node)
            found.flags |= FM_LEDGER_SITE_INFERRED;
        thread = fm_read_word(thread + FM_PY_THREAD_NEXT, true);
    }
    return found;
}

fm_stack fm_backward_stack(fm_backward *backward, fm_stacks *stacks, fm_writer *writer, int pass)
{
    if (!pass)
        return search_threads(backward, stacks, writer);
    struct fm_pass *known = &backward->passes[(size_t)pass % FM_COUNT(backward->passes)];
    if (known->pass != pass)
        *known = (struct fm_pass){pass, 0, FM_NO_STACK};
    /* The thread may be running a hook of its own just now. Look again, ever less often. */
    if (known->stack.node == FM_NONE && __builtin_popcount(++known->misses) == 1)
        known->stack = search_threads(backward, stacks, writer);
    return known->stack;
}
