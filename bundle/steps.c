#include "bundle/steps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/transfer.h"

enum {
    MOST_ARENA_BYTES = 1 << 30, /* of argument blocks and steps: about two million launches */
    MOST_REACH_BYTES = 1 << 24,
    MOST_DIRECT_COPY_BYTES = 1 << 16 /* which no other thread could help with */
};

enum { ARGUMENT_UNUSED, ARGUMENT_VALUE, ARGUMENT_VIEW };

/* ---- Loading ---- */

typedef struct {
    ej_reader reader;
    const ej_stage_file *file;
    ej_use *uses;
    ej_machine *machine;
    ej_arena *arena;
    ej_steps *steps;
} loading;

static void require(loading *in, bool condition) { in->reader.failed |= !condition; }

static ej_status load_code(loading *in, const char *stage_name, ej_diag *diag) {
    ej_step_code *code = EJ_NEW(in->arena, ej_step_code, 1);
    code->stage_name = stage_name;
    EJ_PUSH(in->arena, in->steps->codes, code);
    ej_span artifact = ej_read_blob(&in->reader);
    for (uint32_t left = ej_read_count(&in->reader); left && !in->reader.failed; left--) {
        const char *place = ej_read_string(&in->reader);
        EJ_PUSH(in->arena, code->places, ej_arena_copy(in->arena, place, strlen(place) + 1));
    }
    ej_status status = ej_code_load(artifact, in->machine, &code->code, diag);
    if (status == EJ_ERROR_INTERNAL) status = EJ_ERROR_ARGUMENT; /* here the file is at fault */
    if (status == EJ_OK && in->machine->device)
        ej_program_set_owner(ej_code_program(code->code), code);
    return status;
}

/* `left_bytes` is how much of the buffer follows it. */
static ej_buffer_position read_place(loading *in, uint64_t *left_bytes) {
    uint32_t buffer = ej_read_index(&in->reader, in->file->buffers.count);
    uint64_t size = in->reader.failed ? 0 : in->file->buffers.items[buffer].size_bytes;
    ej_buffer_position place = {&in->uses[buffer], ej_read_size(&in->reader, size)};
    *left_bytes = size - place.offset_bytes;
    return place;
}

static bool has_layout(const ej_artifact *artifact, const ej_leaf *leaf, ej_array view) {
    view.on_device &= artifact->assumes_disjoint; /* or else the code assumes no wide alignment */
    ej_layout found = ej_array_class(&view, leaf->type.rank);
    if (leaf->layout == EJ_LAYOUT_COLUMN) return found == EJ_LAYOUT_COLUMN;
    return found <= EJ_MAX(leaf->layout, EJ_LAYOUT_COLUMN);
}

static void read_view(loading *in, ej_bundle_step *step, const ej_leaf *leaf) {
    uint64_t left_bytes;
    ej_buffer_position place = read_place(in, &left_bytes);
    ej_array view = ej_read_shape(&in->reader, leaf->type.dtype);
    double before = 0, after = ej_dtype_bytes(view.dtype), reach = 0; /* which cannot overflow */
    for (uint32_t axis = 0; axis < view.ndim; axis++) {
        ej_read_into(&in->reader, &view.strides_bytes[axis], sizeof *view.strides_bytes);
        double stride = (double)view.strides_bytes[axis], length = stride < 0 ? -stride : stride;
        require(in, length * (double)EJ_MAX(view.shape[axis] - 1, 1) <= EJ_MAX_BUFFER_BYTES);
        *(stride < 0 ? &before : &after) += length * (double)(view.shape[axis] - 1);
        reach += length;
    }
    if (in->reader.failed) return;
    if (!leaf->is_array) {
        require(in, !view.ndim && ej_type_bytes(leaf->type) <= left_bytes);
        EJ_PUSH(in->arena, step->values,
                (ej_argument){place, leaf->offset, ej_type_bytes(leaf->type)});
        return;
    }
    require(in, !ej_array_bytes(&view) ||
                    (before <= (double)place.offset_bytes && after <= (double)left_bytes));
    /* Until it is linked, each buffer has a range of addresses to itself. */
    ej_use *use = &in->uses[place.use - in->uses];
    view.data =
        (void *)((uint64_t)(use - in->uses + 1) * 2 * EJ_MAX_BUFFER_BYTES + place.offset_bytes);
    view.on_device = in->machine->device != NULL;
    require(in,
            ej_leaf_accepts(leaf, &view) && has_layout(ej_code_artifact(step->code), leaf, view));
    if (in->reader.failed) return;
    ej_block_set_array(step->block, leaf, &view);
    use->is_written |= leaf->is_written;
    use->reach_bytes = EJ_MAX(use->reach_bytes, (size_t)EJ_MIN(reach, MOST_REACH_BYTES));
    EJ_PUSH(in->arena, step->arrays, (ej_argument){place, leaf->offset});
}

