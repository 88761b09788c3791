/* The formats of prints and checks: text with printf's conversions of numbers, such as "%5.2f", and
 * no length modifiers. Each value is 64 bits: a double for a float conversion, else an integer. */
#ifndef EJ_BASE_FORMAT_H
#define EJ_BASE_FORMAT_H

#include "base/bytes.h"

/* The length of the conversion at `text`, which starts with '%'; 0 if it is not a valid one. Widths
 * and precisions have at most three digits. */
size_t ej_conversion_size(const char *text);

/* Whether a conversion that ends in this letter takes a float. */
bool ej_conversion_takes_float(char letter);

/* With no values, `format` is plain text. Otherwise "%%" is a percent sign, and a conversion that
 * is not valid or has no value stays as it is. */
void ej_format_values(ej_bytes *out, const char *format, const uint64_t *values, size_t count);

/* No call of ej_format_values with this format appends more. */
size_t ej_format_most_bytes(const char *format, size_t count);

#endif
