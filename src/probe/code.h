/* Python code objects: their names, copied into the ledger while they are alive, and their lines.
 * `foreign` marks one that only another thread keeps alive. */
#pragma once

#include "ledger/writer.h"

typedef enum fm_code_kind {
    FM_CODE_PLAIN,
    FM_CODE_HIDDEN,   /* generated, or no code object at all */
    FM_CODE_COMMAND,  /* the body of `python -c` if it is outermost, else of an exec() */
    FM_CODE_IMPORT,   /* part of importlib */
    FM_CODE_BACKWARD, /* calls PyTorch's autograd engine */
    FM_CODE_FUNCTION  /* where that engine calls a custom Function */
} fm_code_kind;

typedef struct fm_code {
    uint32_t file, function; /* the ledger's names */
    fm_code_kind kind;
} fm_code;

typedef struct fm_codes {
    fm_table by_address;
    uint32_t deaths; /* when it moves, whatever else is keyed by a code's address is stale */
    /* Room to decode a code's names, too large for a small thread's stack. */
    char file[FM_LEDGER_NAME_MAX], function[256];
} fm_codes;

/* Keeps the source that `python -c` was given, if the process's arguments have one. It tells the
 * program's own "<string>" frames from generated ones. */
void fm_code_find_command(char **arguments);

fm_code fm_code_get(fm_codes *codes, fm_writer *writer, uintptr_t address, bool foreign);
/* Remembers nothing, so `address` may be anything. */
fm_code_kind fm_code_peek_kind(fm_codes *codes, uintptr_t address);

/* The line of a frame's `position` in the code, or FM_UNKNOWN if its body has not begun. */
int fm_code_line(uintptr_t address, uintptr_t position, bool foreign);

void fm_code_forget(fm_codes *codes, uintptr_t address);
void fm_code_forget_all(fm_codes *codes);
