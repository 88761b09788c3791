/* From Python's objects to a launch: finding the arrays, typing the numbers, broadcasting, and
 * making or checking the result. */
#include "python-bindings/native/eager/eager.h"

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/eager/launch.h"
#include "python-bindings/native/eager/numpy.h"
#include "python-bindings/native/eager/operand.h"
#include "python-bindings/native/launch/observer.h"
#include "python-bindings/native/lower/lower.h"

typedef struct {
    ej_op op;
    uint32_t count;
    PyObject *const *items; /* the operands as they were given */
    PyObject *session;
    const ej_options *options;
    ej_device *device;
    ej_eager_form form;
    /* For each slot. */
    PyObject *objects[EJ_EAGER_SLOTS]; /* owned */
    ej_ndarray *held[EJ_EAGER_SLOTS];  /* those that are ours */
    ej_eager_value values[EJ_EAGER_SLOTS];
    bool has_only_numpy; /* among the operands that are arrays */
    bool has_foreign;    /* an operand that is not an ndarray, a NumPy array or a constant */
    ej_array foreign[EJ_EAGER_SLOTS];
} operation;

bool ej_eager_is_constant(PyObject *object) {
    if (Py_IS_TYPE(object, ej_numpy_array_class)) return false; /* sooner */
    return ej_number_kind(object) || PyList_Check(object) || PyTuple_Check(object) ||
           ej_is_instance(object, ej_py.Matrix);
}

/* ---- Errors ---- */

static void describe(ej_bytes *text, const operation *self, uint32_t slot) {
    const ej_array *array = self->values[slot].array;
    if (array) {
        ej_bytes_format(text, "an array of %s with shape ", ej_dtype_name(array->dtype));
        ej_format_shape(text, array->shape, array->ndim);
        return;
    }
    PyObject *object = self->objects[slot], *shown = PyUnicode_FromFormat("%.60R", object);
    ej_bytes_format(text, "the %s %s", Py_TYPE(object)->tp_name,
                    shown ? PyUnicode_AsUTF8(shown) : "");
    Py_XDECREF(shown);
}

/* Raises, naming every operand. */
static bool refuse(const operation *self, PyObject *class, const char *problem) {
    const ej_op_info *info = &ej_ops[self->op];
    ej_bytes text = {0};
    ej_bytes_format(&text, "`%s` of ", info->symbol[0] ? info->symbol : info->name);
    for (uint32_t i = 1; i <= self->count; i++) {
        if (i > 1) ej_bytes_format(&text, i < self->count ? ", " : " and ");
        describe(&text, self, i);
    }
    if (self->objects[0]) {
        ej_bytes_format(&text, ", into ");
        describe(&text, self, 0);
    }
    PyErr_Format(class, "%s: %s", text.data, problem);
    ej_bytes_fini(&text);
    return false;
}

/* Raises the current exception again in those words. */
static bool refuse_again(const operation *self) {
    PyObject *class = PyErr_ExceptionMatches(PyExc_TypeError) ? PyExc_TypeError : PyExc_ValueError;
    if (!PyErr_ExceptionMatches(class)) return false;
    PyObject *cause = ej_exception_take(), *text = PyUnicode_FromFormat("an operand %S", cause);
    if (text) refuse(self, class, PyUnicode_AsUTF8(text));
    Py_XDECREF(text);
    Py_DECREF(cause);
    return false;
}

/* ---- Operands ---- */

static bool read_array(operation *self, uint32_t slot) {
    ej_eager_value *value = &self->values[slot];
    PyObject *object = value->object = self->objects[slot];
    ej_ndarray *own = ej_as_ndarray(object);
    if (own) {
        if (!ej_ndarray_require_live(own)) return false;
        ej_ndarray_hold(self->held[slot] = own);
        value->array = &own->array;
        value->flat_count = own->layout <= EJ_LAYOUT_COLUMN && !own->order;
        for (uint32_t axis = 0; axis < own->array.ndim; axis++)
            value->flat_count *= own->array.shape[axis];
    } else if ((value->view = ej_as_device_view(object))) {
        value->array = &value->view->array;
    } else if (ej_array_from_numpy(object, &self->foreign[slot])) {
        self->foreign[slot].on_device = false;
        value->array = &self->foreign[slot];
        if (!self->device) value->flat_count = ej_numpy_flat_count(object);
    }
    if (value->array) self->form.slots[slot].dtype = value->array->dtype;
    return true;
}

