#include "jit/kernel.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/diag.h"
#include "base/options.h"
#include "base/stack.h"
#include "compiler/ir/builder.h"
#include "compiler/text/lexer.h"
#include "compiler/text/text.h"

typedef ej_kernel_variant variant;

/* Text depends on nothing outside itself, so its manifests need no record. */
static ej_hash source_key_of(const ej_kernel *kernel, const variant *wanted) {
    ej_bytes key = {0};
    ej_hash text = ej_hash_span(kernel->text);
    ej_write_string(&key, "kernel text");
    ej_bytes_append(&key, &text, sizeof text);
    ej_write_blob(&key, (ej_span){kernel->name, kernel->name ? strlen(kernel->name) + 1 : 0});
    ej_write_blob(&key, (ej_span){wanted->classes, wanted->leaf_count * sizeof *wanted->classes});
    return ej_hash_consume(&key);
}

/* Names a kernel of text as "FILE.NAME", with no folder or extension, and notes its source key. */
static void describe(const ej_kernel *kernel, const ej_module *module, ej_miss *miss) {
    if (kernel->module) {
        ej_miss_name(miss, "%s", module->kernel->name);
        ej_miss_blame(miss, EJ_MISS_UNCACHEABLE,
                      kernel->file_name ? "a derivative is looked up by its IR"
                                        : "a kernel from the builder has no source");
        return;
    }
    const char *file = basename(kernel->file_name);
    ej_miss_name(miss, "%.*s.%s", (int)strcspn(file, "."), file, module->kernel->name);
    ej_miss_note_hash(miss, EJ_MISS_SOURCE, "its file", NULL, ej_hash_span(kernel->text));
    ej_miss_note(miss, EJ_MISS_ARGUMENTS, "the name asked for",
                 kernel->name ? kernel->name : "none");
    EJ_EACH(leaf, module->leaves)
        if (leaf->is_array)
            ej_miss_note(miss, EJ_MISS_ARGUMENTS,
                         ej_arena_format(&miss->arena, "array `%s`", leaf->path),
                         ej_layout_name(leaf->layout));
    ej_bytes groups = {0};
    EJ_EACH(leaf, module->leaves)
        if (leaf->overlap) ej_write_u32(&groups, ej_leaf_sharing(leaf));
    ej_miss_note_overlap(miss, ej_bytes_span(&groups));
    ej_bytes_fini(&groups);
}

typedef struct {
    const ej_kernel *kernel;
    ej_module *module;
    ej_diag *diag;
    ej_status status;
} differentiation;

static void differentiate_on_stack(void *user) {
    differentiation *d = user;
    d->status = ej_module_differentiate(d->module, &d->kernel->derivation,
                                        ej_context_options(d->kernel->context), d->diag);
}

/* Makes a copy of a derivative's module into that derivative. Any other stays as it is. */
static ej_status differentiate(const ej_kernel *kernel, ej_module *module, ej_diag *diag) {
    differentiation d = {kernel, module, diag};
    if (kernel->derivation.mode) EJ_TRY(ej_call_guarded(differentiate_on_stack, &d, diag));
    return ej_kernel_quote(kernel, d.status, diag);
}

/* Consumes the module. */
static ej_status specialise(const ej_kernel *kernel, ej_module *module, const variant *wanted,
                            const ej_hash *source_key, ej_compiled *compiled, ej_diag *diag) {
    for (uint32_t i = 0; i < module->leaves.count; i++) {
        ej_array_kind kind =
            i < wanted->leaf_count ? wanted->classes[i] : (ej_array_kind){EJ_LAYOUT_COMPACT};
        module->leaves.items[i].layout = kind.layout;
        ej_leaf_set_sharing(&module->leaves.items[i], kind.sharing);
    }
    ej_status status = differentiate(kernel, module, diag);
    if (status != EJ_OK) {
        ej_module_destroy(module);
        return status;
    }
    ej_miss miss = {0};
    describe(kernel, module, &miss);
    status = ej_jit_fill(kernel->context, module, source_key, (ej_span){0}, &miss, compiled, diag);
    ej_miss_fini(&miss);
    return status;
}

