#include "python-bindings/native/lower/derivative.h"

#include "base/stack.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/launch/bound_kernel.h"
#include "python-bindings/native/launch/fault.h"
#include "python-bindings/native/launch/held.h"
#include "python-bindings/native/launch/observer.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"
#include "python-bindings/native/record/fingerprint.h"
#include "python-bindings/native/watch/marked.h"
#include "python-bindings/native/watch/samples.h"

static _Thread_local ej_ad_mode lowered_mode;

typedef struct {
    const ej_call *call;
    const ej_options *options;
    ej_record *record;
    ej_lowered *lowered;
    PyObject *name; /* "grad" or "dual" */
    ej_ad_request request;
    ej_diag diag;
    ej_status status;
} derivation;

/* In the functions below, read 0 stands for none, or for an exception if one is set. */

static PyObject *result_of(const derivation *d, uint32_t read) {
    return PyList_GET_ITEM(d->lowered->results, read);
}

static uint32_t take(derivation *d, ej_read read) {
    if (PyErr_Occurred()) return 0;
    PyObject *result =
        ej_read_take_step(&read, PySequence_Fast_ITEMS(d->lowered->results), d->call->arguments);
    if (!result && !PyErr_ExceptionMatches(PyExc_AttributeError)) return 0;
    PyErr_Clear();
    bool is_there = result && result != Py_None;
    if (!result) read.expects = EJ_EXPECT_NOTHING;
    if (result == Py_None) read.expects = EJ_EXPECT_FINGERPRINT;
    if (read.expects == EJ_EXPECT_FINGERPRINT) ej_fingerprint(result, &read.fingerprint);
    if (PyList_Append(d->lowered->results, result ?: Py_None) == 0) {
        Py_XINCREF(read.key);
        EJ_PUSH(&d->record->arena, d->record->reads, read);
    }
    Py_XDECREF(result);
    return is_there && !PyErr_Occurred() ? d->record->reads.count - 1 : 0;
}

static uint32_t attribute(derivation *d, uint32_t parent, PyObject *name, ej_expectation expects) {
    return parent ? take(d, (ej_read){EJ_STEP_ATTRIBUTE, expects, parent, .key = name}) : 0;
}

static void refuse(const derivation *d, const ej_binding *primal) {
    if (!PyErr_Occurred())
        PyErr_Format(ej_py.ArgumentError,
                     "`%s.%U` must have the type, axes, layout and offsets of `%s`",
                     primal->leaf.path, d->name, primal->leaf.path);
}

/* The field whose storage a read gave. Another read may have been the one to go through it. */
static uint32_t field_of(const derivation *d, uint32_t storage) {
    for (uint32_t i = storage; i < d->record->reads.count; i++) {
        const ej_read *read = &d->record->reads.items[i];
        if (result_of(d, i) == result_of(d, storage) && ej_is_field(result_of(d, read->parent)))
            return read->parent;
    }
    return 0;
}

static uint32_t read_derivative(derivation *d, const ej_binding *primal) {
    ej_read read = d->record->reads.items[primal->read];
    if (read.step == EJ_STEP_VIEW) {
        /* The view of an ndarray is itself, so the record must tell one from a tensor. */
        attribute(d, primal->read, d->name, EJ_EXPECT_ANYTHING);
        uint32_t tensor = ej_ad_is_forward(d->call->mode)
                              ? 0
                              : take(d, (ej_read){EJ_STEP_GRADIENT, .parent = read.parent});
        return tensor ? take(d, (ej_read){EJ_STEP_VIEW, .parent = tensor}) : 0;
    }
    uint32_t owner = field_of(d, primal->read);
    if (!owner) return attribute(d, primal->read, d->name, EJ_EXPECT_ANYTHING);
    uint32_t field = attribute(d, owner, d->name, EJ_EXPECT_ANYTHING);
    uint32_t storage = attribute(d, field, EJ_NAME(_storage), EJ_EXPECT_ANYTHING);
    if (!storage) return 0;
    uint32_t its = attribute(d, field, EJ_NAME(_origin), EJ_EXPECT_FINGERPRINT);
    uint32_t own = attribute(d, owner, EJ_NAME(_origin), EJ_EXPECT_FINGERPRINT);
    if (its != own && PyObject_RichCompareBool(result_of(d, its), result_of(d, own), Py_EQ) != 1)
        refuse(d, primal);
    return storage;
}

