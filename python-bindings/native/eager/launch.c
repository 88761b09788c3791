/* The loop has as few axes as the operands' strides allow, and each operand is given only the axes
 * along which it varies. So broadcast and contiguous arrays alike get compact code. */
#include "python-bindings/native/eager/launch.h"

#include <alloca.h>

#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/launch/observer.h"
#include "python-bindings/native/launch/profile.h"
#include "python-bindings/native/pipeline/capture.h"

enum {
    MOST_WIDTH = 8, /* a last axis up to this long would leave half the lanes idle */
    LEAST_SPLIT_EXTENT = 64,
    MOST_FOLDED_PARTS = 32,
    MOST_DEVICE_PARTS = 1024
};

typedef struct {
    int64_t extent, strides_bytes[EJ_EAGER_SLOTS];
} loop_axis;

typedef struct {
    uint32_t ndim;
    loop_axis *axes; /* the last `ndim` of `room` */
    loop_axis room[EJ_MAX_AXES + 2];
} loop;

/* ---- Planning ---- */

/* Along the axis that is `back` from the end, counting from 1; or 0 if the array is broadcast. */
static int64_t stride_of(const ej_array *array, uint32_t back) {
    bool varies = array && array->ndim >= back && array->shape[array->ndim - back] != 1;
    return varies ? array->strides_bytes[array->ndim - back] : 0;
}

/* Its axes that have more than one element, counted likewise, fastest first. Gives how many. */
static uint32_t order_axes(const ej_array *array, uint32_t *order) {
    uint32_t count = 0;
    for (uint32_t back = 1; back <= array->ndim; back++) {
        if (array->shape[array->ndim - back] == 1) continue;
        int64_t stride = llabs(stride_of(array, back));
        uint32_t at = count++;
        for (; at && llabs(stride_of(array, order[at - 1])) > stride; at--)
            order[at] = order[at - 1];
        order[at] = back;
    }
    return count;
}

/* The axes of the slot `lead`, slowest in its memory first. Two are one if in every slot the
 * slower goes on where the faster ends. */
static void gather_axes(const ej_eager_value *values, uint32_t lead, loop *to) {
    const ej_array *whole = values[lead].array;
    uint32_t order[EJ_COUNT_OF(to->room)], count = order_axes(whole, order);
    loop_axis *end = to->room + EJ_COUNT_OF(to->room), *inner = end;
    for (uint32_t next = 0; next < count; next++) {
        loop_axis *axis = inner - 1;
        axis->extent = whole->shape[whole->ndim - order[next]];
        bool continues = next && (double)axis->extent * (double)inner->extent <= EJ_MAX_EXTENT;
        for (uint32_t i = 0; i < EJ_EAGER_SLOTS; i++) {
            int64_t stride = axis->strides_bytes[i] = stride_of(values[i].array, order[next]);
            continues = continues && stride == inner->strides_bytes[i] * inner->extent;
        }
        if (continues)
            inner->extent *= axis->extent;
        else
            inner = axis;
    }
    to->axes = inner;
    to->ndim = (uint32_t)(end - inner);
}

/* Gives slot `i` the axes along which it varies; or all of them, if it is the lead. */
static void project(const loop *self, ej_eager_form *form, uint32_t i, bool is_lead,
                    const ej_array *from, ej_array *to) {
    ej_eager_slot *slot = &form->slots[i];
    to->data = from->data;
    to->dtype = from->dtype;
    to->read_only = from->read_only;
    to->on_device = from->on_device;
    to->ndim = 0;
    for (uint32_t axis = 0; axis < self->ndim; axis++) {
        if (!is_lead && !self->axes[axis].strides_bytes[i]) continue;
        to->shape[to->ndim] = self->axes[axis].extent;
        to->strides_bytes[to->ndim++] = self->axes[axis].strides_bytes[i];
        if (axis == form->ndim)
            slot->is_wide = true;
        else
            slot->axes |= 1u << axis;
    }
    slot->layout = ej_array_layout(to);
}

