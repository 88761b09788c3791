/* A record as a manifest holds it. Every number is a u32 unless said otherwise.
 *
 * First the number of reads; and for each, its step, expectation, parent, index and same, its
 * fingerprint, its `shown` and its key. Then the number of bindings; and for each, its read,
 * takes_foreign, is_array, ndim, layout and is_planar, its order as a u64, its type and its path.
 * Then the number of
 * named loops, each with its location and its name. Last come the flows, as a blob.
 *
 * A key is a tag, followed by 8 bytes for a number, a blob of UTF-8 for a string, a count and that
 * many keys for a tuple, or three keys for a slice. */
#include "python-bindings/native/record/record.h"

typedef enum { NONE, ELLIPSIS, NO, YES, INTEGER, REAL, STRING, TUPLE, SLICE } key_tag;

enum { MOST_KEY_DEPTH = 8 };

static bool write_key(PyObject *key, ej_bytes *out, int depth) {
    if (key == Py_None || key == Py_Ellipsis || PyBool_Check(key)) {
        ej_write_u32(out, key == Py_None       ? NONE
                          : key == Py_Ellipsis ? ELLIPSIS
                          : key == Py_True     ? YES
                                               : NO);
        return true;
    }
    if (PyLong_CheckExact(key)) {
        int overflow;
        ej_write_u32(out, INTEGER);
        ej_write_u64(out, (uint64_t)PyLong_AsLongLongAndOverflow(key, &overflow));
        return !overflow;
    }
    if (PyFloat_CheckExact(key)) {
        ej_write_u32(out, REAL);
        ej_bytes_append(out, &(double){PyFloat_AS_DOUBLE(key)}, sizeof(double));
        return true;
    }
    if (PyUnicode_CheckExact(key)) {
        Py_ssize_t size;
        const char *text = PyUnicode_AsUTF8AndSize(key, &size);
        if (!text) PyErr_Clear(); /* a lone surrogate */
        ej_write_u32(out, STRING);
        if (text) ej_write_blob(out, (ej_span){text, (size_t)size});
        return text;
    }
    if (depth == MOST_KEY_DEPTH) return false;
    if (PySlice_Check(key)) {
        const PySliceObject *slice = (PySliceObject *)key;
        ej_write_u32(out, SLICE);
        return write_key(slice->start, out, depth + 1) && write_key(slice->stop, out, depth + 1) &&
               write_key(slice->step, out, depth + 1);
    }
    if (!PyTuple_CheckExact(key)) return false;
    ej_write_u32(out, TUPLE);
    ej_write_u32(out, (uint32_t)PyTuple_GET_SIZE(key));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(key); i++)
        if (!write_key(PyTuple_GET_ITEM(key, i), out, depth + 1)) return false;
    return true;
}

bool ej_key_is_storable(PyObject *key) {
    ej_bytes unused = {0};
    bool is_storable = write_key(key, &unused, 0);
    ej_bytes_fini(&unused);
    return is_storable;
}

void ej_record_write(const ej_record *record, ej_bytes *out) {
    ej_write_u32(out, record->reads.count);
    EJ_EACH(read, record->reads) {
        uint32_t fields[] = {read->step, read->expects, read->parent, read->index, read->same};
        ej_bytes_append(out, fields, sizeof fields);
        ej_bytes_append(out, &read->fingerprint, sizeof read->fingerprint);
        ej_write_string(out, read->shown ?: "");
        write_key(read->key ?: Py_None, out, 0);
    }
    ej_write_u32(out, record->bindings.count);
    EJ_EACH(binding, record->bindings) {
        const ej_leaf *leaf = &binding->leaf;
        uint32_t fields[] = {binding->read, binding->takes_foreign, leaf->is_array,
                             leaf->ndim,    leaf->layout,           leaf->is_planar};
        ej_bytes_append(out, fields, sizeof fields);
        ej_write_u64(out, leaf->order);
        ej_write_type(out, leaf->type);
        ej_write_string(out, leaf->path);
    }
    ej_write_u32(out, record->loop_names.count);
    EJ_EACH(loop, record->loop_names) {
        ej_bytes_append(out, &loop->at, sizeof loop->at);
        ej_write_string(out, loop->name);
    }
    ej_write_blob(out, record->flows);
}

static PyObject *read_key(ej_reader *reader, int depth);

