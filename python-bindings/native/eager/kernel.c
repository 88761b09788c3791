#include "python-bindings/native/eager/kernel.h"

#include <math.h>

#include "compiler/ir/builder.h"

static PyObject *kernels; /* the bytes of a form -> its capsule, for the current session */

/* By operation and by the dtypes of its last two operands, or its cast and its one; EJ_VOID until
 * it is known. */
static uint8_t result_types[EJ_OP_COUNT][EJ_DTYPE_COUNT][EJ_DTYPE_COUNT];

/* The last that each operation used, borrowed from `kernels`. It saves hashing the form. */
static struct {
    ej_eager_form form;
    PyObject *kernel;
    const ej_compiled *compiled;
} recent[EJ_OP_COUNT];

void ej_eager_kernels_release(void) {
    memset(recent, 0, sizeof recent);
    Py_CLEAR(kernels);
    memset(result_types, 0, sizeof result_types);
}

/* ---- Building ---- */

typedef struct {
    ej_builder *builder;
    const ej_eager_form *form;
    bool is_on_host;
    ej_value parameters[EJ_EAGER_SLOTS], indices[EJ_MAX_AXES + 2];
} building;

static ej_type element_of(const ej_eager_form *form, uint32_t slot, ej_dtype dtype) {
    return form->slots[slot].is_wide ? ej_vector_type(dtype, form->width) : ej_scalar_type(dtype);
}

static void declare(building *b) {
    for (uint32_t i = 0; i <= b->form->operand_count; i++) {
        const ej_eager_slot *slot = &b->form->slots[i];
        const char *name = (const char *[]){"out", "x", "y", "z"}[i];
        ej_type type = element_of(b->form, i, slot->dtype);
        b->parameters[i] = slot->source == EJ_EAGER_ARRAY
                               ? ej_build_array_param(b->builder, name, type,
                                                      (uint32_t)__builtin_popcount(slot->axes))
                               : ej_build_param(b->builder, name, type);
    }
}

/* What a slot holds at the loop's indices. */
static ej_value place_of(const building *b, uint32_t slot) {
    if (b->form->slots[slot].source == EJ_EAGER_NUMBER) return b->parameters[slot];
    if (b->form->slots[slot].source == EJ_EAGER_RESULT) slot = 0;
    ej_value indices[EJ_COUNT_OF(b->indices)];
    size_t count = 0;
    for (uint32_t axis = 0; axis < b->form->ndim; axis++)
        if (b->form->slots[slot].axes >> axis & 1) indices[count++] = b->indices[axis];
    return ej_build_index(b->builder, b->parameters[slot], indices, count);
}

static ej_value extent_of(const building *b, uint32_t slot, uint32_t axis) {
    if (!slot && b->is_on_host && b->form->split >> axis & 1 && axis + 1 == b->form->ndim)
        return ej_build_int(b->builder, EJ_I32, EJ_EAGER_HOST_PARTS);
    uint32_t before = b->form->slots[slot].axes & ((1u << axis) - 1);
    return ej_build_extent(b->builder, b->parameters[slot], (uint32_t)__builtin_popcount(before));
}

/* Opens a loop over some axes of a slot. Over none, the region runs once. */
static void begin_loop(building *b, ej_for_mode mode, uint32_t slot, uint32_t axes) {
    ej_range ranges[EJ_COUNT_OF(b->indices)];
    ej_value counters[EJ_COUNT_OF(b->indices)] = {0};
    size_t count = 0;
    for (uint32_t axis = 0; axis < b->form->ndim; axis++)
        if (axes >> axis & 1) ranges[count++] = (ej_range){.end = extent_of(b, slot, axis)};
    if (count)
        ej_build_for(b->builder, mode, ranges, count, counters);
    else
        ej_build_block(b->builder);
    for (uint32_t axis = 0, next = 0; axis < b->form->ndim; axis++)
        if (axes >> axis & 1) b->indices[axis] = counters[next++];
}

static ej_value apply(ej_builder *builder, const ej_eager_form *form, ej_value *operands) {
    if (form->op == EJ_OP_BIT_CAST) return ej_build_bit_cast(builder, operands[0], form->cast);
    if (form->exponent_halves)
        operands[1] =
            ej_build_cast(builder, ej_build_float(builder, EJ_F32, form->exponent_halves / 2.0),
                          form->slots[2].dtype);
    ej_value value = form->op == EJ_OP_CAST
                         ? operands[0]
                         : ej_build_op(builder, form->op, operands, form->operand_count);
    return form->cast ? ej_build_cast(builder, value, form->cast) : value;
}