static bool is_same_memory(const ej_array *a, const ej_array *b) {
    size_t bytes = a->ndim * sizeof *a->shape;
    return a->data == b->data && a->dtype == b->dtype && a->ndim == b->ndim &&
           memcmp(a->shape, b->shape, bytes) == 0 &&
           memcmp(a->strides_bytes, b->strides_bytes, bytes) == 0;
}

/* The common case, at less cost: arrays with no gaps, all of one size and order. */
static bool plan_flat(ej_eager_form *form, const ej_eager_value *values, ej_array *arrays) {
    int64_t count = values[0].flat_count;
    for (uint32_t i = 1; i <= form->operand_count; i++)
        if (values[i].array && values[i].flat_count != count) return false;
    if (!count || ej_eager_reduces(form->op)) return false;
    form->ndim = 1;
    for (uint32_t i = 0; i <= form->operand_count; i++) {
        if (!values[i].array) {
            form->slots[i].source = EJ_EAGER_NUMBER;
        } else if (i && values[i].array->data == values[0].array->data) {
            form->slots[i].source = EJ_EAGER_RESULT;
        } else {
            form->slots[i].axes = 1;
            arrays[i].data = values[i].array->data;
            arrays[i].shape[0] = llabs(count);
        }
    }
    return true;
}

/* Fills in the form, the loop and the slots' arrays. The slot `lead` has every axis. */
static void plan(ej_eager_form *form, const ej_eager_value *values, uint32_t lead, loop *axes,
                 ej_array *arrays) {
    gather_axes(values, lead, axes);
    int64_t last = axes->ndim > 1 ? axes->axes[axes->ndim - 1].extent : 0;
    form->width = last <= MOST_WIDTH ? (uint8_t)last : 0;
    form->ndim = (uint8_t)(axes->ndim - (form->width > 0));
    for (uint32_t i = 0; i <= form->operand_count; i++) {
        if (!values[i].array)
            form->slots[i].source = EJ_EAGER_NUMBER;
        else if (i && !lead && is_same_memory(values[0].array, values[i].array))
            form->slots[i].source = EJ_EAGER_RESULT;
        else
            project(axes, form, i, i == lead, values[i].array, &arrays[i]);
    }
}

/* Whether writing the result could change what is still to be read. */
static bool needs_copy(const ej_eager_form *form, const ej_eager_value *values) {
    const ej_array *out = values[0].array;
    ej_byte_range written = ej_array_range(out);
    for (uint32_t i = 1; i <= form->operand_count; i++) {
        if (!values[i].array) continue;
        ej_byte_range read = ej_array_range(values[i].array);
        if (read.begin < written.end && written.begin < read.end &&
            (ej_eager_reduces(form->op) || !is_same_memory(out, values[i].array)))
            return true;
    }
    return ej_array_may_overlap_itself(out);
}

/* ---- Running ---- */

typedef struct {
    ej_launcher launcher;
    PyThreadState *released;
} eager_launcher;

static void release_gil(ej_launcher *self) {
    ((eager_launcher *)self)->released = PyEval_SaveThread();
}

static void take_gil(ej_launcher *self) {
    PyEval_RestoreThread(((eager_launcher *)self)->released);
}

static bool run_code(PyObject *session, const ej_eager_form *form, const ej_compiled *compiled,
                     ej_eager_value *values, const ej_array *arrays) {
    const ej_artifact *artifact = ej_code_artifact(compiled->code);
    const ej_machine *machine = ej_code_machine(compiled->code);
    char *block = alloca(artifact->block_bytes);
    ej_diag diag;
    for (uint32_t i = 0; i < artifact->leaves.count; i++) {
        const ej_leaf *leaf = &artifact->leaves.items[i];
        if (!leaf->offset) continue;
        if (!leaf->is_array) {
            memcpy(block + leaf->offset, &values[i].number, sizeof values[i].number);
        } else if (values[i].flat_count || ej_leaf_accepts(leaf, &arrays[i])) {
            ej_block_set_array(block, leaf, &arrays[i]);
        } else {
            ej_leaf_reject(leaf, &arrays[i], &diag);
            return ej_raise(&diag);
        }
    }
    if (!EJ_RECORD("eager", "(N)", ej_capture_eager(session, form, artifact, block, values)))
        return false;
    static const ej_launch_hooks hooks = {release_gil, take_gil};
    ej_array_origin origins[EJ_EAGER_SLOTS];
    for (uint32_t i = 0; machine->device && i < EJ_EAGER_SLOTS; i++)
        origins[i] = ej_origin_of(values[i].view, values[i].array && !values[i].array->on_device);
    eager_launcher own = {{&hooks, block, origins, .must_wait = ej_profiler}};
    double start_s = ej_profiler ? ej_profile_clock_s() : 0;
    if (ej_compiled_launch(compiled, &own.launcher, &diag) != EJ_OK) return ej_raise(&diag);
    if (start_s && !ej_profile_note_eager(artifact, start_s)) return false;
    EJ_EACH(result, artifact->results)
        memcpy(&values[0].number, block + result->offset, ej_type_bytes(result->type));
    return (!own.launcher.is_report_due || ej_device_report(machine)) && EJ_RECORD("settle", "()");
}

