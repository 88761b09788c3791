#include "runtime/launch.h"

#include <stdlib.h>
#include <string.h>

#include "base/diag.h"
#include "base/hash.h"
#include "runtime/cpu/tasks.h"
#include "runtime/cuda/stage.h"
#include "runtime/fault.h"
#include "runtime/loaded.h"
#include "runtime/sole_thread.h"

/* Bundles replay their random numbers, so this is part of the kernel ABI. */
static uint64_t next_seed(ej_random_state *random) {
    uint64_t state[] = {(uint64_t)random->seed, random->position++};
    return ej_hash_span((ej_span){state, sizeof state}).low;
}

/* ---- Long runs, and taking turns ---- */

/* One that has not entered has kept other launches out until now, so none can be in its way. */
void ej_run_begin_long(ej_run *run) {
    ej_launcher *launcher = run->launcher;
    if (launcher->is_long) return;
    launcher->is_long = true;
    if (run->takes_turn && !run->updater.has_entered) ej_updater_enter(&run->updater);
    if (run->is_sole) ej_sole_thread_leave();
    run->is_sole = false;
    if (launcher->hooks->begin_long_run) launcher->hooks->begin_long_run(launcher);
}

static void prepare_to_poll(ej_watch *watch) { ej_run_begin_long((ej_run *)watch); }

/* Gives false if it is interrupted while it waits. */
__attribute__((noinline)) static bool await_turn(ej_run *run) {
    ej_run_begin_long(run);
    while (!ej_updater_await_turn(&run->updater))
        if (ej_watch_poll(&run->watch)) return false;
    return true;
}

/* A launch that keeps the others out, by the GIL or as the sole thread, need not enter while no
 * other has. */
static inline bool take_turn(const ej_code *code, ej_run *run) {
    const ej_launch_hooks *hooks = run->launcher->hooks;
    if (!code->updates_arrays || hooks->owns_arrays) return true;
    run->takes_turn = true;
    run->updater = (ej_updater){&code->artifact, code->program ? NULL : run->launcher->block};
    run->is_sole = !hooks->begin_long_run && ej_sole_thread_enter();
    if (run->is_sole || (hooks->begin_long_run && !ej_updaters_exist())) return true;
    return ej_updater_enter(&run->updater) || await_turn(run);
}

/* ---- On a GPU ---- */

typedef ej_status stream_joiner(ej_device *device, void *stream, ej_diag *diag);

static ej_status join_streams(const ej_code *code, const ej_launcher *launcher, stream_joiner *join,
                              ej_diag *diag) {
    for (uint32_t i = 0; launcher->origins && i < code->artifact.leaves.count; i++)
        if (launcher->origins[i].has_stream)
            EJ_TRY(join(code->machine->device, launcher->origins[i].stream, diag));
    return EJ_OK;
}

__attribute__((noinline)) static ej_status enqueue(ej_code *code, ej_run *run, ej_diag *diag) {
    enum { MOST_UNREPORTED_LAUNCHES = 64 };
    ej_launcher *launcher = run->launcher;
    const ej_machine *machine = code->machine;
    const ej_artifact *artifact = &code->artifact;
    bool has_host_arrays = false;
    bool waits = artifact->results.count || artifact->prints || artifact->repeats ||
                 launcher->must_wait || machine->always_waits;
    for (uint32_t i = 0; launcher->origins && i < artifact->leaves.count; i++) {
        const ej_array_origin *origin = &launcher->origins[i];
        has_host_arrays |= origin->is_on_host;
        waits |= origin->is_on_host || (origin->is_foreign && !origin->has_stream);
    }
    /* The device runs one kernel at a time, but an array of the host is copied there and back. */
    if (has_host_arrays && !take_turn(code, run)) return EJ_OK;
    EJ_EACH(task, artifact->tasks)
        if (task->is_held_back)
            ej_code_note_length(code, task, ej_grid_guess(&task->grid, launcher->block), 0, run);
    EJ_TRY(join_streams(code, launcher, ej_device_follow, diag));
    if (waits) ej_run_begin_long(run);
    EJ_TRY(has_host_arrays ? ej_stage_launch(machine, code->program, artifact, launcher->block,
                                             launcher->origins, diag)
                           : ej_program_launch(code->program, launcher->block, waits,
                                               &machine->interrupt, diag));
    uint64_t launches_since;
    launcher->is_report_due = ej_device_has_fault(machine->device, &launches_since) &&
                              (waits || launches_since >= MOST_UNREPORTED_LAUNCHES);
    return join_streams(code, launcher, ej_device_lead, diag);
}

