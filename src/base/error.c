#include "base/error.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

static _Thread_local char message[1024];

const char *fm_error_message(void)
{
    return message;
}

void fm_error_set(int cause, const char *format, ...)
{
    int saved = errno;
    char text[sizeof message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (cause) {
        size_t length = strlen(text);
        snprintf(text + length, sizeof text - length, ": %s", strerror(cause));
    }
    /* Messages quote file names, and end up on terminals. */
    fm_text_printable(message, sizeof message, text);
    errno = saved;
}