static bool run(PyObject *session, const ej_eager_form *form, ej_eager_value *values,
                const ej_array *arrays) {
    const ej_compiled *compiled;
    PyObject *kernel = ej_eager_kernel(session, form, &compiled);
    bool is_done = kernel && run_code(session, form, compiled, values, arrays);
    Py_XDECREF(kernel);
    return is_done;
}

static ej_device *device_of(PyObject *session) {
    return ej_context_machine(ej_session_context(session))->device;
}

static bool reserve(PyObject *session, ej_dtype dtype, const ej_array *like, ej_array *array,
                    ej_buffer **buffer) {
    ej_diag diag;
    if (ej_array_reserve(device_of(session), dtype, like->ndim, like->shape, array, buffer,
                         &diag) != EJ_OK)
        return ej_raise(&diag);
    if (EJ_RECORD("hold", "(N)", ej_buffer_owner(*buffer))) return true;
    ej_buffer_release(*buffer);
    return false;
}

static bool launch_directly(PyObject *session, ej_eager_form *form, ej_eager_value *values);

/* Shortens a long axis first, so that lanes and threads share it, and then reduces what is left. */
static bool reduce_in_stages(PyObject *session, ej_eager_form *form, ej_eager_value *values,
                             loop *axes, ej_array *arrays, uint32_t split) {
    ej_array out = *values[0].array, partial;
    out.ndim = axes->ndim;
    for (uint32_t axis = 0; axis < axes->ndim; axis++) {
        out.strides_bytes[axis] = axes->axes[axis].strides_bytes[0];
        out.shape[axis] = out.strides_bytes[axis] ? axes->axes[axis].extent : 1;
    }
    int64_t *parts = &axes->axes[split].extent, runs = ej_divide_up(*parts, EJ_EAGER_RUN);
    bool has_device = device_of(session);
    uint32_t last = form->ndim - 1;
    form->folds_rows =
        !has_device && split < last && !form->width && form->slots[0].axes >> last & 1;
    if (split == last)
        *parts = has_device ? EJ_MIN(runs, MOST_DEVICE_PARTS) : EJ_EAGER_HOST_PARTS;
    else if (form->folds_rows) /* as many as it takes, so that none is empty */
        *parts = ej_divide_up(*parts, ej_divide_up(*parts, EJ_MIN(runs, MOST_FOLDED_PARTS)));
    else
        *parts = runs;
    ej_array like = out;
    like.shape[split] = *parts;
    ej_buffer *buffer;
    if (!reserve(session, ej_eager_running_type(form->op, form->slots[1].dtype), &like, &partial,
                 &buffer))
        return false;

    for (uint32_t axis = 0; axis < axes->ndim; axis++)
        axes->axes[axis].strides_bytes[0] =
            partial.shape[axis] > 1 ? partial.strides_bytes[axis] : 0;
    ej_eager_form rest = {form->op, 1, .slots = {{.dtype = out.dtype}, {.dtype = partial.dtype}}};
    form->split = (uint16_t)(1u << split);
    form->slots[0] = (ej_eager_slot){.dtype = partial.dtype};
    project(axes, form, 0, false, &partial, &arrays[0]);
    bool is_done =
        run(session, form, (ej_eager_value[EJ_EAGER_SLOTS]){{&partial}, values[1]}, arrays) &&
        launch_directly(session, &rest,
                        (ej_eager_value[EJ_EAGER_SLOTS]){
                            {&out, values[0].view, .object = values[0].object}, {&partial}});
    ej_buffer_release(buffer);
    return is_done;
}