/* The type of a constant of the kind 'b', 'i' or 'f'. */
static ej_dtype constant_type(const operation *self, uint32_t slot, char kind) {
    ej_dtype met = EJ_U1;
    bool is_condition = self->op == EJ_OP_SELECT && slot == 1;
    for (uint32_t i = 1 + (self->op == EJ_OP_SELECT); !is_condition && i <= self->count; i++)
        if (self->values[i].array) met = ej_dtype_promote(met, self->values[i].array->dtype);
    if (self->op == EJ_OP_CAST && kind != 'b') /* which rounds once */
        return kind == 'f' ? EJ_F64 : self->form.cast == EJ_U64 ? EJ_U64 : EJ_I64;
    const ej_array *out = self->values[0].array;
    if (met == EJ_U1 && !is_condition && kind != 'b' && out && self->op != EJ_OP_BIT_CAST &&
        ej_dtype_is_float(out->dtype) == (kind == 'f'))
        met = out->dtype;
    if (ej_dtype_is_float(met) || kind == 'b') return met;
    if (kind == 'f' || ej_op_has(self->op, EJ_TO_FLOAT)) return self->options->default_fp;
    return met == EJ_U1 ? self->options->default_ip : met;
}

/* Whether an integer is too large for a float type to tell if it is odd. */
static bool loses_parity(PyObject *integer, ej_dtype dtype) {
    Py_ssize_t most = (Py_ssize_t)1 << (dtype == EJ_F16 ? 11 : dtype == EJ_F32 ? 24 : 53);
    Py_ssize_t value = PyNumber_AsSsize_t(integer, NULL);
    return value > most || value < -most;
}

static bool read_number(operation *self, uint32_t slot, char kind) {
    ej_dtype dtype = constant_type(self, slot, kind);
    if (self->op == EJ_OP_POW && slot == 2 && kind == 'i' && ej_dtype_is_float(dtype) &&
        loses_parity(self->objects[slot], dtype))
        dtype = EJ_I64;
    self->form.slots[slot].dtype = dtype;
    uint64_t *number = &self->values[slot].number;
    if (!ej_store_python(number, ej_scalar_type(dtype), self->objects[slot], EJ_EXACT))
        return refuse_again(self);
    if (self->op != EJ_OP_POW || slot != 2) return true;
    /* The builder makes these exponents into products or a root. */
    double exponent = ej_dtype_is_float(dtype) ? ej_load_float(number, dtype)
                                               : (double)ej_load_int(number, dtype);
    if (exponent == 0.5 || exponent == 2 || exponent == 3 || exponent == 4)
        self->form.exponent_halves = (int8_t)(2 * exponent);
    return true;
}

static bool read_constant(operation *self, uint32_t slot) {
    PyObject **object = &self->objects[slot];
    char kind = ej_number_kind(*object);
    if (kind) return read_number(self, slot, kind);
    if (!ej_eager_is_constant(*object))
        return refuse(self, PyExc_TypeError, "kernels take no such array");
    ej_eager_constant constant;
    PyObject *array =
        ej_eager_constant_init(&constant, *object)
            ? ej_eager_constant_array(&constant, constant_type(self, slot, constant.kind))
            : NULL;
    ej_eager_constant_fini(&constant);
    if (!array) return refuse_again(self);
    Py_SETREF(*object, array);
    return EJ_RECORD("convert", "(O)", array) && read_array(self, slot);
}

static bool read_operands(operation *self) {
    for (uint32_t i = !self->objects[0]; i <= self->count; i++)
        if (!read_array(self, i)) return false;
    for (uint32_t i = 1; i <= self->count; i++)
        if (!self->values[i].array && !read_constant(self, i)) return false;
    return true;
}

/* ---- The result ---- */

typedef struct {
    uint32_t ndim;
    int64_t extents[EJ_MAX_AXES + 2];
} shape;