/* The annotation of an argument, or of a member of one; else NULL. */
static PyObject *annotation_of(const derivation *d, uint32_t position) {
    const ej_read *read = &d->record->reads.items[position];
    if (read->step == EJ_STEP_ARGUMENT)
        return PyTuple_GET_ITEM(d->call->kernel->parameters, read->index);
    if (read->step == EJ_STEP_VIEW || read->key == EJ_NAME(_wrapped))
        return annotation_of(d, read->parent);
    PyObject *outer = read->step == EJ_STEP_ATTRIBUTE ? annotation_of(d, read->parent) : NULL;
    Py_ssize_t member = outer ? ej_parameter_position(EJ_FIELD(outer, MEMBERS), read->key) : -1;
    return member < 0 ? NULL : PyTuple_GET_ITEM(EJ_FIELD(outer, MEMBERS), member);
}

static bool is_declared_constant(const derivation *d, uint32_t position) {
    PyObject *annotation = annotation_of(d, position);
    return annotation && EJ_FIELD(annotation, IS_CONSTANT) == Py_True;
}

/* Gives the new leaf. */
static uint32_t bind(derivation *d, uint32_t read, ej_binding binding, const char *path) {
    ej_module *module = d->lowered->module;
    binding.read = read;
    binding.leaf.path = ej_arena_format(&d->record->arena, "%s", path);
    EJ_PUSH(&d->record->arena, d->record->bindings, binding);
    binding.leaf.path = ej_arena_format(&module->arena, "%s", path);
    EJ_PUSH(&module->arena, module->leaves, binding.leaf);
    return module->leaves.count - 1;
}

/* Gives 1 + the leaf of an array's derivative, or 0. */
static uint32_t bind_derivative(derivation *d, ej_binding primal) {
    PyObject *annotation = annotation_of(d, primal.read);
    if (!primal.leaf.is_array || !ej_dtype_is_float(primal.leaf.type.dtype) ||
        is_declared_constant(d, primal.read))
        return 0;
    uint32_t read = read_derivative(d, &primal);
    if (!read || PyErr_Occurred()) return 0;
    EJ_EACH(known, d->record->bindings) {
        if (result_of(d, known->read) != result_of(d, read)) continue;
        d->record->reads.items[read].expects = EJ_EXPECT_SAME;
        d->record->reads.items[read].same = known->read;
        return (uint32_t)(known - d->record->bindings.items) + 1;
    }
    PyObject *path = PyUnicode_FromFormat("%s.%U", primal.leaf.path, d->name);
    const char *text = path ? PyUnicode_AsUTF8(path) : NULL;
    ej_binding binding;
    uint32_t found = 0;
    if (text &&
        ej_argument_describe_array(result_of(d, read), annotation, path, d->options, &binding)) {
        if (!ej_type_equal(binding.leaf.type, primal.leaf.type) ||
            binding.leaf.ndim != primal.leaf.ndim || binding.leaf.order != primal.leaf.order)
            refuse(d, &primal);
        found = bind(d, read, binding, text) + 1;
    }
    Py_XDECREF(path);
    return found;
}

static uint32_t bind_extra(derivation *d, uint32_t number, ej_leaf leaf) {
    uint32_t index = (uint32_t)PyTuple_GET_SIZE(d->call->kernel->parameters) + number;
    return bind(d, take(d, (ej_read){EJ_STEP_ARGUMENT, .index = index}), (ej_binding){.leaf = leaf},
                leaf.path);
}

/* The overlap was found with the leaves of another variant. This lowering has fewer if it has seen
 * that two fields or gradients are one object; its launch then finds the overlap anew. */
static void set_sharing(ej_module *module, const ej_call *call) {
    ej_span sharing = call->sharing;
    if (sharing.size != module->leaves.count * sizeof(uint32_t)) return;
    for (uint32_t i = 0; i < module->leaves.count; i++)
        ej_leaf_set_sharing(&module->leaves.items[i], ((const uint32_t *)sharing.data)[i]);
}