/* On x64 the compiler gives a row of narrow integers more lanes than its parts would have. */
static bool has_lanes_along(PyObject *session, const ej_eager_form *form, uint32_t axis) {
    ej_dtype dtype = form->slots[1].dtype;
    return axis + 1 == form->ndim && !form->width && !device_of(session) &&
           !ej_dtype_is_float(dtype) && ej_dtype_bytes(dtype) < 4;
}

static bool launch_directly(PyObject *session, ej_eager_form *form, ej_eager_value *values) {
    ej_array arrays[EJ_EAGER_SLOTS];
    if (plan_flat(form, values, arrays)) return run(session, form, values, arrays);
    loop axes;
    plan(form, values, ej_eager_reduces(form->op), &axes, arrays);
    uint32_t kept = values[0].array ? form->slots[0].axes : 0;
    for (uint32_t axis = form->ndim; kept && axis-- > 0;)
        if (!(kept >> axis & 1) && axes.axes[axis].extent >= LEAST_SPLIT_EXTENT &&
            !has_lanes_along(session, form, axis))
            return reduce_in_stages(session, form, values, &axes, arrays, axis);
    return run(session, form, values, arrays);
}

static bool launch_through_copy(PyObject *session, ej_eager_form *form, ej_eager_value *values) {
    ej_eager_value out = values[0];
    ej_array apart;
    ej_buffer *buffer;
    if (!reserve(session, out.array->dtype, out.array, &apart, &buffer)) return false;
    values[0] = (ej_eager_value){&apart};
    bool is_done = launch_directly(session, form, values);
    ej_eager_form copy = {EJ_OP_CAST, 1, .slots = {{.dtype = apart.dtype}, {.dtype = apart.dtype}}};
    is_done = is_done &&
              launch_directly(session, &copy, (ej_eager_value[EJ_EAGER_SLOTS]){out, values[0]});
    values[0] = out;
    ej_buffer_release(buffer);
    return is_done;
}

/* `any` and `all` take ever longer pieces of the first axis, and stop when one decides. */
static bool test_until_known(PyObject *session, const ej_eager_form *form, ej_eager_value *values,
                             ej_array *arrays) {
    enum { FIRST_PIECE_BYTES = 1 << 10, GROWTH = 32 };
    ej_array *piece = &arrays[1];
    int64_t left = piece->shape[0], bytes = (int64_t)ej_array_bytes(piece);
    int64_t length = bytes ? ej_divide_up(FIRST_PIECE_BYTES * left, bytes) : left;
    do {
        piece->shape[0] = EJ_MIN(length, left);
        if (!run(session, form, values, arrays)) return false;
        piece->data = (char *)piece->data + piece->shape[0] * piece->strides_bytes[0];
        left -= piece->shape[0];
        length *= GROWTH;
    } while (left && (values[0].number & 1) == (form->op == EJ_OP_ALL));
    return true;
}

static bool reduce_to_number(PyObject *session, ej_eager_form *form, ej_eager_value *values) {
    ej_array arrays[EJ_EAGER_SLOTS];
    loop axes;
    plan(form, values, 1, &axes, arrays);
    if (ej_eager_tests(form->op) && form->ndim && !device_of(session))
        return test_until_known(session, form, values, arrays);
    return run(session, form, values, arrays);
}

bool ej_eager_launch(PyObject *session, ej_eager_form *form, ej_eager_value *values) {
    if (!values[0].array) return reduce_to_number(session, form, values);
    if (!values[0].flat_count && !ej_array_bytes(values[0].array)) return true;
    return values[0].may_overlap && needs_copy(form, values)
               ? launch_through_copy(session, form, values)
               : launch_directly(session, form, values);
}