/* ---- Output and faults ---- */

/* Long text goes in pieces of whole lines, since a hook may copy each. */
static char *end_of_piece(char *text) {
    enum { PIECE_BYTES = 64 << 10 };
    char *end = text + 1;
    while (*end && *end != EJ_SITE_MARK && (end - text < PIECE_BYTES || end[-1] != '\n')) end++;
    return end;
}

static void write_output(const ej_artifact *artifact, ej_launcher *launcher, char *text) {
    for (char *rest; *text; text = rest) {
        size_t site = *text == EJ_SITE_MARK ? strtoul(text + 1, &rest, 10) : SIZE_MAX;
        if (site < artifact->sites.count && *rest == EJ_SITE_MARK) {
            const char *message = artifact->sites.items[site].message;
            launcher->hooks->write(launcher, (ej_span){message, strlen(message)}, (uint32_t)site);
            rest++;
        } else {
            rest = end_of_piece(text);
            launcher->hooks->write(launcher, (ej_span){text, (size_t)(rest - text)}, EJ_NO_SITE);
        }
    }
}

static ej_status describe_fault(const ej_artifact *artifact, ej_launcher *launcher, ej_diag *diag) {
    const ej_block_header *header = launcher->block;
    if (header->fault_site == EJ_INTERRUPTED)
        return ej_fail(diag, EJ_ERROR_INTERRUPTED, "interrupted");
    if (header->fault_site == EJ_NO_ROOM_TO_PRINT)
        return ej_fail(diag, EJ_ERROR_MEMORY,
                       "%s has printed more than there is memory for, and was stopped; its text is "
                       "held until it ends, so print less in one launch",
                       artifact->name);
    if (header->fault_site == EJ_NO_ROOM_FOR_STACK)
        return ej_fail(diag, EJ_ERROR_MEMORY, "there is no memory for the stack of %s",
                       artifact->name);
    launcher->site = header->fault_site - 1;
    const ej_site *site = &artifact->sites.items[launcher->site];
    size_t slot = site->status == EJ_ERROR_INDEX && site->leaf >= 0
                      ? artifact->leaves.items[site->leaf].offset
                      : 0;
    const char *extents = (const char *)header + slot + ej_slot_extent_offset(0);
    return ej_fault_describe(artifact, launcher->site, header->fault_values,
                             (const int32_t *)extents, diag);
}

/* Out of line, since most launches are short, print nothing and succeed. */
__attribute__((noinline)) static ej_status finish(const ej_code *code, const ej_run *run,
                                                  ej_status status, ej_diag *diag) {
    ej_launcher *launcher = run->launcher;
    ej_block_header *header = launcher->block;
    if (launcher->is_long && launcher->hooks->end_long_run) launcher->hooks->end_long_run(launcher);
    if (header->output.data && launcher->hooks->write)
        write_output(&code->artifact, launcher, header->output.data);
    ej_bytes_fini(&header->output);
    if (run->held_back && launcher->hooks->warn_of_order)
        launcher->hooks->warn_of_order(launcher, run->held_back - 1);
    launcher->site = EJ_NO_SITE;
    if (status != EJ_OK || !header->fault_site) return status;
    return describe_fault(&code->artifact, launcher, diag);
}

ej_status ej_code_launch(ej_code *code, ej_launcher *launcher, ej_diag *diag) {
    ej_block_header *header = memset(launcher->block, 0, offsetof(ej_block_header, fault_values));
    if (code->artifact.uses_seed) header->launch.seed = next_seed(&code->machine->random);
    ej_run run; /* zeroing all of it would add half to the time of a short launch */
    run.watch = (ej_watch){&header->fault_site, &code->machine->interrupt, prepare_to_poll,
                           ej_this_thread()};
    run.launcher = launcher;
    run.held_back = run.takes_turn = run.is_sole = 0;
    ej_status status = EJ_OK;
    if (code->program)
        status = enqueue(code, &run, diag);
    else if (take_turn(code, &run))
        ej_tasks_run(code, &run);
    if (run.is_sole) ej_sole_thread_leave();
    if (run.takes_turn && run.updater.has_entered) ej_updater_leave(&run.updater);
    if (status == EJ_OK && !launcher->is_long && !run.held_back && !header->fault_site &&
        !header->output.data)
        return EJ_OK;
    return finish(code, &run, status, diag);
}
