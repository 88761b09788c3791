/* Loading an artifact, so that runtime/launch.h can run it. */
#ifndef EJ_RUNTIME_CODE_H
#define EJ_RUNTIME_CODE_H

#include "runtime/cuda/program.h"
#include "runtime/machine.h"
#include "runtime/overlap.h"
#include "runtime/slot.h"

typedef struct ej_code ej_code;

/* Copies what it needs of `stored`. Fails if that is malformed, or is for a better CPU than this
 * one. It borrows `machine` for as long as it lasts. */
ej_status ej_code_load(ej_span stored, ej_machine *machine, ej_code **code, ej_diag *diag);
void ej_code_destroy(ej_code *code);

/* Valid as long as the code. On x64 its image is the loaded one. */
const ej_artifact *ej_code_artifact(const ej_code *code);

/* Whether the arrays in `block` overlap as the code assumes: see ej_leaf. If they do not,
 * ej_overlap_find_groups says what code they need. */
bool ej_code_suits_overlap(ej_code *code, const void *block);

const ej_machine *ej_code_machine(const ej_code *code);

/* For CUDA; else NULL. */
ej_program *ej_code_program(const ej_code *code);

#endif