/* `out` takes part, so that the operands broadcast to it. */
static bool broadcast(const operation *self, shape *whole) {
    whole->ndim = 0;
    for (uint32_t i = 0; i <= self->count; i++)
        if (self->values[i].array) whole->ndim = EJ_MAX(whole->ndim, self->values[i].array->ndim);
    for (uint32_t axis = 0; axis < whole->ndim; axis++) whole->extents[axis] = 1;
    for (uint32_t i = 0; i <= self->count; i++) {
        const ej_array *array = self->values[i].array;
        for (uint32_t axis = 0; array && axis < array->ndim; axis++) {
            int64_t *extent = &whole->extents[whole->ndim - array->ndim + axis];
            if (*extent == 1) *extent = array->shape[axis];
            if (array->shape[axis] != 1 && array->shape[axis] != *extent)
                return refuse(self, PyExc_ValueError, "the shapes do not broadcast");
        }
    }
    return true;
}

/* That of the operand with the largest elements, of those whose axes the result ends with. */
static ej_type result_element(const operation *self, ej_dtype dtype, const shape *whole) {
    ej_type element = ej_scalar_type(dtype);
    for (uint32_t i = 1; i <= self->count; i++) {
        const ej_ndarray *own = self->held[i];
        if (!own) continue;
        uint32_t rank = own->element.rank;
        if (rank > element.rank && rank <= whole->ndim &&
            memcmp(&own->array.shape[own->array.ndim - rank], &whole->extents[whole->ndim - rank],
                   rank * sizeof *whole->extents) == 0)
            element = own->element;
    }
    element.dtype = dtype;
    return element;
}

static int kind_rank(ej_dtype dtype) { return ej_dtype_is_float(dtype) + (dtype != EJ_U1); }

static bool has_shape(const ej_array *array, const shape *whole) {
    return array && array->ndim == whole->ndim &&
           memcmp(array->shape, whole->extents, whole->ndim * sizeof *array->shape) == 0;
}

static const ej_array *operand_of_shape(const operation *self, const shape *whole) {
    for (uint32_t i = 1; i <= self->count; i++)
        if (has_shape(self->values[i].array, whole)) return self->values[i].array;
    return NULL;
}

static bool check_out(operation *self, ej_dtype dtype, const shape *whole) {
    const ej_array *out = self->values[0].array;
    if (!out)
        return refuse(self, PyExc_TypeError, "`out` needs an array, of a type that kernels have");
    if (out->read_only) return refuse(self, PyExc_ValueError, "`out` is read-only");
    self->values[0].may_overlap = true;
    if (has_shape(out, whole) && kind_rank(dtype) <= kind_rank(out->dtype)) return true;
    ej_bytes text = {0};
    ej_bytes_format(&text, "the result is of %s with shape ", ej_dtype_name(dtype));
    ej_format_shape(&text, whole->extents, whole->ndim);
    refuse(self, has_shape(out, whole) ? PyExc_TypeError : PyExc_ValueError, text.data);
    ej_bytes_fini(&text);
    return false;
}

static bool settle_result(operation *self, ej_type element, const shape *whole) {
    if (self->objects[0]) return check_out(self, element.dtype, whole);
    if (self->has_only_numpy && !self->device && !ej_is_recording()) {
        self->objects[0] = ej_eager_numpy_result(element.dtype, whole->ndim, whole->extents,
                                                 operand_of_shape(self, whole));
        return self->objects[0] && read_array(self, 0);
    }
    self->objects[0] =
        ej_ndarray_reserve(self->device, element, whole->extents, whole->ndim - element.rank);
    if (!self->objects[0]) return false;
    ((ej_ndarray *)self->objects[0])->is_result = true;
    return read_array(self, 0);
}

/* A recorder is told more, once the launch is planned. */
static bool tell_observer(const operation *self) {
    PyObject *operands =
        PyTuple_Pack(self->count, self->objects[1], self->objects[2], self->objects[3]);
    return operands && EJ_OBSERVE("operate", "(sON)", ej_ops[self->op].name,
                                  self->objects[0] ?: Py_None, operands);
}

static bool launch(operation *self, ej_eager_value *values) {
    return (!ej_observer() || ej_is_recording() || tell_observer(self)) &&
           ej_eager_launch(self->session, &self->form, values);
}

