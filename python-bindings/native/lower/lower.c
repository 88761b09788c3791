/* Starting and ending a lowering, and the helpers that all of it uses. */
#include "base/stack.h"
#include "python-bindings/native/lower/call.h"
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/graph.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"

size_t ej_lowerings_under_way;
static _Thread_local ej_lowering *current;

ej_lowering *ej_lowering_of_thread(void) {
    if (current) current->entries++;
    return current;
}

void ej_lowering_set_current(ej_lowering *lw) { current = lw; }

PyObject *ej_keep(ej_lowering *lw, PyObject *object) {
    if (object) EJ_PUSH(&lw->arena, lw->kept, object);
    return object;
}

void ej_release_kept(ej_lowering *lw, uint32_t mark) {
    while (lw->kept.count > mark) Py_DECREF(lw->kept.items[--lw->kept.count]);
}

bool ej_descend(ej_lowering *lw) {
    if (lw->depth == EJ_MAX_DEPTH)
        return PyErr_Format(ej_py.CompilationError,
                            "statements, expressions and values can nest at most %d deep",
                            EJ_MAX_DEPTH);
    if (++lw->steps > EJ_MAX_STEPS)
        return PyErr_Format(ej_py.CompilationError,
                            "the kernel is past the limit of %d statements, expressions and parts "
                            "of values, counting each unrolled copy; use a loop without ti.static",
                            EJ_MAX_STEPS);
    if (PyErr_CheckSignals() < 0) return false;
    if (ej_arena_require_growth(&lw->arena, NULL) != EJ_OK ||
        ej_arena_require_growth(&lw->record->arena, NULL) != EJ_OK)
        return PyErr_Format(PyExc_MemoryError, "there is no memory to build this kernel");
    lw->depth++;
    return true;
}

bool ej_built(ej_lowering *lw) {
    if (!ej_builder_failed(lw->builder)) return true;
    ej_diag diag;
    ej_builder_status(lw->builder, &diag);
    if (!PyErr_Occurred()) ej_raise(&diag);
    return false;
}

/* ---- The tree ---- */

static PyObject *ast_kinds; /* class -> ej_ast_kind */

static bool load_ast_kinds(void) {
#define AS_TEXT(name) #name,
    static const char *const names[] = {NULL, EJ_AST_KINDS(AS_TEXT)};
    if (ast_kinds) return true;
    PyObject *module = PyImport_ImportModule("_ast"), *kinds = module ? PyDict_New() : NULL;
    for (long kind = 1; kinds && kind < EJ_AST_KIND_COUNT; kind++) {
        PyObject *class = PyObject_GetAttrString(module, names[kind]),
                 *number = PyLong_FromLong(kind);
        if (!class || !number || PyDict_SetItem(kinds, class, number) < 0) Py_CLEAR(kinds);
        Py_XDECREF(class);
        Py_XDECREF(number);
    }
    Py_XDECREF(module);
    return (ast_kinds = kinds);
}

ej_ast_kind ej_ast_kind_of(PyObject *node) {
    PyObject *kind = PyDict_GetItem(ast_kinds, (PyObject *)Py_TYPE(node));
    return kind ? (ej_ast_kind)PyLong_AsLong(kind) : EJ_AST_OTHER;
}

/* Not through getattr, which may clear an exception that is already set. */
PyObject *ej_ast_field(PyObject *node, PyObject *name) {
    PyObject *fields = PyObject_GenericGetDict(node, NULL);
    Py_DECREF(fields);
    return PyDict_GetItem(fields, name);
}

/* Lines count from the function's first, so that moving it changes nothing that is stored. */
ej_location ej_ast_location(const ej_lowering *lw, PyObject *node) {
    long line = PyLong_AsLong(EJ_AST(node, lineno));
    bool is_one_line = PyLong_AsLong(EJ_AST(node, end_lineno)) == line;
    return (ej_location){
        lw->frame->read,
        (uint32_t)(line - ej_function_code(lw->frame->function)->co_firstlineno + 1),
        (uint32_t)PyLong_AsLong(EJ_AST(node, col_offset)),
        is_one_line ? (uint32_t)PyLong_AsLong(EJ_AST(node, end_col_offset)) : UINT32_MAX};
}

void ej_lower_at(ej_lowering *lw, PyObject *node) {
    ej_location at = ej_ast_location(lw, node);
    lw->frame->line = at.line;
    ej_build_at(lw->builder, at);
}

PyObject *ej_blame(ej_lowering *lw, PyObject *node) {
    if (!lw->frame->culprit) lw->frame->culprit = node;
    return NULL;
}

PyObject *ej_unsupported(PyObject *node) {
    return PyErr_Format(ej_py.KernelSyntaxError, "Python's `%s` is not part of the kernel language",
                        Py_TYPE(node)->tp_name);
}

void ej_explain(PyObject *function, ej_location at) {
    PyObject *exception = ej_exception_take();
    PyObject *explained =
        PyObject_CallMethod(((ej_function_object *)function)->definition, "explain", "OIII",
                            exception, at.line, at.column, at.end_column);
    Py_DECREF(exception);
    if (explained) ej_exception_restore_steal(explained);
}

