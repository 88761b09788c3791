#include "python-bindings/native/arrays/convert.h"

#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/watch/marked.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

static const int numpy_numbers[EJ_DTYPE_COUNT] = {
    [EJ_U1] = NPY_BOOL,    [EJ_I8] = NPY_INT8,  [EJ_I16] = NPY_INT16,   [EJ_I32] = NPY_INT32,
    [EJ_I64] = NPY_INT64,  [EJ_U8] = NPY_UINT8, [EJ_U16] = NPY_UINT16,  [EJ_U32] = NPY_UINT32,
    [EJ_U64] = NPY_UINT64, [EJ_F16] = NPY_HALF, [EJ_F32] = NPY_FLOAT32, [EJ_F64] = NPY_FLOAT64};

static ej_dtype dtypes[NPY_HALF + 1] = {[NPY_LONGLONG] = EJ_I64, [NPY_ULONGLONG] = EJ_U64};

static PyObject *numpy_classes[EJ_DTYPE_COUNT];

PyTypeObject *ej_numpy_array_class;

bool ej_convert_init(void) {
    if (PyArray_ImportNumPyAPI() < 0) return false;
    for (int dtype = 1; dtype < EJ_DTYPE_COUNT; dtype++) {
        dtypes[numpy_numbers[dtype]] = (ej_dtype)dtype;
        numpy_classes[dtype] = PyArray_TypeObjectFromType(numpy_numbers[dtype]);
    }
    ej_numpy_array_class = &PyArray_Type;
    return true;
}

char ej_number_kind(PyObject *object) {
    if (PyLong_Check(object)) return PyBool_Check(object) ? 'b' : 'i';
    if (PyFloat_Check(object) || ej_is_marked(object) || PyArray_IsScalar(object, Floating))
        return 'f';
    return PyArray_IsScalar(object, Integer) ? 'i' : PyArray_IsScalar(object, Bool) ? 'b' : 0;
}

bool ej_is_numpy_array(PyObject *object) { return PyArray_Check(object); }
bool ej_is_numpy_scalar(PyObject *object) {
    return PyArray_CheckAnyScalarExact(object) && ej_number_kind(object);
}
bool ej_is_numpy_generic(PyObject *object) { return PyArray_IsScalar(object, Generic); }
bool ej_is_numpy_dtype(PyObject *object) { return PyArray_DescrCheck(object); }

static ej_dtype dtype_of(const PyArray_Descr *descriptor) {
    bool is_known = (unsigned)descriptor->type_num < EJ_COUNT_OF(dtypes) &&
                    PyArray_ISNBO(descriptor->byteorder);
    return is_known ? dtypes[descriptor->type_num] : EJ_VOID;
}

ej_dtype ej_dtype_of_numpy_type(PyObject *object) {
    for (int dtype = 1; dtype < EJ_DTYPE_COUNT; dtype++)
        if (numpy_classes[dtype] == object) return (ej_dtype)dtype;
    return PyArray_DescrCheck(object) ? dtype_of((PyArray_Descr *)object) : EJ_VOID;
}

PyTypeObject *ej_numpy_class_of(ej_dtype dtype) { return (PyTypeObject *)numpy_classes[dtype]; }

PyObject *ej_numpy_type_of(ej_dtype dtype) {
    return (PyObject *)PyArray_DescrFromType(numpy_numbers[dtype]);
}

bool ej_array_from_numpy(PyObject *object, ej_array *array) {
    if (!PyArray_Check(object)) return false;
    PyArrayObject *source = (PyArrayObject *)object;
    array->dtype = dtype_of(PyArray_DESCR(source));
    array->ndim = (uint32_t)PyArray_NDIM(source);
    if (!array->dtype || array->ndim > EJ_COUNT_OF(array->shape)) return false;
    array->data = PyArray_DATA(source);
    array->read_only = !PyArray_ISWRITEABLE(source);
    for (uint32_t axis = 0; axis < array->ndim; axis++) {
        array->shape[axis] = PyArray_DIMS(source)[axis];
        array->strides_bytes[axis] = PyArray_STRIDES(source)[axis];
    }
    return true;
}

