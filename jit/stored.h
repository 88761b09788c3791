/* What this layer keeps in the store besides artifacts, in the encodings of base/bytes.h. Readers
 * give false for malformed input, and what they give points into it. */
#ifndef EJ_JIT_STORED_H
#define EJ_JIT_STORED_H

#include "jit/miss.h"

/* Lines are kept here and not in the artifact, so that moving a kernel within its file compiles
 * nothing. */
typedef struct {
    ej_hash id;        /* of its artifact */
    ej_span locations; /* the ej_location of each of that artifact's sites */
    ej_span record;    /* the front end's */
} ej_manifest;

void ej_manifest_write(const ej_manifest *manifest, ej_bytes *out);
bool ej_manifest_read(ej_span stored, ej_manifest *manifest);

/* What an artifact was compiled from. */
typedef struct {
    const char *ir; /* as kernel text, after the passes */
    ej_span bitcode;
} ej_stages;

void ej_stages_write(const ej_stages *stages, ej_bytes *out);
bool ej_stages_read(ej_span stored, ej_stages *stages);

void ej_facts_write(const ej_fact_list *facts, ej_bytes *out);
bool ej_facts_read(ej_span stored, ej_arena *arena, ej_fact_list *facts);

#endif