/* ---- Kernels ---- */

static bool lower(ej_lowering *lw, ej_function_object *kernel) {
    PyObject **tables[] = {&lw->positions, &lw->taken, &lw->proxies, &lw->specialisations};
    for (size_t i = 0; i < EJ_COUNT_OF(tables); i++)
        if (!(*tables[i] = ej_keep(lw, PyDict_New()))) return false;
    if (!(lw->results = ej_keep(lw, PyList_New(0))) || !(lw->loose = ej_keep(lw, PyList_New(0))) ||
        !ej_reads_begin(lw, (PyObject *)kernel))
        return false;
    uint32_t count = (uint32_t)PyTuple_GET_SIZE(kernel->parameters);
    PyObject **parameters = EJ_NEW(&lw->arena, PyObject *, count);
    for (uint32_t i = 0; i < count; i++) {
        PyObject *parameter = PyTuple_GET_ITEM(kernel->parameters, i);
        parameters[i] = ej_read_parameter(
            lw, (ej_read){.step = EJ_STEP_ARGUMENT, .index = i, .key = EJ_FIELD(parameter, NAME)},
            parameter);
        if (!parameters[i]) return false;
        /* A launch checks the arrays that it is given directly, whether the kernel uses them or
         * not. */
        if (ej_kind_of(parameter) == EJ_KIND_ARRAY && ej_as_proxy(parameters[i]) &&
            !ej_read_array(lw, parameters[i]))
            return false;
    }
    if (kernel->traits & EJ_TRAIT_CHECKPOINTS) return ej_lower_resumable(lw, kernel, parameters);
    return ej_lower_body(lw, kernel, parameters);
}

static bool give_warnings(PyObject *warnings) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(warnings); i++) {
        ej_function_object *function;
        unsigned line;
        PyObject *message;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(warnings, i), "OIO", &function, &line, &message))
            return false;
        PyObject *none = PyObject_CallMethod(function->definition, "warn", "IO", line, message);
        if (!none) return false;
        Py_DECREF(none);
    }
    return true;
}

typedef struct {
    ej_function_object *kernel;
    PyObject *const *arguments;
    ej_span sharing;
    const ej_options *options;
    ej_record *record;
    ej_lowered *lowered;
    ej_inference inference;
    bool is_lowered;
} request;

/* Gives whether the kernel must be lowered again, because a variable has turned out wider. */
static bool lower_once(request *r) {
    static uint64_t serials;
    const char *name = PyUnicode_AsUTF8(ej_function_code(r->kernel)->co_name);
    if (!name || !load_ast_kinds()) return false;
    ej_lowering lw = {.options = r->options,
                      .builder = ej_builder_create_inferring(r->options, name, &r->inference),
                      .serial = ++serials,
                      .arguments = r->arguments,
                      .record = r->record,
                      .is_repeatable = true};
    ej_builder_expect_sharing(lw.builder, r->sharing);
    current = &lw;
    ej_lowerings_under_way++;
    bool is_lowered = (lw.warnings = ej_keep(&lw, PyList_New(0))) && lower(&lw, r->kernel);
    ej_lowerings_under_way--;
    current = NULL;

    bool repeats = (is_lowered || PyErr_ExceptionMatches(PyExc_Exception)) &&
                   ej_inference_repeats(&r->inference, !is_lowered);
    if (repeats) {
        PyErr_Clear();
        ej_record_fini(r->record);
    }
    is_lowered = is_lowered && !repeats && give_warnings(lw.warnings);
    ej_diag diag = {0};
    if (!is_lowered)
        ej_builder_destroy(lw.builder);
    else if (ej_builder_finish(lw.builder, &r->lowered->module, &diag) != EJ_OK)
        is_lowered = ej_raise(&diag);
    if (diag.location.line)
        ej_explain(PyList_GET_ITEM(lw.results, diag.location.source), diag.location);
    r->lowered->results = is_lowered ? Py_NewRef(lw.results) : NULL;
    r->lowered->is_repeatable = lw.is_repeatable;
    r->is_lowered = is_lowered;
    ej_release_kept(&lw, 0);
    ej_arena_fini(&lw.arena);
    return repeats;
}

static void serve(void *user) {
    request *r = user;
    while (lower_once(r)) {
    }
    ej_inference_fini(&r->inference);
}

bool ej_lower_kernel(ej_function_object *kernel, PyObject *const *arguments, ej_span sharing,
                     const ej_options *options, ej_record *record, ej_lowered *lowered) {
    request r = {kernel, arguments, sharing, options, record, lowered};
    ej_diag diag;
    if ((ej_heap_require(0, &diag) ?: ej_call_with_stack(serve, &r, &diag)) != EJ_OK)
        return ej_raise(&diag);
    return r.is_lowered;
}

bool ej_lowering_init(PyObject *module) {
    return PyModule_AddType(module, &ej_proxy_class) == 0 &&
           PyModule_AddType(module, &ej_func_class) == 0 &&
           PyModule_AddType(module, &ej_real_func_class) == 0 &&
           PyDict_SetItemString(ej_proxy_class.tp_dict, "__array_ufunc__", Py_None) == 0 &&
           ej_builtins_init(module);
}
