/* The stored form of an artifact: the fields of ej_artifact in the order below, after a word that
 * names the format. Flags, enums and offsets are u32, and a list is its count and its items.
 *
 * Reading checks that every offset stays inside the block or the image. It cannot check the code:
 * that is the job of the checksum kept by whoever stores it. */
#include "base/artifact.h"

#include <ctype.h>
#include <string.h>

#include "base/target.h"

/* "EJA", then the version. Kernel ABI 1 has the first, which lacks the fields that are read below
 * only if `is_current`. */
enum { FORMAT_OF_ABI_1 = 0x03414a45, FORMAT = 0x04414a45 };

/* A task's first word has its kind in the low byte, and `repeated_tasks` above that. */
enum { KIND_BITS = 8 };

#define WRITE_WORDS(out, ...) \
    ej_bytes_append(out, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))

const char *ej_task_symbol(const ej_artifact *artifact, uint32_t task, ej_arena *arena) {
    char *symbol = ej_arena_format(arena, "ej_%.200s_%u", artifact->name, task);
    for (char *letter = symbol; *letter; letter++)
        if (!isascii(*letter) || !isalnum(*letter)) *letter = '_';
    return symbol;
}

void ej_task_describe(const ej_artifact *artifact, const ej_task *task, const char *reason,
                      ej_bytes *out) {
    ej_bytes_format(out, "%s", task->kind == EJ_TASK_PARALLEL ? "in parallel" : "on one thread");
    if (task->has_long_shares) ej_bytes_format(out, ", in shares of %d or more", EJ_LEAST_SHARE);
    if (task->is_held_back) ej_bytes_format(out, " since its iterations depend on each other");
    if (task->lanes > 1)
        ej_bytes_format(out,
                        artifact->arch == EJ_ARCH_CUDA ? ", %u iterations at once in each thread"
                                                       : ", on %u lanes",
                        task->lanes);
    if (task->grid.block_dim) ej_bytes_format(out, ", in blocks of %u", task->grid.block_dim);
    if (reason && *reason) ej_bytes_format(out, ", one iteration at a time because %s", reason);
    for (uint32_t i = 0; i < task->scatter_count; i++)
        ej_bytes_format(out, "%s`%s`", i ? ", " : "; without atomics, where that pays, for ",
                        artifact->leaves.items[task->scatters[i]].path);
}

void ej_artifact_write(const ej_artifact *artifact, ej_bytes *out) {
    WRITE_WORDS(out, FORMAT, artifact->arch, artifact->target, artifact->assumes_disjoint,
                artifact->uses_seed, artifact->prints, artifact->block_bytes, artifact->slots_end,
                artifact->stack_bytes);
    ej_write_string(out, artifact->name);
    ej_write_blob(out, artifact->image);
    ej_write_blob(out, artifact->cubin);

    ej_write_u32(out, artifact->leaves.count);
    EJ_EACH(leaf, artifact->leaves) {
        ej_write_string(out, leaf->path);
        ej_write_type(out, leaf->type);
        WRITE_WORDS(out, leaf->is_array, leaf->is_read, leaf->is_written, leaf->ndim, leaf->layout,
                    leaf->offset, leaf->overlap, leaf->group, leaf->updates);
    }
    ej_write_u32(out, artifact->results.count);
    EJ_EACH(result, artifact->results) {
        ej_write_type(out, result->type);
        ej_write_u32(out, result->offset);
    }
    ej_write_u32(out, artifact->tasks.count);
    EJ_EACH(task, artifact->tasks) {
        WRITE_WORDS(out, task->repeated_tasks << KIND_BITS | task->kind, task->code_offset,
                    task->code_bytes, task->lanes, task->cost, task->cost_varies, task->site,
                    task->scatter_updates, task->has_long_shares, task->is_held_back,
                    task->scatter_count);
        ej_bytes_append(out, task->scatters, task->scatter_count * sizeof *task->scatters);
        ej_bytes_append(out, task->scatter_rows, task->scatter_count * sizeof *task->scatter_rows);
        const ej_grid_needs *grid = &task->grid;
        WRITE_WORDS(out, grid->block_dim, grid->shared_bytes, grid->cooperates, grid->scale,
                    grid->factor_count);
        ej_bytes_append(out, grid->factors, grid->factor_count * sizeof *grid->factors);
    }
    ej_write_u32(out, artifact->sites.count);
    EJ_EACH(site, artifact->sites) {
        ej_write_string(out, site->message ? site->message : "");
        WRITE_WORDS(out, site->status, site->location, (uint32_t)site->leaf, site->axis,
                    site->extent, site->value_count);
    }
    ej_write_u32(out, artifact->imports.count);
    EJ_EACH(import, artifact->imports) {
        ej_write_string(out, import->name);
        ej_write_u32(out, import->offset);
    }
}

