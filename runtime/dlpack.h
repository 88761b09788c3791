/* DLPack's DLTensor, as its ABI has it in version 1, of which Debian's header is too old to know.
 */
#ifndef EJ_RUNTIME_DLPACK_H
#define EJ_RUNTIME_DLPACK_H

#include "emberjit/emberjit.h"

enum { EJ_DL_CPU = 1, EJ_DL_CUDA = 2, EJ_DL_CUDA_HOST = 3 };

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} ej_dl_type;

typedef struct {
    void *data;
    int32_t device_type, device_number, ndim;
    ej_dl_type dtype;
    int64_t *shape, *strides; /* strides count components, and are NULL if row-major */
    uint64_t offset_bytes;
} ej_dl_tensor;

ej_dl_type ej_dl_type_of(ej_dtype dtype);

/* A writable view, as if on the host. False if no array has its dtype, or so many axes. */
bool ej_dl_read(const ej_dl_tensor *tensor, ej_array *array);

#endif
