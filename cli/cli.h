/* What the parts of the `emberjit` command share. It uses the public API alone. */
#ifndef EJ_CLI_H
#define EJ_CLI_H

#include <emberjit/emberjit.h>

typedef ej_status ej_cache_command(ej_context *context, bool as_json, ej_diag *diag);

ej_cache_command ej_command_stats, ej_command_list, ej_command_clear;

#endif