typedef struct {
    ej_reader reader;
    ej_arena *arena;
    const ej_artifact *artifact; /* as much as has been read */
    bool is_current;
} loading;

static void require(loading *in, bool condition) { in->reader.failed |= !condition; }

static bool read_flag(loading *in) { return ej_read_at_most(&in->reader, 1); }

static const char *read_text(loading *in) {
    const char *text = ej_read_string(&in->reader);
    return ej_arena_copy(in->arena, text, strlen(text) + 1);
}

static bool fits_block(const loading *in, uint64_t offset, uint64_t size_bytes) {
    return offset >= sizeof(ej_block_header) && offset + size_bytes <= in->artifact->block_bytes;
}

static uint32_t read_image_offset(loading *in, uint64_t size_bytes) {
    uint32_t offset = ej_read_u32(&in->reader);
    require(in, offset + size_bytes <= in->artifact->image.size);
    return offset;
}

static void read_leaf(loading *in, ej_leaf *leaf) {
    leaf->path = read_text(in);
    leaf->type = ej_read_type(&in->reader);
    leaf->is_array = read_flag(in);
    leaf->is_read = read_flag(in);
    leaf->is_written = read_flag(in);
    leaf->ndim = ej_read_at_most(&in->reader, EJ_MAX_AXES);
    leaf->layout = (ej_layout)ej_read_at_most(&in->reader, EJ_LAYOUT_STRIDED);
    leaf->offset = ej_read_u32(&in->reader);
    if (in->is_current) {
        leaf->overlap = (ej_overlap)ej_read_at_most(&in->reader, EJ_OVERLAP_ANY);
        leaf->group = ej_read_at_most(&in->reader, (uint64_t)(leaf - in->artifact->leaves.items));
        leaf->updates = (ej_updates)ej_read_at_most(&in->reader, EJ_UPDATES_PLAIN);
    } else if (!in->artifact->assumes_disjoint) {
        leaf->overlap = EJ_OVERLAP_ANY; /* all in one group */
    }
    require(in, leaf->type.dtype != EJ_VOID && (leaf->is_array || !leaf->updates));
    require(in, !leaf->offset || fits_block(in, leaf->offset, ej_slot_bytes(leaf)));
    require(in, !leaf->is_array || leaf->offset % 8 == 0);
}

static void read_result(loading *in, ej_result *result) {
    result->type = ej_read_type(&in->reader);
    result->offset = ej_read_u32(&in->reader);
    require(in, result->offset >= in->artifact->slots_end &&
                    fits_block(in, result->offset, ej_type_bytes(result->type)));
}

static void read_grid(loading *in, ej_grid_needs *grid) {
    grid->block_dim = ej_read_at_most(&in->reader, EJ_MAX_BLOCK_DIM);
    grid->shared_bytes = ej_read_at_most(&in->reader, INT32_MAX);
    grid->cooperates = read_flag(in);
    grid->scale = ej_read_u32(&in->reader);
    grid->factor_count = ej_read_at_most(&in->reader, EJ_MAX_AXES);
    for (uint32_t i = 0; i < grid->factor_count; i++) {
        grid->factors[i] = ej_read_u32(&in->reader);
        require(in, grid->factors[i] % 4 == 0 && fits_block(in, grid->factors[i], 4));
    }
}

static void read_task(loading *in, ej_task *task) {
    uint32_t word = ej_read_u32(&in->reader), kind = word % (1u << KIND_BITS);
    task->repeated_tasks = word >> KIND_BITS;
    bool may_repeat = in->is_current && kind == EJ_TASK_SERIAL;
    require(in,
            kind <= EJ_TASK_PARALLEL &&
                task->repeated_tasks <= (may_repeat ? task - in->artifact->tasks.items + 1 : 0));
    task->kind = (ej_task_kind)EJ_MIN(kind, EJ_TASK_PARALLEL);
    task->code_offset = read_image_offset(in, 1);
    task->code_bytes = ej_read_at_most(&in->reader, in->artifact->image.size - task->code_offset);
    task->lanes = ej_read_u32(&in->reader);
    task->cost = ej_read_u32(&in->reader);
    task->cost_varies = read_flag(in);
    task->site = ej_read_u32(&in->reader);
    task->scatter_updates = ej_read_u32(&in->reader);
    task->has_long_shares = in->is_current && read_flag(in);
    task->is_held_back = in->is_current && read_flag(in);
    task->scatter_count = ej_read_at_most(&in->reader, EJ_MAX_SCATTERS);
    for (uint32_t i = 0; i < task->scatter_count; i++) {
        task->scatters[i] = ej_read_u32(&in->reader);
        const ej_leaf *leaf = task->scatters[i] < in->artifact->leaves.count
                                  ? &in->artifact->leaves.items[task->scatters[i]]
                                  : NULL;
        require(in, leaf && leaf->is_array && leaf->offset && ej_leaf_can_scatter(leaf));
    }
    for (uint32_t i = 0; i < task->scatter_count; i++) {
        ej_rows *rows = &task->scatter_rows[i];
        rows->argument = ej_read_at_most(&in->reader, in->artifact->leaves.count);
        rows->first = (int32_t)ej_read_u32(&in->reader);
        rows->count = ej_read_u32(&in->reader);
    }
    read_grid(in, &task->grid);
    require(in, task->lanes || task->kind == EJ_TASK_SERIAL);
}