ej_dtype ej_plain_numpy_dtype(PyObject *object) {
    int ndim = PyArray_CheckExact(object) ? PyArray_NDIM((PyArrayObject *)object) : 0;
    return ndim && ndim <= EJ_MAX_AXES + 2 ? dtype_of(PyArray_DESCR((PyArrayObject *)object))
                                           : EJ_VOID;
}

int64_t ej_numpy_flat_count(PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    int64_t count = PyArray_ISCARRAY_RO(array) ? 1 : -PyArray_ISFARRAY_RO(array);
    for (int axis = 0; count && axis < PyArray_NDIM(array); axis++)
        count *= PyArray_DIM(array, axis);
    return llabs(count) <= EJ_MAX_EXTENT ? count : 0;
}

PyObject *ej_view_foreign(PyObject *object) {
    static PyObject *make_view;
    if (PyArray_Check(object) || ej_as_ndarray(object) || ej_is_field(object) ||
        ej_is_tensor(object) || ej_number_kind(object))
        return Py_NewRef(object);
    if (!make_view && !(make_view = ej_package_object("emberjit._exchange", "view"))) return NULL;
    PyObject *view = PyObject_CallOneArg(make_view, object);
    if (view || !PyErr_ExceptionMatches(PyExc_TypeError)) return view;
    PyErr_Clear();
    return Py_NewRef(object);
}

PyObject *ej_array_to_numpy(const ej_array *array, PyObject *owner) {
    PyObject *view =
        PyArray_New(&PyArray_Type, (int)array->ndim, array->shape, numpy_numbers[array->dtype],
                    array->strides_bytes, array->data, 0, NPY_ARRAY_WRITEABLE, NULL);
    if (view && !owner)
        Py_SETREF(view, PyArray_NewCopy((PyArrayObject *)view, NPY_CORDER));
    else if (view && PyArray_SetBaseObject((PyArrayObject *)view, Py_NewRef(owner)) < 0)
        Py_CLEAR(view);
    return view;
}

PyObject *ej_numpy_from_any(PyObject *object) {
    return PyArray_FROM_OF(object, NPY_ARRAY_ENSUREARRAY);
}

PyObject *ej_numpy_reserve(const ej_array *layout) {
    return PyArray_New(&PyArray_Type, (int)layout->ndim, layout->shape,
                       numpy_numbers[layout->dtype], layout->strides_bytes, NULL, 0, 0, NULL);
}

int ej_write_numpy_content(PyObject *object, ej_bytes *out) {
    ej_array array;
    if (!PyArray_CheckExact(object) || !ej_array_from_numpy(object, &array)) return 0;
    PyArrayObject *packed = PyArray_GETCONTIGUOUS((PyArrayObject *)object);
    if (!packed) return -1;
    ej_write_u32(out, array.dtype);
    ej_write_blob(out, (ej_span){array.shape, array.ndim * sizeof *array.shape});
    ej_hash values = ej_hash_span((ej_span){PyArray_DATA(packed), (size_t)PyArray_NBYTES(packed)});
    ej_bytes_append(out, &values, sizeof values);
    Py_DECREF(packed);
    return 1;
}

static bool refuse(ej_type type, PyObject *object, const char *remark) {
    PyErr_Format(PyExc_TypeError, "needs %s, but got the %s %.80R%s", ej_type_name(type).text,
                 Py_TYPE(object)->tp_name, object, remark);
    return false;
}