/* Code for arrays that may all overlap in any way is right for any, as that of kernel ABI 1 is. */
static bool is_overlap_safe(const ej_bundle_step *step) {
    bool assumes_nothing = true;
    EJ_EACH(leaf, ej_code_artifact(step->code)->leaves)
        assumes_nothing &= leaf->overlap == EJ_OVERLAP_ANY && !leaf->group;
    return assumes_nothing || ej_code_suits_overlap(step->code, step->block);
}

static void read_launch(loading *in, ej_bundle_step *step) {
    uint32_t index = ej_read_index(&in->reader, in->steps->codes.count);
    if (in->reader.failed) return;
    step->origin = in->steps->codes.items[index];
    step->code = step->origin->code;
    const ej_artifact *artifact = ej_code_artifact(step->code);
    require(in, ej_read_u32(&in->reader) == artifact->leaves.count &&
                    in->arena->total_bytes + artifact->block_bytes <= MOST_ARENA_BYTES);
    if (in->reader.failed) return;
    step->block = ej_arena_alloc(in->arena, artifact->block_bytes);
    EJ_EACH(leaf, artifact->leaves) {
        uint32_t kind = ej_read_at_most(&in->reader, ARGUMENT_VIEW);
        require(in, (kind == ARGUMENT_UNUSED) == !leaf->offset);
        if (in->reader.failed) return;
        if (kind == ARGUMENT_VIEW) read_view(in, step, leaf);
        if (kind != ARGUMENT_VALUE) continue;
        ej_span value = ej_read_blob(&in->reader);
        require(in, !leaf->is_array && value.size == ej_type_bytes(leaf->type));
        if (!in->reader.failed) memcpy(step->block + leaf->offset, value.data, value.size);
    }
    if (!in->reader.failed) require(in, is_overlap_safe(step));
    in->steps->uses_seed |= artifact->uses_seed;
    in->steps->needs_host |= artifact->prints || artifact->repeats || step->values.count;
}

static void read_transfer(loading *in, ej_bundle_step *step) {
    uint64_t left_bytes;
    step->to = read_place(in, &left_bytes);
    step->size_bytes = ej_read_size(&in->reader, left_bytes);
    if (step->kind == EJ_BUNDLE_COPY) {
        step->from = read_place(in, &left_bytes);
        size_t apart = EJ_MAX(step->to.offset_bytes, step->from.offset_bytes) -
                       EJ_MIN(step->to.offset_bytes, step->from.offset_bytes);
        require(in, step->size_bytes <= left_bytes &&
                        (step->to.use != step->from.use || apart >= step->size_bytes));
    } else {
        ej_span element = ej_read_blob(&in->reader);
        require(in, element.size && step->size_bytes % element.size == 0);
        if (!in->reader.failed)
            step->element =
                (ej_span){ej_arena_copy(in->arena, element.data, element.size), element.size};
    }
    if (!in->reader.failed) in->uses[step->to.use - in->uses].is_written = true;
}

ej_status ej_steps_load(ej_steps *steps, const char *stage_name, const ej_stage_file *file,
                        ej_span program, ej_use *uses, ej_machine *machine, ej_arena *arena,
                        ej_diag *diag) {
    loading in = {{program}, file, uses, machine, arena, steps};
    for (uint32_t left = ej_read_count(&in.reader); left; left--)
        EJ_TRY(load_code(&in, stage_name, diag));
    for (uint32_t left = ej_read_count(&in.reader); left && !in.reader.failed; left--) {
        EJ_TRY(ej_arena_require_growth(arena, diag));
        ej_bundle_step step = {(ej_bundle_step_kind)ej_read_at_most(&in.reader, EJ_BUNDLE_COPY)};
        (step.kind == EJ_BUNDLE_LAUNCH ? read_launch : read_transfer)(&in, &step);
        if (step.kind == EJ_BUNDLE_LAUNCH || step.size_bytes) EJ_PUSH(arena, steps->list, step);
    }
    return in.reader.failed || in.reader.rest.size ? ej_stage_is_malformed(diag) : EJ_OK;
}

