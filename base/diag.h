/* Filling in an ej_diag. Every function accepts NULL for it. */
#ifndef EJ_BASE_DIAG_H
#define EJ_BASE_DIAG_H

#include <stdarg.h>

#include "base/bytes.h"
#include "emberjit/emberjit.h"

#define EJ_TRY(call)                        \
    do {                                    \
        ej_status tried_ = (call);          \
        if (tried_ != EJ_OK) return tried_; \
    } while (0)

/* Both give `status`, and clear the location. */
ej_status ej_fail(ej_diag *diag, ej_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
ej_status ej_vfail(ej_diag *diag, ej_status status, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/* Appends the line of the UTF-8 `text` that `location` names, and a line of carets under its span.
 * Lines end in LF or CRLF. Of a very long line, only the part around the span is shown. */
void ej_quote_source(ej_bytes *out, ej_span text, ej_location location);

/* Rewrites the message as "file:line:column: message", followed by the quoted source. Does nothing
 * when the location is unknown. */
void ej_diag_quote(ej_diag *diag, const char *file_name, ej_span text);

#endif
