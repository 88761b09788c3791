#include "python-bindings/native/pipeline/bundle.h"

#include "emberjit/pipeline.h"
#include "python-bindings/native/pipeline/capture.h"

typedef struct {
    PyObject_HEAD
    ej_pipeline *pipeline; /* NULL once it is closed */
    PyObject *owners;      /* for each port, that of the memory which is bound to it */
    bool is_running;       /* without the GIL */
} replay;

#define SELF ((replay *)self)

static bool require_ready(const replay *self) {
    if (self->pipeline && !self->is_running) return true;
    PyErr_SetString(PyExc_RuntimeError, self->pipeline ? "another thread is running this pipeline"
                                                       : "this pipeline has been closed");
    return false;
}

static PyObject *answer(ej_status status, const ej_diag *diag) {
    return status == EJ_OK ? Py_NewRef(Py_None) : ej_raise(diag);
}

static PyObject *replay_new(PyTypeObject *class, PyObject *arguments,
                            PyObject *Py_UNUSED(keywords)) {
    const char *path;
    ej_pipeline_options options = {0};
    PyObject *library;
    if (!PyArg_ParseTuple(arguments, "yzllO", &path, &options.target, &options.cpu_max_num_threads,
                          &options.cuda_device, &library) ||
        (library != Py_None && !(options.onnxruntime_path = PyBytes_AsString(library))))
        return NULL;
    PyObject *self = class->tp_alloc(class, 0);
    if (!self) return NULL;
    ej_diag diag;
    PyThreadState *released = PyEval_SaveThread();
    ej_status status = ej_pipeline_open(path, &options, &SELF->pipeline, &diag);
    PyEval_RestoreThread(released);
    SELF->owners =
        status == EJ_OK ? PyList_New(ej_pipeline_port_count(SELF->pipeline)) : ej_raise(&diag);
    if (!SELF->owners) Py_CLEAR(self);
    return self;
}

static PyObject *replay_describe(PyObject *self, PyObject *Py_UNUSED(none)) {
    if (!require_ready(SELF)) return NULL;
    PyObject *ports = PyList_New(ej_pipeline_port_count(SELF->pipeline));
    for (uint32_t i = 0; ports && i < PyList_GET_SIZE(ports); i++) {
        const ej_port *port = ej_pipeline_port(SELF->pipeline, i);
        PyObject *row = Py_BuildValue("siN", port->name, port->role,
                                      ej_capture_memory_steal(&port->array, Py_NewRef(Py_None)));
        PyList_SET_ITEM(ports, i, row);
        if (!row) Py_CLEAR(ports);
    }
    return Py_BuildValue("sN", ej_pipeline_target(SELF->pipeline), ports);
}

static PyObject *replay_bind(PyObject *self, PyObject *arguments) {
    uint32_t port;
    PyObject *object;
    ej_array array;
    if (!PyArg_ParseTuple(arguments, "IO", &port, &object) ||
        (object != Py_None && !ej_array_of(object, &array)) || !require_ready(SELF))
        return NULL;
    PyObject *owner = ej_owner_of(object);
    if (!owner) return NULL;
    ej_diag diag;
    ej_status status =
        ej_pipeline_bind(SELF->pipeline, port, object == Py_None ? NULL : &array, &diag);
    if (status == EJ_OK) PyList_SetItem(SELF->owners, port, Py_NewRef(owner));
    Py_DECREF(owner);
    return answer(status, &diag);
}

typedef ej_status copier(ej_pipeline *, uint32_t port, const ej_array *, ej_diag *);

static PyObject *copy(PyObject *self, PyObject *arguments, copier *perform) {
    uint32_t port;
    PyObject *object;
    ej_array array;
    if (!PyArg_ParseTuple(arguments, "IO", &port, &object) || !ej_array_of(object, &array) ||
        !require_ready(SELF))
        return NULL;
    ej_diag diag;
    return answer(perform(SELF->pipeline, port, &array, &diag), &diag);
}

static PyObject *replay_write(PyObject *self, PyObject *arguments) {
    return copy(self, arguments, ej_pipeline_write);
}

static PyObject *replay_read(PyObject *self, PyObject *arguments) {
    return copy(self, arguments, ej_pipeline_read);
}

/* One stage, or with NULL a tick. */
static PyObject *replay_run(PyObject *self, PyObject *stage) {
    uint32_t number = 0;
    if ((stage && !PyArg_Parse(stage, "I", &number)) || !require_ready(SELF)) return NULL;
    ej_diag diag;
    SELF->is_running = true;
    PyThreadState *released = PyEval_SaveThread();
    ej_status status = stage ? ej_pipeline_run_stage(SELF->pipeline, number, &diag)
                             : ej_pipeline_run(SELF->pipeline, &diag);
    PyEval_RestoreThread(released);
    SELF->is_running = false;
    return answer(status, &diag);
}

static PyObject *replay_reset(PyObject *self, PyObject *Py_UNUSED(none)) {
    ej_diag diag;
    return require_ready(SELF) ? answer(ej_pipeline_reset(SELF->pipeline, &diag), &diag) : NULL;
}

static PyObject *replay_seed(PyObject *self, PyObject *arguments) {
    long long seed;
    unsigned long long position;
    if (!PyArg_ParseTuple(arguments, "LK", &seed, &position) || !require_ready(SELF)) return NULL;
    ej_pipeline_seed(SELF->pipeline, seed, position);
    Py_RETURN_NONE;
}

static void release(replay *self) {
    if (self->pipeline) ej_pipeline_destroy(self->pipeline);
    self->pipeline = NULL;
    Py_CLEAR(self->owners);
}

static PyObject *replay_close(PyObject *self, PyObject *Py_UNUSED(none)) {
    if (SELF->pipeline && !require_ready(SELF)) return NULL;
    release(SELF);
    Py_RETURN_NONE;
}

static void replay_dealloc(PyObject *self) {
    release(SELF);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"describe", replay_describe, METH_NOARGS, "Its target; each port's name, role and memory."},
    {"bind", replay_bind, METH_VARARGS, "Gives a port an array's memory, or with None its own."},
    {"write", replay_write, METH_VARARGS, "Copies an array into a port."},
    {"read", replay_read, METH_VARARGS, "Copies a port into an array."},
    {"run", replay_run, METH_NOARGS, "Runs a tick."},
    {"run_stage", replay_run, METH_O, "Runs one stage on what its inputs hold."},
    {"reset", replay_reset, METH_NOARGS, "Puts its state back to where it began."},
    {"seed", replay_seed, METH_VARARGS, "Sets the seed, and how many launches have drawn from it."},
    {"close", replay_close, METH_NOARGS, "Frees it now."},
    {0},
};

PyTypeObject ej_replay_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.Replay",
    .tp_doc = "Replay(path, target, threads, device, onnxruntime): an open bundle.",
    .tp_basicsize = sizeof(replay),
    .tp_methods = methods,
    .tp_new = replay_new,
    .tp_dealloc = replay_dealloc,
};