void ej_steps_fini(ej_steps *steps) {
    EJ_EACH(code, steps->codes) ej_code_destroy((*code)->code);
}

void ej_steps_add_copy(ej_steps *steps, ej_memory *to, ej_memory *from, ej_arena *arena) {
    ej_use *uses = ej_arena_copy(arena, (ej_use[]){{to}, {from}}, 2 * sizeof *uses);
    to->can_change = true;
    if (to->size_bytes)
        EJ_PUSH(arena, steps->list,
                (ej_bundle_step){EJ_BUNDLE_COPY, .to = {&uses[0]}, {&uses[1]}, to->size_bytes});
}

/* ---- Running ---- */

static char *address_of(ej_buffer_position place) {
    return place.use->memory->data + place.offset_bytes;
}

void ej_steps_link(const ej_steps *steps) {
    EJ_EACH(step, steps->list) {
        EJ_EACH(array, step->arrays)
            *(char **)(step->block + array->slot_offset) = address_of(array->place);
    }
}

ej_array ej_bytes_on(const ej_machine *machine, char *data, size_t size_bytes) {
    return (ej_array){data, EJ_U8, 1, false, machine->device != NULL, {(int64_t)size_bytes}, {1}};
}

static const char *place_of(const ej_step_code *code, uint32_t site) {
    return site < code->places.count ? code->places.items[site] : "";
}

static void locate(void *owner, uint32_t site, ej_diag *diag, void *user) {
    (void)user;
    const ej_step_code *code = owner;
    const char *place = place_of(code, site);
    ej_fail_within(diag->status, diag, "stage `%s`, kernel %s%s%s", code->stage_name,
                   ej_code_artifact(code->code)->name, *place ? ", " : "", place);
}

ej_status ej_steps_take_fault(ej_device *device, ej_diag *diag) {
    return ej_device_take_fault(device, locate, NULL, diag);
}

typedef struct {
    ej_launcher launcher;
    const ej_step_code *origin;
} step_launcher;

static void print(ej_launcher *launcher, ej_span text, uint32_t site) {
    fwrite(text.data, 1, text.size, stdout);
    if (site != EJ_NO_SITE) printf(" in %s\n", place_of(((step_launcher *)launcher)->origin, site));
}

static inline ej_status launch(const ej_bundle_step *step, const ej_machine *machine,
                               ej_diag *diag) {
    static const ej_launch_hooks hooks = {.write = print, .owns_arrays = true};
    EJ_EACH(value, step->values) {
        char *slot = step->block + value->slot_offset, *from = address_of(value->place);
        if (machine->device)
            EJ_TRY(ej_device_copy(machine->device, slot, from, value->value_bytes, true, diag));
        else
            memcpy(slot, from, value->value_bytes);
    }
    step_launcher own = {{&hooks, step->block}, step->origin};
    ej_status status = ej_code_launch(step->code, &own.launcher, diag);
    if (status != EJ_OK && diag && own.launcher.site != EJ_NO_SITE)
        locate((void *)step->origin, own.launcher.site, diag, NULL);
    return status;
}

static ej_status transfer(const ej_bundle_step *step, const ej_machine *machine, ej_diag *diag) {
    ej_array to = ej_bytes_on(machine, address_of(step->to), step->size_bytes);
    if (step->kind == EJ_BUNDLE_FILL) return ej_transfer_fill(machine, &to, step->element, diag);
    ej_array from = ej_bytes_on(machine, address_of(step->from), step->size_bytes);
    return ej_transfer_copy(machine, &to, &from, diag);
}

ej_status ej_steps_run(const ej_steps *steps, const ej_machine *machine, ej_diag *diag) {
    EJ_EACH(step, steps->list) {
        if (step->kind == EJ_BUNDLE_LAUNCH)
            EJ_TRY(launch(step, machine, diag));
        else if (step->kind == EJ_BUNDLE_COPY && !machine->device &&
                 step->size_bytes <= MOST_DIRECT_COPY_BYTES)
            memcpy(address_of(step->to), address_of(step->from), step->size_bytes);
        else
            EJ_TRY(transfer(step, machine, diag));
    }
    return EJ_OK;
}