static void build_map(building *b) {
    ej_value operands[EJ_EAGER_SLOTS - 1] = {0};
    begin_loop(b, EJ_FOR_PARALLEL, 0, b->form->slots[0].axes);
    for (uint32_t i = 0; i < b->form->operand_count; i++) operands[i] = place_of(b, i + 1);
    ej_build_assign(b->builder, place_of(b, 0), apply(b->builder, b->form, operands));
    ej_build_end(b->builder);
}

static ej_dtype reduced_type(ej_op op, ej_dtype dtype) {
    if (ej_eager_tests(op)) return EJ_U1;
    if (op != EJ_OP_SUM || ej_dtype_is_float(dtype)) return dtype;
    return ej_dtype_is_signed(dtype) || dtype == EJ_U1 ? EJ_I64 : EJ_U64;
}

/* Floats are summed as f64, since a running f32 stops growing after some millions of terms. */
ej_dtype ej_eager_running_type(ej_op op, ej_dtype dtype) {
    dtype = reduced_type(op, dtype);
    if (ej_dtype_is_float(dtype) && op == EJ_OP_SUM) return EJ_F64;
    return dtype == EJ_F16 ? EJ_F32 : dtype == EJ_U1 ? EJ_U8 : dtype;
}

/* Floats are chosen among as integers of the same order, which takes one instruction and not a
 * chain of three. This maps either way, and the least and the greatest integer give NaNs. */
static ej_value reorder(ej_builder *builder, ej_value bits) {
    ej_dtype dtype = ej_value_type(builder, bits).dtype;
    ej_value sign = ej_build_binary(builder, EJ_OP_SAR, bits,
                                    ej_build_int(builder, dtype, ej_dtype_bits(dtype) - 1));
    return ej_build_binary(
        builder, EJ_OP_XOR, bits,
        ej_build_binary(builder, EJ_OP_SHR, sign, ej_build_int(builder, dtype, 1)));
}

static ej_value identity(ej_builder *builder, ej_op op, ej_dtype dtype) {
    if (op == EJ_OP_SUM || ej_eager_tests(op))
        return ej_build_cast(builder, ej_build_int(builder, EJ_I32, op == EJ_OP_ALL), dtype);
    uint64_t least = (uint64_t)ej_dtype_is_signed(dtype) << (ej_dtype_bits(dtype) - 1);
    return ej_build_int(builder, dtype, ej_dtype_wrap(dtype, op == EJ_OP_LEAST ? ~least : least));
}

#define BUILD(op, left, right) ej_build_binary(builder, EJ_OP_##op, left, right)

/* For a positive length. */
static ej_value divide_up(ej_builder *builder, ej_value length, ej_value divisor) {
    ej_value one = ej_build_int(builder, EJ_I32, 1);
    return BUILD(ADD, BUILD(RAW_DIV, BUILD(SUB, length, one), divisor), one);
}

/* Opens two regions, in which the split axis's index goes over one part. */
static void begin_part(building *b) {
    ej_builder *builder = b->builder;
    uint32_t axis = (uint32_t)__builtin_ctz(b->form->split);
    ej_value part = b->indices[axis], length = extent_of(b, 1, axis), parts = extent_of(b, 0, axis),
             step;
    if (axis + 1 == b->form->ndim) {
        ej_range steps = {.end = divide_up(builder, length, parts)};
        ej_build_for(builder, EJ_FOR_SERIAL, &steps, 1, &step);
        ej_value first = BUILD(MUL, step, parts);
        ej_build_if(builder, BUILD(LT, part, BUILD(SUB, length, first)));
        b->indices[axis] = BUILD(ADD, first, part);
    } else {
        ej_value run = ej_build_int(builder, EJ_I32, EJ_EAGER_RUN), first = BUILD(MUL, part, run);
        ej_range steps = {.end = BUILD(MIN, run, BUILD(SUB, length, first))};
        ej_build_for(builder, EJ_FOR_SERIAL, &steps, 1, &step);
        ej_build_block(builder);
        b->indices[axis] = BUILD(ADD, first, step);
    }
}

static ej_op step_of(ej_op op) {
    return op == EJ_OP_SUM                        ? EJ_OP_ADD
           : op == EJ_OP_LEAST || op == EJ_OP_ALL ? EJ_OP_MIN
                                                  : EJ_OP_MAX;
}

/* The operand at the loop's indices, as the type that the reduction runs in. */
static ej_value term_of(const building *b) {
    ej_op op = b->form->op;
    ej_dtype dtype = b->form->slots[1].dtype;
    ej_value term = ej_build_cast(b->builder, place_of(b, 1), ej_eager_tests(op) ? EJ_U1 : dtype);
    return ej_build_cast(b->builder, term, ej_eager_running_type(op, dtype));
}

