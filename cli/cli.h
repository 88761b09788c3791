/* What the parts of the `emberjit` command share. It uses the public API alone. */
#ifndef EJ_CLI_H
#define EJ_CLI_H

#include <emberjit/emberjit.h>
#include <stdio.h>

/* ---- Commands ---- */

typedef struct {
    const char *text; /* NAME=FILE */
    bool is_input;
} ej_port_flag;

typedef struct {
    ej_options options;
    const char *operand; /* NULL if there is none */
    bool as_json, zeroes;
    const char *stages;
    ej_emit_kind stage; /* the same, for a command that reads the cache */
    const char *kernel_name;
    ej_prune_rule rule;
    const char *target; /* NULL if there is none */
    int64_t ticks;      /* 0 if there is none */
    bool describes, zeroes_inputs;
    ej_port_flag *port_flags;
    size_t port_flag_count;
} ej_request;

/* Prints its result, or gives false and a message. */
typedef bool ej_command(const ej_request *request, ej_context *context, ej_diag *diag);

ej_command ej_command_stats, ej_command_list, ej_command_show, ej_command_why, ej_command_verify,
    ej_command_prune, ej_command_clear, ej_command_export, ej_command_import, ej_command_run;

/* Gives false. */
bool ej_cli_fail(ej_diag *diag, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* ---- Output (print.c) ---- */

/* Escapes as JSON does, which also keeps a name from sending commands to a terminal. A byte that is
 * not part of UTF-8 becomes a lone surrogate, as in Python's file names. */
void ej_print_escaped(const char *text);

/* The same, but for a message or a listing of code: it leaves lines, tabs, quotes and backslashes.
 */
void ej_print_lines(FILE *stream, const char *text);

/* The members of a JSON object, each with the brace or comma before it. `text` may be NULL. */
void ej_json_text(const char *name, const char *text);
void ej_json_count(const char *name, uint64_t value);
void ej_json_real(const char *name, double value);
void ej_json_flag(const char *name, bool value);
void ej_json_name(const char *name); /* of an object or a list, which comes next */

/* Ends the object, and the line too if it is the outermost. */
void ej_json_end(void);

/* Starts the next item of a list, and counts it in `printed`; ends the list. */
void ej_json_item(size_t *printed);
void ej_json_end_list(size_t printed);

typedef struct {
    char text[32];
} ej_short_text;

ej_short_text ej_format_time(int64_t unix_s);
ej_short_text ej_format_size(uint64_t bytes);

#endif
