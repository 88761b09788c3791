#include "python-bindings/native/watch/samples.h"

#include "python-bindings/native/arrays/ndarray.h"

enum {
    SAMPLES_PER_ARRAY = 8,
    MOST_BYTES = 256 << 10, /* of one variant: some 3,000 launches that read two arrays of f32 */
};

bool ej_gradients_exist;

/* The samples of a small array are all of it. Those of a large one are at multiples of the golden
 * ratio, which fall evenly on rows, columns and components. */
static char *address_of(const ej_array *array, uint64_t count, uint64_t sample) {
    const uint64_t golden = 0x9e3779b97f4a7c15u;
    uint64_t place = count <= SAMPLES_PER_ARRAY
                         ? sample
                         : (uint64_t)((unsigned __int128)((sample + 1) * golden) * count >> 64);
    char *address = array->data;
    for (uint32_t axis = array->ndim; axis-- > 0; place /= (uint64_t)array->shape[axis])
        address += (int64_t)(place % (uint64_t)array->shape[axis]) * array->strides_bytes[axis];
    return address;
}

/* Appends the samples to `out`, or if that is NULL, reads them from `in` into the arrays. */
static void move_samples(const ej_variant *variant, PyObject *const *results, ej_bytes *out,
                         ej_reader *in) {
    for (uint32_t i = 0; i < variant->record.bindings.count; i++) {
        const ej_leaf *leaf = &variant->artifact->leaves.items[i];
        if (!leaf->is_read || leaf->is_written) continue;
        const ej_ndarray *own = ej_as_ndarray(results[variant->record.bindings.items[i].read]);
        if (!own || !own->buffer || own->array.on_device) continue;
        size_t size = ej_dtype_bytes(own->array.dtype), count = ej_array_bytes(&own->array) / size;
        for (uint64_t k = 0; k < EJ_MIN(count, SAMPLES_PER_ARRAY); k++)
            if (out)
                ej_bytes_append(out, address_of(&own->array, count, k), size);
            else
                ej_read_into(in, address_of(&own->array, count, k), size);
    }
}

PyObject *ej_samples_exchange(const ej_variant *variant, PyObject *const *results,
                              PyObject *replacement) {
    ej_bytes found = {0};
    move_samples(variant, results, &found, NULL);
    PyObject *samples = PyBytes_FromStringAndSize(found.data, (Py_ssize_t)found.size);
    if (samples && PyBytes_Check(replacement) &&
        PyBytes_GET_SIZE(replacement) == PyBytes_GET_SIZE(samples))
        move_samples(variant, results, NULL,
                     &(ej_reader){{PyBytes_AS_STRING(replacement), found.size}});
    ej_bytes_fini(&found);
    return samples;
}

uint64_t ej_samples_key(const ej_variant *variant, const char *block) {
    uint64_t key = 0;
    EJ_EACH(leaf, variant->artifact->leaves) {
        ej_span slot = {block + leaf->offset,
                        leaf->is_array ? sizeof(void *) : ej_type_bytes(leaf->type)};
        if (leaf->offset) key = 31 * key + ej_hash_span(slot).low;
    }
    return key;
}

/* For each launch, `variant->samples` has its key and then its samples as a blob. */
void ej_samples_take(ej_variant *variant, PyObject *const *results, const char *block) {
    ej_bytes *kept = &variant->samples;
    ej_write_u64(kept, ej_samples_key(variant, block));
    ej_write_u32(kept, 0);
    size_t start = kept->size;
    move_samples(variant, results, kept, NULL);
    uint32_t size = (uint32_t)(kept->size - start);
    memcpy(kept->data + start - sizeof size, &size, sizeof size);
    variant->has_stopped_sampling = kept->size > MOST_BYTES;
    if (variant->has_stopped_sampling) ej_bytes_fini(kept);
}

PyObject *ej_samples_hand_over(ej_variant *variant) {
    ej_bytes kept = variant->samples;
    variant->samples = (ej_bytes){0};
    PyObject *list = PyList_New(0);
    for (ej_reader reader = {ej_bytes_span(&kept)}; list && reader.rest.size;) {
        unsigned long long key;
        ej_read_into(&reader, &key, sizeof key);
        ej_span samples = ej_read_blob(&reader);
        PyObject *pair = Py_BuildValue("(Ky#)", key, samples.data, (Py_ssize_t)samples.size);
        if (!pair || PyList_Append(list, pair) < 0) Py_CLEAR(list);
        Py_XDECREF(pair);
    }
    ej_bytes_fini(&kept);
    return list;
}

static PyObject *note_gradient(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    ej_gradients_exist = true;
    Py_RETURN_NONE;
}

bool ej_samples_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"note_gradient", note_gradient, METH_NOARGS, "Says that some array has a gradient."}, {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
