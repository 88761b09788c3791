#include "python-bindings/native/launch/dispatcher.h"

typedef struct {
    PyObject_HEAD
    /* Lists with an item for each candidate: what runs it, and its `is_compatible` or None. */
    PyObject *runs, *tests;
    bool always_chooses;
} dispatcher;

#define SELF ((dispatcher *)self)

static PyObject *dispatcher_new(PyTypeObject *class, PyObject *Py_UNUSED(arguments),
                                PyObject *Py_UNUSED(keywords)) {
    PyObject *self = class->tp_alloc(class, 0);
    if (self && !((SELF->runs = PyList_New(0)) && (SELF->tests = PyList_New(0)))) Py_CLEAR(self);
    return self;
}

static PyObject *dispatcher_add(PyObject *self, PyObject *arguments) {
    PyObject *run, *test;
    int always_chooses;
    if (!PyArg_ParseTuple(arguments, "OOp", &run, &test, &always_chooses) ||
        PyList_Append(SELF->runs, run) < 0 || PyList_Append(SELF->tests, test) < 0)
        return NULL;
    SELF->always_chooses = always_chooses;
    Py_RETURN_NONE;
}

/* The number of the first candidate, from `first` on, that suits a call. It is the number of
 * candidates if none does, and -1 after an exception. */
static Py_ssize_t next_compatible(PyObject *self, Py_ssize_t first, PyObject *arguments,
                                  PyObject *keywords) {
    for (; first < PyList_GET_SIZE(SELF->tests); first++) {
        PyObject *test = PyList_GET_ITEM(SELF->tests, first);
        if (test == Py_None) break;
        PyObject *answer = PyObject_Call(test, arguments, keywords);
        int suits = answer ? PyObject_IsTrue(answer) : -1;
        Py_XDECREF(answer);
        if (suits) return suits < 0 ? -1 : first;
    }
    return first;
}

static bool append_number(PyObject *list, Py_ssize_t number) {
    PyObject *item = PyLong_FromSsize_t(number);
    bool is_appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return is_appended;
}

/* Has the subclass's `_choose` give what to run. It gets the numbers of the compatible candidates,
 * of which the first two are known. */
static PyObject *choose(PyObject *self, Py_ssize_t first, Py_ssize_t next, PyObject *arguments,
                        PyObject *keywords) {
    PyObject *numbers = PyList_New(0);
    bool is_listed =
        numbers && (first >= PyList_GET_SIZE(SELF->tests) || append_number(numbers, first));
    while (is_listed && next < PyList_GET_SIZE(SELF->tests))
        is_listed = append_number(numbers, next) &&
                    (next = next_compatible(self, next + 1, arguments, keywords)) >= 0;
    PyObject *run = is_listed ? PyObject_CallMethod(self, "_choose", "OOO", numbers, arguments,
                                                    keywords ?: Py_None)
                              : NULL;
    Py_XDECREF(numbers);
    return run;
}

static PyObject *dispatcher_call(PyObject *self, PyObject *arguments, PyObject *keywords) {
    Py_ssize_t first = next_compatible(self, 0, arguments, keywords);
    Py_ssize_t next = first < 0 ? -1 : next_compatible(self, first + 1, arguments, keywords);
    if (next < 0) return NULL;
    Py_ssize_t count = PyList_GET_SIZE(SELF->tests);
    PyObject *run = first < count && next >= count && !SELF->always_chooses
                        ? Py_NewRef(PyList_GET_ITEM(SELF->runs, first))
                        : choose(self, first, next, arguments, keywords);
    if (run) Py_SETREF(run, PyObject_Call(run, arguments, keywords));
    return run;
}

static int dispatcher_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(SELF->runs);
    Py_VISIT(SELF->tests);
    return 0;
}

/* Every cycle through one of these passes through one of its lists, which breaks it. */
static void dispatcher_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(SELF->runs);
    Py_XDECREF(SELF->tests);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ej_dispatcher_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.DispatcherBase",
    .tp_basicsize = sizeof(dispatcher),
    .tp_flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = dispatcher_new,
    .tp_call = dispatcher_call,
    .tp_methods = (PyMethodDef[]){{"_add", dispatcher_add, METH_VARARGS,
                                   "Takes a candidate, its test or None, and whether `_choose` is "
                                   "asked even about a sole candidate."},
                                  {0}},
    .tp_traverse = dispatcher_traverse,
    .tp_dealloc = dispatcher_dealloc,
};