static void read_site(loading *in, ej_site *site) {
    site->message = read_text(in);
    site->status = (ej_status)ej_read_at_most(&in->reader, EJ_ERROR_INTERNAL);
    site->location = ej_read_u32(&in->reader);
    site->leaf = (int32_t)ej_read_u32(&in->reader);
    site->axis = ej_read_u32(&in->reader);
    site->extent = ej_read_u32(&in->reader);
    site->value_count =
        ej_read_at_most(&in->reader, site->status ? EJ_MAX_FAULT_VALUES : EJ_MAX_NODES);
    if (site->status != EJ_ERROR_INDEX || site->leaf < 0) return;
    require(in, (uint32_t)site->leaf < in->artifact->leaves.count);
    if (in->reader.failed) return;
    const ej_leaf *leaf = &in->artifact->leaves.items[site->leaf];
    require(in, leaf->is_array && leaf->offset && site->axis < leaf->ndim);
}

static void read_import(loading *in, ej_import *import) {
    import->name = read_text(in);
    import->offset = read_image_offset(in, sizeof(void *));
}

#define READ_LIST(in, list, type, read_item)                          \
    do {                                                              \
        (list).count = (list).capacity = ej_read_count(&(in).reader); \
        (list).items = EJ_NEW((in).arena, type, (list).count);        \
        EJ_EACH(item, list) read_item(&(in), item);                   \
    } while (0)

bool ej_artifact_read(ej_span stored, ej_arena *arena, ej_artifact *artifact) {
    loading in = {{stored}, arena, artifact};
    uint32_t format = ej_read_u32(&in.reader);
    in.is_current = format == FORMAT;
    require(&in, in.is_current || format == FORMAT_OF_ABI_1);
    artifact->arch = (ej_arch)ej_read_at_most(&in.reader, EJ_ARCH_CUDA);
    artifact->target = (ej_cpu_target)ej_read_u32(&in.reader);
    require(&in, ej_cpu_row(artifact->target) || artifact->arch == EJ_ARCH_CUDA);
    artifact->assumes_disjoint = read_flag(&in);
    artifact->uses_seed = read_flag(&in);
    artifact->prints = read_flag(&in);
    artifact->block_bytes = ej_read_u32(&in.reader);
    artifact->slots_end = ej_read_at_most(&in.reader, artifact->block_bytes);
    artifact->stack_bytes = ej_read_u32(&in.reader);
    require(&in, artifact->block_bytes >= sizeof(ej_block_header));
    require(&in, artifact->arch == EJ_ARCH_X64 || artifact->slots_end >= sizeof(ej_block_header));
    artifact->name = read_text(&in);
    artifact->image = ej_read_blob(&in.reader);
    artifact->cubin = ej_read_blob(&in.reader);
    require(&in,
            artifact->arch == EJ_ARCH_X64 ||
                (artifact->image.size && memchr(artifact->image.data, 0, artifact->image.size)));
    READ_LIST(in, artifact->leaves, ej_leaf, read_leaf);
    READ_LIST(in, artifact->results, ej_result, read_result);
    READ_LIST(in, artifact->tasks, ej_task, read_task);
    READ_LIST(in, artifact->sites, ej_site, read_site);
    EJ_EACH(task, artifact->tasks)
        require(&in, (task->kind == EJ_TASK_SERIAL && !task->is_held_back) ||
                         task->site < artifact->sites.count);
    artifact->repeats = false;
    EJ_EACH(task, artifact->tasks) artifact->repeats |= task->repeated_tasks > 0;
    READ_LIST(in, artifact->imports, ej_import, read_import);
    return !in.reader.failed && in.reader.rest.size == 0;
}