static ej_status obtain(const ej_kernel *kernel, const variant *wanted, ej_compiled *compiled,
                        ej_diag *diag) {
    ej_context *context = kernel->context;
    ej_module *module;
    if (kernel->module) {
        EJ_TRY(ej_module_clone(kernel->module, &module, diag));
        return specialise(kernel, module, wanted, NULL, compiled, diag);
    }

    ej_hash key = source_key_of(kernel, wanted);
    if (ej_jit_find(context, key, NULL, NULL, compiled)) return EJ_OK;
    ej_status status =
        ej_text_parse(kernel->text, kernel->name, ej_context_options(context), &module, diag);
    if (status == EJ_OK) status = specialise(kernel, module, wanted, &key, compiled, diag);
    return ej_kernel_quote(kernel, status, diag);
}

static ej_status complete(ej_kernel *kernel, variant *wanted, ej_diag *diag) {
    wanted->kernel = kernel;
    EJ_TRY(obtain(kernel, wanted, &wanted->compiled, diag));
    ej_program *program = ej_code_program(wanted->compiled.code);
    if (program) ej_program_set_owner(program, wanted);
    return EJ_OK;
}

/* Threads that miss together each add the variant, which is harmless. */
ej_status ej_kernel_find_variant(ej_kernel *kernel, const ej_array_kind *classes,
                                 const ej_compiled **compiled, ej_diag *diag) {
    uint32_t leaf_count = ej_code_artifact(kernel->common.compiled.code)->leaves.count;
    variant *found = kernel->variants;
    size_t size_bytes = leaf_count * sizeof *classes;
    while (found && memcmp(found->classes, classes, size_bytes) != 0) found = found->next;
    if (!found) {
        found = ej_heap_alloc(sizeof *found + size_bytes);
        *found = (variant){.leaf_count = leaf_count, memcpy(found + 1, classes, size_bytes)};
        ej_status status = complete(kernel, found, diag);
        if (status != EJ_OK) {
            free(found);
            return status;
        }
        while (!atomic_compare_exchange_weak(&kernel->variants, &found->next, found)) {
        }
    }
    *compiled = &found->compiled;
    return EJ_OK;
}

ej_status ej_kernel_quote(const ej_kernel *kernel, ej_status status, ej_diag *diag) {
    if (status != EJ_OK && kernel->file_name) ej_diag_quote(diag, kernel->file_name, kernel->text);
    return status;
}

static void locate_fault(void *owner, uint32_t site, ej_diag *diag, void *user) {
    (void)user;
    const variant *failed = owner;
    diag->location = failed->compiled.site_locations[site];
    ej_kernel_quote(failed->kernel, diag->status, diag);
}

ej_status ej_kernels_take_fault(ej_context *context, ej_diag *diag) {
    return ej_device_take_fault(ej_context_machine(context)->device, locate_fault, NULL, diag);
}

/* Consumes `made`: it becomes `*kernel`, or is destroyed. */
static ej_status finish(ej_kernel *made, ej_kernel **kernel, ej_diag *diag) {
    ej_status status = complete(made, &made->common, diag);
    if (status != EJ_OK) ej_kernel_destroy(made);
    *kernel = status == EJ_OK ? made : NULL;
    return status;
}

ej_status ej_kernel_from_text(ej_context *context, const char *file_name, const char *text,
                              size_t size_bytes, const char *kernel_name, ej_kernel **kernel,
                              ej_diag *diag) {
    *kernel = NULL;
    EJ_TRY(ej_heap_require(size_bytes, diag));
    ej_kernel *made = ej_heap_alloc(sizeof *made);
    made->context = context;
    made->file_name = ej_arena_format(&made->arena, "%s", file_name ? file_name : "<text>");
    if (kernel_name) made->name = ej_arena_format(&made->arena, "%s", kernel_name);
    made->text = (ej_span){ej_arena_copy(&made->arena, text, size_bytes), size_bytes};
    return finish(made, kernel, diag);
}

ej_status ej_read_text_file(const char *path, ej_bytes *text, ej_diag *diag) {
    FILE *file = fopen(path, "re");
    if (!file) return ej_fail(diag, EJ_ERROR_SYSTEM, "cannot open %s: %s", path, strerror(errno));
    while (!feof(file) && !ferror(file) && text->size <= EJ_MAX_TEXT_BYTES &&
           ej_bytes_reserve(text, BUFSIZ)) {
        char part[BUFSIZ];
        ej_bytes_append(text, part, fread(part, 1, sizeof part, file));
    }
    ej_status status = EJ_OK;
    if (ferror(file))
        status = ej_fail(diag, EJ_ERROR_SYSTEM, "cannot read %s: %s", path, strerror(errno));
    else if (text->size > EJ_MAX_TEXT_BYTES)
        status = ej_fail(diag, EJ_ERROR_LIMIT, "%s is over the limit of %d MiB", path,
                         EJ_MAX_TEXT_BYTES >> 20);
    else if (!feof(file))
        status = ej_heap_fail(diag);
    fclose(file);
    return status;
}