/* The threads share the axes that the result keeps, or if it keeps none, those that it drops. */
static void build_reduction(building *b) {
    ej_builder *builder = b->builder;
    const ej_eager_form *form = b->form;
    const ej_eager_slot *out = &form->slots[0], *in = &form->slots[1];
    ej_op op = form->op;
    ej_dtype running = ej_eager_running_type(op, in->dtype), kept = running;
    bool reorders = op != EJ_OP_SUM && ej_dtype_is_float(running);
    if (reorders) kept = running == EJ_F64 ? EJ_I64 : EJ_I32;
    if (!out->axes && ej_dtype_bits(kept) < 32) kept = EJ_I32; /* which threads can share */
    if (out->axes) begin_loop(b, EJ_FOR_PARALLEL, 0, out->axes);
    ej_value result = place_of(b, 0), start = identity(builder, op, kept),
             total = ej_build_var(builder,
                                  ej_build_compose(builder, element_of(form, 0, kept), &start, 1));

    begin_loop(b, out->axes ? EJ_FOR_SERIAL : EJ_FOR_PARALLEL, 1, in->axes & ~out->axes);
    if (form->split) begin_part(b);
    ej_value term = term_of(b);
    if (reorders)
        term = ej_build_op(builder, EJ_OP_SELECT,
                           (ej_value[]){ej_build_unary(builder, EJ_OP_ISNAN, term), start,
                                        reorder(builder, ej_build_bit_cast(builder, term, kept))},
                           3);
    if (in->is_wide && !out->is_wide) term = ej_build_unary(builder, op, term);
    ej_build_update(builder, step_of(op), total, ej_build_cast(builder, term, kept));
    for (int open = form->split ? 3 : 1; open; open--) ej_build_end(builder);

    if (reorders) total = ej_build_bit_cast(builder, reorder(builder, total), running);
    total = ej_build_cast(builder, total, out->dtype);
    if (out->source == EJ_EAGER_NUMBER)
        ej_build_return(builder, &total, 1);
    else
        ej_build_assign(builder, result, total);
    if (out->axes) ej_build_end(builder);
}

/* Each part folds its rows, a few at a time, into a row that stays in the cache. A total for each
 * lane would read more rows at once than a CPU can follow. */
static void build_row_folding(building *b) {
    enum { ROWS = 4 };
    ej_builder *builder = b->builder;
    const ej_eager_slot *out = &b->form->slots[0], *in = &b->form->slots[1];
    uint32_t axis = (uint32_t)__builtin_ctz(b->form->split), row = 1u << (b->form->ndim - 1);
    ej_op op = b->form->op;
    ej_value group, start = op != EJ_OP_SUM && ej_dtype_is_float(out->dtype)
                                ? ej_build_float(builder, out->dtype, NAN)
                                : identity(builder, op, out->dtype);
    begin_loop(b, EJ_FOR_PARALLEL, 0, out->axes & ~row);
    begin_loop(b, EJ_FOR_SERIAL, 0, row);
    ej_build_assign(builder, place_of(b, 0), start);
    ej_build_end(builder);

    ej_value part = b->indices[axis], length = extent_of(b, 1, axis),
             run = divide_up(builder, length, extent_of(b, 0, axis)), first = BUILD(MUL, part, run),
             count = BUILD(MIN, run, BUILD(SUB, length, first)),
             rows = ej_build_int(builder, EJ_I32, ROWS);
    begin_loop(b, EJ_FOR_SERIAL, 1, in->axes & ~out->axes);
    ej_build_for(builder, EJ_FOR_SERIAL, &(ej_range){.end = divide_up(builder, count, rows)}, 1,
                 &group);
    begin_loop(b, EJ_FOR_SERIAL, 0, row);
    ej_value result = place_of(b, 0), total = result;
    for (int i = 0; i < ROWS; i++) { /* a row past the end is the first again, and is left out */
        ej_value step = BUILD(ADD, BUILD(MUL, group, rows), ej_build_int(builder, EJ_I32, i));
        ej_value exists = BUILD(LT, step, count);
        b->indices[axis] = BUILD(ADD, first, BUILD(MUL, step, exists));
        ej_value term =
            ej_build_op(builder, EJ_OP_SELECT, (ej_value[]){exists, term_of(b), start}, 3);
        total = ej_build_binary(builder, step_of(op), total, term);
    }
    ej_build_assign(builder, result, total);
    for (int open = 4; open; open--) ej_build_end(builder);
}