static bool store_integer(void *to, ej_dtype dtype, PyObject *object) {
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    bool fits = !overflow && (dtype == EJ_U1 || ej_dtype_holds(dtype, value));
    if (overflow > 0 && dtype == EJ_U64) {
        value = (int64_t)PyLong_AsUnsignedLongLong(object);
        fits = !PyErr_Occurred();
        PyErr_Clear();
    }
    if (fits) ej_store_int(to, dtype, value);
    return fits || refuse(ej_scalar_type(dtype), object, ", which does not fit");
}

static bool store_number(void *to, ej_dtype dtype, PyObject *object, ej_conversion conversion) {
    char kind = PyFloat_CheckExact(object) ? 'f' : ej_number_kind(object);
    if (kind && ej_dtype_is_float(dtype)) {
        bool is_plain = PyFloat_CheckExact(object) || ej_is_marked(object);
        double value = is_plain ? ((PyFloatObject *)object)->ob_fval : PyFloat_AsDouble(object);
        ej_store_float(to, dtype, value);
        return value != -1 || !PyErr_Occurred();
    }
    if (!kind || (kind == 'f' && conversion == EJ_EXACT))
        return refuse(ej_scalar_type(dtype), object, "");
    if (PyLong_Check(object)) return store_integer(to, dtype, object);
    PyObject *whole =
        dtype == EJ_U1 ? PyBool_FromLong(PyObject_IsTrue(object)) : PyNumber_Long(object);
    bool is_stored = whole && store_integer(to, dtype, whole);
    Py_XDECREF(whole);
    return is_stored;
}

/* Stores the rows of a matrix, or the components of a vector. */
static bool store_items(char *to, ej_type type, PyObject *object, ej_conversion conversion) {
    bool is_matrix = ej_is_instance(object, ej_py.Matrix);
    if (!is_matrix && !PyList_Check(object) && !PyTuple_Check(object) &&
        !(PyArray_Check(object) && PyArray_NDIM((PyArrayObject *)object)))
        return refuse(type, object, "");
    PyObject *items = is_matrix ? PyObject_GetAttr(object, EJ_NAME(entries)) : Py_NewRef(object);
    if (items) Py_SETREF(items, PySequence_Tuple(items));
    if (!items) return false;
    ej_type item =
        type.rank == 2 ? ej_vector_type(type.dtype, type.columns) : ej_scalar_type(type.dtype);
    bool is_stored = PyTuple_GET_SIZE(items) == type.rows || refuse(type, object, "");
    for (size_t i = 0; is_stored && i < type.rows; i++) {
        PyObject *part = PyTuple_GET_ITEM(items, i);
        is_stored = item.rank
                        ? store_items(to + i * ej_type_bytes(item), item, part, conversion)
                        : store_number(to + i * ej_type_bytes(item), item.dtype, part, conversion);
    }
    Py_DECREF(items);
    return is_stored;
}

bool ej_store_python(void *to, ej_type type, PyObject *object, ej_conversion conversion) {
    if (!type.rank) return store_number(to, type.dtype, object, conversion);
    if (conversion == EJ_EXACT || !ej_number_kind(object))
        return store_items(to, type, object, conversion);
    for (size_t i = 0; i < ej_type_components(type); i++)
        if (!store_number((char *)to + i * ej_dtype_bytes(type.dtype), type.dtype, object,
                          conversion))
            return false;
    return true;
}

PyObject *ej_load_python(const void *from, ej_type type) {
    if (type.rank) {
        ej_array array = ej_array_contiguous((void *)from, type.dtype, type.rank,
                                             (int64_t[]){type.rows, type.columns});
        PyObject *entries = ej_array_to_numpy(&array, NULL);
        if (entries) Py_SETREF(entries, PyObject_CallOneArg(ej_py.MatrixView, entries));
        return entries;
    }
    if (ej_dtype_is_float(type.dtype)) return PyFloat_FromDouble(ej_load_float(from, type.dtype));
    int64_t value = ej_load_int(from, type.dtype);
    return type.dtype == EJ_U64 ? PyLong_FromUnsignedLongLong((uint64_t)value)
                                : PyLong_FromLongLong(value);
}