static void differentiate(void *user) {
    derivation *d = user;
    d->status = ej_module_differentiate(d->lowered->module, &d->request, d->options, &d->diag);
}

static bool derive(derivation *d) {
    size_t count = d->record->bindings.count;
    uint32_t *derivatives = EJ_NEW(&d->lowered->module->arena, uint32_t, 2 * count + 2);
    bool *are_constant = EJ_NEW(&d->lowered->module->arena, bool, 2 * count + 2);
    for (size_t i = 0; i < count && !PyErr_Occurred(); i++) {
        are_constant[i] = is_declared_constant(d, d->record->bindings.items[i].read);
        derivatives[i] = bind_derivative(d, d->record->bindings.items[i]);
    }
    d->request = (ej_ad_request){d->call->mode, derivatives, .are_constant = are_constant};
    if (ej_ad_is_checked(d->call->mode)) {
        d->request.ledger = bind_extra(
            d, 0,
            (ej_leaf){"<ledger>", ej_scalar_type(d->call->mode == EJ_AD_AUDIT ? EJ_F64 : EJ_U32),
                      true, .ndim = 2});
        d->request.row = bind_extra(d, 1, (ej_leaf){"<row>", ej_scalar_type(EJ_I32)});
    }
    if (PyErr_Occurred()) return false;
    set_sharing(d->lowered->module, d->call);
    ej_bytes flows = {0};
    if (!ej_ad_is_cut(d->call->mode)) d->request.flows = &flows;
    d->status = ej_call_guarded(differentiate, d, &d->diag) ?: d->status;
    d->record->flows =
        (ej_span){ej_arena_copy(&d->record->arena, flows.data, flows.size), flows.size};
    ej_bytes_fini(&flows);
    d->request.flows = NULL;
    if (d->status == EJ_OK) return true;
    if (d->status == EJ_ERROR_ASSERTION) {
        ej_fault_raise(&d->diag, result_of(d, d->diag.location.source));
        return false;
    }
    ej_raise(&d->diag);
    if (d->diag.location.line) ej_explain(result_of(d, d->diag.location.source), d->diag.location);
    return false;
}

bool ej_lower_call_of_kernel(const ej_call *call, const ej_options *options, ej_record *record,
                             ej_lowered *lowered) {
    ej_ad_mode outer = lowered_mode;
    lowered_mode = ej_ad_is_cut(call->mode) ? EJ_AD_NONE : call->mode;
    bool is_lowered =
        ej_lower_kernel(call->kernel, call->arguments, call->sharing, options, record, lowered);
    lowered_mode = outer;
    if (!is_lowered) return false;
    if (!call->mode) {
        set_sharing(lowered->module, call);
        return true;
    }
    derivation d = {call, options, record, lowered,
                    PyUnicode_InternFromString(ej_ad_is_forward(call->mode) ? "dual" : "grad")};
    bool is_derived = d.name && derive(&d);
    Py_XDECREF(d.name);
    if (is_derived) return true;
    ej_module_destroy(lowered->module);
    Py_CLEAR(lowered->results);
    return false;
}

/* ---- The module's part ---- */

static PyObject *placement_check;

bool ej_derivatives_are_placed(void) {
    PyObject *result = Py_XNewRef(placement_check);
    if (!result) return true;
    Py_SETREF(result, PyObject_CallNoArgs(result));
    Py_XDECREF(result);
    return result;
}

static PyObject *before_new_code(PyObject *Py_UNUSED(module), PyObject *check) {
    Py_XSETREF(placement_check, check == Py_None ? NULL : Py_NewRef(check));
    Py_RETURN_NONE;
}

static PyObject *derivative_mode(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyLong_FromLong(lowered_mode);
}

static PyObject *lower_stop(ej_lowering *lw, PyObject *array);

static PyObject *stop_member(ej_lowering *lw, PyObject *member, Py_ssize_t Py_UNUSED(position),
                             void *Py_UNUSED(user)) {
    return lower_stop(lw, member);
}