static bool map(operation *self, ej_dtype dtype) {
    shape whole;
    return broadcast(self, &whole) &&
           settle_result(self, result_element(self, dtype, &whole), &whole) &&
           launch(self, self->values);
}

/* ---- Reductions ---- */

/* A bit for each axis that is reduced. */
static bool read_axes(const operation *self, PyObject *axis, uint32_t *reduced) {
    const ej_array *in = self->values[1].array;
    int64_t axes[EJ_MAX_AXES];
    Py_ssize_t count = axis ? ej_read_integers(axis, axes) : 0;
    if (count < 0) return false;
    *reduced = axis ? 0 : (1u << in->ndim) - 1;
    for (Py_ssize_t i = 0; i < count; i++) {
        int64_t place = i >= EJ_MAX_AXES ? -1 : axes[i] < 0 ? axes[i] + in->ndim : axes[i];
        if (place < 0 || place >= in->ndim || *reduced >> place & 1)
            return refuse(self, PyExc_ValueError, "`axis` needs to name its axes, each once");
        *reduced |= 1u << place;
    }
    for (uint32_t i = 0; i < in->ndim; i++)
        if (*reduced >> i & 1 && !in->shape[i] &&
            (self->op == EJ_OP_LEAST || self->op == EJ_OP_GREATEST))
            return refuse(self, PyExc_ValueError, "there is nothing to choose from");
    return true;
}

static bool reduce(operation *self, ej_dtype dtype, const ej_eager_options *options) {
    const ej_array *in = self->values[1].array;
    if (!in) return refuse(self, PyExc_TypeError, "it needs an array");
    uint32_t reduced;
    int keeps_axes = options->keepdims ? PyObject_IsTrue(options->keepdims) : 0;
    if (keeps_axes < 0 || !read_axes(self, options->axis, &reduced)) return false;
    shape whole = {0};
    for (uint32_t axis = 0; axis < in->ndim; axis++)
        if (keeps_axes || !(reduced >> axis & 1))
            whole.extents[whole.ndim++] = reduced >> axis & 1 ? 1 : in->shape[axis];
    if (!whole.ndim && !self->objects[0]) {
        /* A Python float has room for the whole sum, where an f16 stops at 65,504. */
        if (self->op == EJ_OP_SUM) dtype = ej_eager_running_type(self->op, dtype);
        self->form.slots[0].dtype = dtype;
        if (!launch(self, self->values)) return false;
        self->objects[0] = ej_load_python(&self->values[0].number, ej_scalar_type(dtype));
        if (self->objects[0] && dtype == EJ_U1)
            Py_SETREF(self->objects[0], PyBool_FromLong(PyObject_IsTrue(self->objects[0])));
        return self->objects[0];
    }
    ej_type element = result_element(self, dtype, &whole);
    if (reduced >> (in->ndim - element.rank)) element = ej_scalar_type(dtype);
    if (!settle_result(self, element, &whole)) return false;
    const ej_array *out = self->values[0].array;
    ej_array aligned = *out;
    aligned.ndim = in->ndim;
    for (uint32_t axis = 0, next = 0; axis < in->ndim; axis++) {
        bool is_there = keeps_axes || !(reduced >> axis & 1);
        aligned.shape[axis] = is_there ? out->shape[next] : 1;
        aligned.strides_bytes[axis] = is_there ? out->strides_bytes[next++] : 0;
    }
    ej_eager_value values[EJ_EAGER_SLOTS] = {self->values[0], self->values[1]};
    values[0].array = &aligned;
    return launch(self, values);
}

/* ---- The whole ---- */

/* PyTorch cannot follow an operation, so it is refused if a tensor's gradient would pass through.
 * None passes into an integer, through a rounding or from a condition. */
static bool require_no_graph(const operation *self, ej_dtype result) {
    if (!self->has_foreign || !ej_dtype_is_float(result) || ej_op_rounds(self->op)) return true;
    for (uint32_t i = self->op == EJ_OP_SELECT; i < self->count; i++) {
        int is_followed = ej_eager_is_in_graph(self->items[i]);
        if (is_followed < 0) return false;
        if (is_followed)
            return refuse(self, PyExc_NotImplementedError,
                          "an operand is a tensor that requires a gradient, which an eager "
                          "operation would drop; use PyTorch's own operation or "
                          "ti.ad.torch_function, or pass tensor.detach() if the cut is meant");
    }
    return true;
}