ej_status ej_eager_result_type(const ej_eager_form *form, const ej_options *options,
                               ej_dtype *dtype, ej_diag *diag) {
    const ej_eager_slot *last = &form->slots[form->operand_count];
    if (ej_eager_reduces(form->op)) {
        *dtype = reduced_type(form->op, last->dtype);
        return EJ_OK;
    }
    ej_dtype other = form->operand_count > 1 ? last[-1].dtype : form->cast;
    uint8_t *known = &result_types[form->op][other][last->dtype];
    bool is_whole_key = form->op != EJ_OP_SELECT || !ej_dtype_is_float(form->slots[1].dtype);
    if ((*dtype = *known) && is_whole_key) return EJ_OK;
    ej_builder *builder = ej_builder_create(options, "types");
    ej_value operands[EJ_EAGER_SLOTS - 1] = {0};
    for (uint32_t i = 0; i < form->operand_count; i++)
        operands[i] = ej_build_param(builder, (const char *[]){"x", "y", "z"}[i],
                                     ej_scalar_type(form->slots[i + 1].dtype));
    ej_value value = apply(builder, form, operands);
    ej_status status = ej_builder_status(builder, diag);
    if (status == EJ_OK) *known = *dtype = ej_value_type(builder, value).dtype;
    ej_builder_destroy(builder);
    return status;
}

ej_status ej_eager_build(const ej_eager_form *form, const ej_options *options, ej_module **module,
                         ej_diag *diag) {
    building b = {ej_builder_create(options, ej_ops[form->op].name), form,
                  options->arch == EJ_ARCH_X64};
    declare(&b);
    (form->folds_rows             ? build_row_folding
     : ej_eager_reduces(form->op) ? build_reduction
                                  : build_map)(&b);
    EJ_TRY(ej_builder_finish(b.builder, module, diag));
    for (uint32_t i = 0; i < (*module)->leaves.count; i++)
        (*module)->leaves.items[i].layout = form->slots[i].layout;
    return EJ_OK;
}

/* ---- Finding ---- */

static ej_status compile(ej_context *context, const ej_eager_form *form, ej_compiled *compiled,
                         ej_diag *diag) {
    ej_bytes text = {0};
    ej_write_string(&text, "eager");
    ej_bytes_append(&text, form, sizeof *form);
    ej_hash key = ej_hash_consume(&text);
    if (ej_jit_find(context, key, NULL, NULL, compiled)) return EJ_OK;

    ej_module *module;
    EJ_TRY(ej_eager_build(form, ej_context_options(context), &module, diag));
    ej_miss miss = {0};
    ej_miss_name(&miss, "emberjit.%s", ej_ops[form->op].name);
    ej_miss_note_hash(&miss, EJ_MISS_ARGUMENTS, "the types or layout of its operands", NULL, key);
    ej_status status = ej_jit_fill(context, module, &key, (ej_span){0}, &miss, compiled, diag);
    ej_miss_fini(&miss);
    return status;
}

static void destroy_kernel(PyObject *capsule) {
    ej_compiled *compiled = PyCapsule_GetPointer(capsule, NULL);
    ej_compiled_fini(compiled);
    free(compiled);
    Py_DECREF(PyCapsule_GetContext(capsule));
}

static PyObject *create_kernel(PyObject *session, const ej_eager_form *form) {
    ej_compiled *compiled = ej_heap_alloc(sizeof *compiled);
    ej_context *context = ej_session_context(session);
    ej_diag diag;
    PyThreadState *released = PyEval_SaveThread();
    ej_status status = compile(context, form, compiled, &diag);
    PyEval_RestoreThread(released);
    PyObject *capsule =
        status == EJ_OK ? PyCapsule_New(compiled, NULL, destroy_kernel) : ej_raise(&diag);
    if (capsule) {
        PyCapsule_SetContext(capsule, Py_NewRef(session));
        return capsule;
    }
    if (status == EJ_OK) ej_compiled_fini(compiled);
    free(compiled);
    return NULL;
}

static PyObject *find_kernel(PyObject *session, const ej_eager_form *form) {
    PyObject *key = PyBytes_FromStringAndSize((const char *)form, sizeof *form);
    if (!key) return NULL;
    PyObject *kernel = kernels && session == ej_py.session
                           ? Py_XNewRef(PyDict_GetItemWithError(kernels, key))
                           : NULL;
    if (!kernel && (kernel = create_kernel(session, form)) && session == ej_py.session) {
        if (!kernels) kernels = PyDict_New();
        Py_SETREF(kernel, kernels ? Py_XNewRef(PyDict_SetDefault(kernels, key, kernel)) : NULL);
    }
    Py_DECREF(key);
    return kernel;
}

PyObject *ej_eager_kernel(PyObject *session, const ej_eager_form *form,
                          const ej_compiled **compiled) {
    __auto_type last = &recent[form->op];
    if (last->kernel && session == ej_py.session && memcmp(&last->form, form, sizeof *form) == 0) {
        *compiled = last->compiled;
        return Py_NewRef(last->kernel);
    }
    PyObject *kernel = find_kernel(session, form);
    if (kernel) *compiled = PyCapsule_GetPointer(kernel, NULL);
    if (kernel && session == ej_py.session) *last = (__typeof__(*last)){*form, kernel, *compiled};
    return kernel;
}