ej_status ej_kernel_from_file(ej_context *context, const char *path, const char *kernel_name,
                              ej_kernel **kernel, ej_diag *diag) {
    *kernel = NULL;
    ej_bytes text = {0};
    ej_status status = ej_read_text_file(path, &text, diag);
    if (status == EJ_OK)
        status =
            ej_kernel_from_text(context, path, text.data, text.size, kernel_name, kernel, diag);
    ej_bytes_fini(&text);
    return status;
}

ej_status ej_kernel_from_builder(ej_context *context, ej_builder *builder, ej_kernel **kernel,
                                 ej_diag *diag) {
    *kernel = NULL;
    ej_module *module;
    EJ_TRY(ej_builder_finish(builder, &module, diag));
    ej_kernel *made = ej_heap_alloc(sizeof *made);
    made->context = context;
    made->module = module;
    return finish(made, kernel, diag);
}

/* ---- Derivatives ---- */

static ej_status add_derivative(ej_module *module, ej_ad_mode mode, const char *path,
                                uint32_t leaf_count, uint32_t *derivatives, ej_diag *diag) {
    for (uint32_t i = 0; i < leaf_count; i++) {
        ej_leaf leaf = module->leaves.items[i];
        if (strcmp(leaf.path, path) != 0 || !leaf.is_array || !ej_dtype_is_float(leaf.type.dtype))
            continue;
        if (derivatives[i]) return EJ_OK;
        leaf.path =
            ej_arena_format(&module->arena, "%s.%s", path, mode == EJ_AD_FORWARD ? "dual" : "grad");
        EJ_PUSH(&module->arena, module->leaves, leaf);
        derivatives[i] = module->leaves.count;
        return EJ_OK;
    }
    return ej_fail(diag, EJ_ERROR_ARGUMENT, "kernel `%s` has no array of floats `%s`",
                   module->kernel->name, path);
}

/* Gives `made` the primal's module, with a leaf for the derivative of each path. */
static ej_status derive(const ej_kernel *primal, const char *const *paths, size_t count,
                        ej_kernel *made, ej_diag *diag) {
    if (primal->module) {
        EJ_TRY(ej_module_clone(primal->module, &made->module, diag));
        EJ_TRY(differentiate(primal, made->module, diag));
    } else {
        ej_status status = ej_text_parse(primal->text, primal->name,
                                         ej_context_options(primal->context), &made->module, diag);
        EJ_TRY(ej_kernel_quote(primal, status, diag));
    }
    uint32_t leaf_count = made->module->leaves.count;
    uint32_t *derivatives = EJ_NEW(&made->arena, uint32_t, 2 * (size_t)leaf_count);
    made->derivation.derivatives = derivatives;
    for (size_t i = 0; i < count; i++)
        EJ_TRY(add_derivative(made->module, made->derivation.mode, paths[i], leaf_count,
                              derivatives, diag));
    return EJ_OK;
}

ej_status ej_kernel_differentiate(const ej_kernel *kernel, ej_derivative kind,
                                  const char *const *paths, size_t count, ej_kernel **derivative,
                                  ej_diag *diag) {
    *derivative = NULL;
    EJ_TRY(ej_heap_require(kernel->text.size, diag));
    ej_kernel *made = ej_heap_alloc(sizeof *made);
    made->context = kernel->context;
    if (kernel->file_name) {
        made->file_name = ej_arena_format(&made->arena, "%s", kernel->file_name);
        made->text = (ej_span){ej_arena_copy(&made->arena, kernel->text.data, kernel->text.size),
                               kernel->text.size};
    }
    made->derivation.mode = kind == EJ_DERIVATIVE_FORWARD ? EJ_AD_FORWARD : EJ_AD_REVERSE;
    ej_status status = derive(kernel, paths, count, made, diag);
    if (status == EJ_OK) return finish(made, derivative, diag);
    ej_kernel_destroy(made);
    return status;
}

void ej_kernel_destroy(ej_kernel *kernel) {
    if (!kernel) return;
    for (variant *each = kernel->variants, *next; each; each = next) {
        next = each->next;
        ej_compiled_fini(&each->compiled);
        free(each);
    }
    ej_compiled_fini(&kernel->common.compiled);
    if (kernel->module) ej_module_destroy(kernel->module);
    ej_arena_fini(&kernel->arena);
    free(kernel);
}