static bool perform(operation *self, const ej_eager_options *options) {
    if (ej_lowering_current())
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "a kernel cannot work on whole arrays; loop over their elements");
    if (!(self->session = Py_XNewRef(ej_session()))) return false;
    ej_context *context = ej_session_context(self->session);
    self->options = ej_context_options(context);
    if (options->dtype) {
        ej_type type;
        if (!ej_type_from_python(options->dtype, self->options, &type)) return false;
        if (type.rank || !type.dtype)
            return PyErr_Format(PyExc_TypeError, "dtype needs a scalar type, but got %R",
                                options->dtype);
        self->form.cast = type.dtype;
    }
    const ej_machine *machine = ej_context_machine(context);
    self->device = machine->device;
    if (!read_operands(self) || (machine->device && !ej_device_begin(machine))) return false;
    ej_dtype dtype;
    ej_diag diag;
    if (ej_eager_result_type(&self->form, self->options, &dtype, &diag) != EJ_OK)
        return diag.status == EJ_ERROR_MEMORY ? ej_raise(&diag) != NULL
                                              : refuse(self, PyExc_TypeError, diag.message);
    if (!require_no_graph(self, dtype)) return false;
    return ej_eager_reduces(self->op) ? reduce(self, dtype, options) : map(self, dtype);
}

/* 1 if it is an operation on arrays, 0 if not, or -1. */
static int find_operands(operation *self, PyObject *const *items, PyObject *out) {
    bool has_array = out;
    self->has_only_numpy = true;
    self->has_foreign = false;
    for (uint32_t i = 1; i <= self->count; i++) {
        PyObject *item = items[i - 1];
        bool is_own = ej_as_ndarray(item), is_array = is_own || !ej_eager_is_constant(item),
             is_other = is_array && !is_own && !Py_IS_TYPE(item, ej_numpy_array_class);
        self->objects[i] = is_other ? ej_eager_array_to_read(item) : Py_NewRef(item);
        if (!self->objects[i]) return -1;
        if (self->objects[i] == Py_None) return 0;
        has_array |= is_array;
        self->has_foreign |= is_other;
        self->has_only_numpy &= !is_own && (!is_other || ej_is_numpy_array(item));
    }
    if (!out) return has_array;
    self->has_only_numpy &= !ej_as_ndarray(out);
    self->objects[0] = ej_eager_array_to_write(out);
    return self->objects[0] ? 1 : -1;
}

/* From a GPU it is a copy, which a recorder must follow. */
static PyObject *give_to_numpy(PyObject *result) {
    PyObject *given = ej_call_hidden(result, "__array__", "()");
    if (given && ej_as_ndarray(result)->array.on_device &&
        !(EJ_RECORD("copy", "(OO)", given, result) && EJ_RECORD("settle", "()")))
        Py_CLEAR(given);
    return given;
}

PyObject *ej_eager_apply(ej_op op, PyObject *const *items, Py_ssize_t count,
                         const ej_eager_options *options) {
    operation self; /* most of it is room for axes, and clearing that takes long */
    self.op = op;
    self.count = (uint32_t)count;
    self.items = items;
    self.session = NULL;
    self.form = (ej_eager_form){op, (uint8_t)count};
#pragma GCC unroll 4
    for (uint32_t i = 0; i < EJ_EAGER_SLOTS; i++) {
        self.objects[i] = NULL;
        self.held[i] = NULL;
        self.values[i] = (ej_eager_value){0};
    }
    int applies = find_operands(&self, items, options->out);
    PyObject *result = applies ? NULL : Py_NewRef(Py_NotImplemented);
    if (applies > 0 && perform(&self, options)) {
        bool is_for_numpy = !options->out && self.held[0] && self.has_only_numpy;
        result = is_for_numpy ? give_to_numpy(self.objects[0])
                              : Py_XNewRef(options->out ?: self.objects[0]);
    }
    for (uint32_t i = 0; i <= self.count; i++) {
        if (self.held[i]) ej_ndarray_let_go(self.held[i]);
        Py_XDECREF(self.objects[i]);
    }
    Py_XDECREF(self.session);
    return result;
}