static PyObject *lower_stop(ej_lowering *lw, PyObject *array) {
    if (ej_is_field(array)) {
        PyObject *members = ej_read_step(lw, array, EJ_STEP_ATTRIBUTE, EJ_NAME(_members));
        if (members != Py_None)
            return members && ej_map_parts(lw, members, stop_member, NULL) ? Py_None : NULL;
        array = ej_read_step(lw, array, EJ_STEP_ATTRIBUTE, EJ_NAME(_storage));
    }
    ej_value value = array ? ej_unwrap(lw, array) : EJ_NO_VALUE;
    if (value) ej_build_stop_gradient(lw->builder, value);
    return value && ej_built(lw) ? Py_None : NULL;
}

static PyObject *stop_grad(PyObject *Py_UNUSED(module), PyObject *array) {
    ej_lowering *lw = ej_lowering_current();
    if (lw) return EJ_FROM_PYTHON(lw, lower_stop(lw, array));
    PyObject *result = ej_package_object("emberjit.ad._constant", "stop_in_python");
    if (result) Py_SETREF(result, PyObject_CallOneArg(result, array));
    return result;
}

static PyObject *lower_hint(ej_lowering *lw, PyObject *const *arguments, Py_ssize_t count) {
    long kind = PyLong_AsLong(arguments[0]);
    ej_value *values = PyErr_Occurred() ? NULL : ej_unwrap_all(lw, arguments + 1, count - 1);
    if (!values) return NULL;
    return ej_wrap(
        lw, ej_build_hint(lw->builder, (ej_hint)kind, values[0], values + 1, (size_t)count - 2));
}

static PyObject *hint(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    ej_lowering *lw = ej_lowering_current();
    if (!lw || count < 3)
        return PyErr_Format(PyExc_TypeError,
                            "hint takes a kind and two or more values of a kernel");
    return lowered_mode ? EJ_FROM_PYTHON(lw, lower_hint(lw, arguments, count))
                        : Py_NewRef(arguments[1]);
}

bool ej_derivative_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"before_new_code", before_new_code, METH_O,
         "Sets what is called before a kernel's code is loaded or compiled, or None."},
        {"derivative_mode", derivative_mode, METH_NOARGS,
         "How the kernel that this thread is lowering will be differentiated, or 0."},
        {"hint", (PyCFunction)(void (*)(void))hint, METH_FASTCALL,
         "Gives a value, and tells differentiation about it: see ej_hint in compiler/ir/ir.h."},
        {"stop_grad", stop_grad, METH_O,
         "In a kernel, treats what is read from an array as constant, to the end of the branch, "
         "loop or func. In Python, gives a value back as a constant."},
        {0}};
#define ADD(prefix, name) \
    if (PyModule_AddIntConstant(module, #name, prefix##name) < 0) return false;
    /* clang-format off */
    ADD(EJ_AD_, REVERSE) ADD(EJ_AD_, FORWARD) ADD(EJ_AD_, CUT_REVERSE) ADD(EJ_AD_, CUT_FORWARD)
    ADD(EJ_AD_, CHECKED_PRIMAL) ADD(EJ_AD_, CHECKED_REVERSE) ADD(EJ_AD_, AUDIT)
    ADD(EJ_, LEDGER_COLUMNS) ADD(EJ_, FLOW_FOLLOWED) ADD(EJ_, FLOW_PLAIN_ARRAY) ADD(EJ_, FLOW_VALUE)
    ADD(EJ_, HINT_ADDS) ADD(EJ_, HINT_NEEDS_SIMPLE_ROOTS) ADD(EJ_, HINT_VALUES)
    ADD(EJ_, HINT_RIGHT_VECTORS) ADD(EJ_, HINT_LEFT_VECTORS)
            /* clang-format on */
            return PyModule_AddFunctions(module, functions) == 0 &&
        PyModule_AddType(module, &ej_held_class) == 0 &&
        PyType_Ready(&ej_bound_kernel_class) == 0 && ej_observer_init(module) &&
        ej_marked_init(module) && ej_samples_init(module);
}