static PyObject *read_keys(ej_reader *reader, uint32_t count, int depth) {
    PyObject *keys = depth < MOST_KEY_DEPTH ? PyTuple_New(count) : NULL;
    for (uint32_t i = 0; keys && i < count; i++) {
        PyObject *key = read_key(reader, depth + 1);
        if (key)
            PyTuple_SET_ITEM(keys, i, key);
        else
            Py_CLEAR(keys);
    }
    return keys;
}

static PyObject *read_key(ej_reader *reader, int depth) {
    key_tag tag = (key_tag)ej_read_at_most(reader, SLICE);
    union {
        long long integer;
        double real;
    } number = {0};
    if (tag == INTEGER || tag == REAL) ej_read_into(reader, &number, sizeof number);
    switch (tag) {
    case NONE: return Py_NewRef(Py_None);
    case ELLIPSIS: return Py_NewRef(Py_Ellipsis);
    case NO:
    case YES: return PyBool_FromLong(tag == YES);
    case INTEGER: return PyLong_FromLongLong(number.integer);
    case REAL: return PyFloat_FromDouble(number.real);
    case STRING: {
        ej_span text = ej_read_blob(reader);
        PyObject *key = PyUnicode_FromStringAndSize(text.data, (Py_ssize_t)text.size);
        if (key) PyUnicode_InternInPlace(&key);
        return key;
    }
    case TUPLE: return read_keys(reader, ej_read_count(reader), depth);
    case SLICE: {
        PyObject *parts = read_keys(reader, 3, depth);
        if (parts) Py_SETREF(parts, PyObject_Call((PyObject *)&PySlice_Type, parts, NULL));
        return parts;
    }
    }
    return NULL;
}

static ej_read read_one(ej_reader *reader, uint32_t position, Py_ssize_t argument_count) {
    uint32_t earlier = position ? position - 1 : 0;
    ej_read read = {.step = (ej_step_kind)ej_read_at_most(reader, EJ_STEP_CONTENT)};
    read.expects = (ej_expectation)ej_read_at_most(reader, EJ_EXPECT_FINGERPRINT);
    read.parent = ej_read_at_most(reader, earlier);
    read.index = ej_read_at_most(reader, read.step >= EJ_STEP_ATTRIBUTE ? earlier : UINT32_MAX);
    read.same = ej_read_at_most(reader, earlier);
    ej_read_into(reader, &read.fingerprint, sizeof read.fingerprint);
    read.shown = ej_read_string(reader);
    read.key = read_key(reader, 0);
    reader->failed |= !read.key || (read.step == EJ_STEP_ARGUMENT && read.index >= argument_count);
    return read;
}

bool ej_record_read(ej_span stored, Py_ssize_t argument_count, ej_record *record) {
    /* Strings point into the copy. */
    ej_reader reader = {{ej_arena_copy(&record->arena, stored.data, stored.size), stored.size}};
    uint32_t count = record->reads.capacity = ej_read_count(&reader);
    record->reads.items = EJ_NEW(&record->arena, ej_read, count);
    for (uint32_t i = 0; i < count && !reader.failed; i++)
        EJ_PUSH(&record->arena, record->reads, read_one(&reader, i, argument_count));
    PyErr_Clear();
    if (!count || reader.failed) return false;
    for (uint32_t left = ej_read_count(&reader); left && !reader.failed; left--) {
        ej_binding binding = {.read = ej_read_at_most(&reader, count - 1)};
        binding.takes_foreign = ej_read_u32(&reader);
        binding.leaf.is_array = ej_read_u32(&reader);
        binding.leaf.ndim = ej_read_at_most(&reader, EJ_MAX_AXES);
        binding.leaf.layout = (ej_layout)ej_read_at_most(&reader, EJ_LAYOUT_STRIDED);
        binding.leaf.is_planar = ej_read_u32(&reader);
        ej_read_into(&reader, &binding.leaf.order, sizeof binding.leaf.order);
        binding.leaf.type = ej_read_type(&reader);
        binding.leaf.path = ej_read_string(&reader);
        reader.failed |= record->reads.items[binding.read].expects == EJ_EXPECT_NOTHING;
        EJ_PUSH(&record->arena, record->bindings, binding);
    }
    for (uint32_t left = ej_read_count(&reader); left && !reader.failed; left--) {
        ej_loop_name loop = {0};
        ej_read_into(&reader, &loop.at, sizeof loop.at);
        loop.name = ej_read_string(&reader);
        EJ_PUSH(&record->arena, record->loop_names, loop);
    }
    record->flows = ej_read_blob(&reader);
    return !reader.failed;
}
