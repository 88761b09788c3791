/* What code for CUDA and the runtime agree on.
 *
 * Each task is a kernel whose one parameter is the argument block from its ej_launch_facts to the
 * end of its slots. The rest of the block (the header's own fields, results and cells) is at the
 * same offsets in the state, which is device memory that launches take turns with. Slots too large
 * for a parameter are there as well.
 *
 * A loop task is right on a grid of any size. A compact or large array is aligned to
 * EJ_DEVICE_ALIGNMENT unless arrays may overlap, and every array is aligned for its dtype. */
#ifndef EJ_BASE_DEVICE_ABI_H
#define EJ_BASE_DEVICE_ABI_H

#include "emberjit/emberjit.h"

enum {
    EJ_MAX_FAULT_VALUES = 32, /* enough for a message to show two 4x4 matrices */
    EJ_MAX_PARAMETER_BYTES = 4096,
    EJ_DEVICE_ALIGNMENT = 16, /* the widest load */
    EJ_WARP_THREADS = 32,
    EJ_MOST_CHOSEN_THREADS = 256, /* in a block whose size is left to the runtime */
    EJ_DEVICE_OUTPUT_BYTES = 32 << 20
};

typedef struct {
    uint64_t seed;           /* set before a launch, if the code draws on it; */
    uint64_t state, control; /* addresses on the device; on x64, `control` is the runtime's own */
    uint64_t number;         /* counts the device's launches, from 1 */
    uint64_t code;           /* of the runtime's choosing */
} ej_launch_facts;

/* Written by the first thread to fail, into the host's memory. */
typedef struct {
    uint32_t fault_site;          /* written last */
    int32_t extents[EJ_MAX_AXES]; /* of the array that was indexed, then whatever follows them */
    uint64_t launch_number, code;
    uint64_t values[EJ_MAX_FAULT_VALUES];
} ej_fault_report;

/* In device memory. */
typedef struct {
    uint64_t report; /* the address of the ej_fault_report */
    /* Each print appends words: its site's index, then its values. One that does not fit is only
     * counted, and writes its first word if that fits. */
    uint64_t output, output_bytes;
    uint64_t failed_launch; /* whose later tasks do nothing */
    uint32_t is_report_taken;
} ej_device_control;

typedef struct {
    uint32_t block_dim;    /* 0: any multiple of a warp up to EJ_MOST_CHOSEN_THREADS */
    uint32_t shared_bytes; /* dynamic */
    bool cooperates;       /* it has thread operations or shared arrays */
    /* A guess at the number of iterations: `scale`, times the i32 at each offset in the block. */
    uint32_t scale; /* 0 if there is no guess */
    uint32_t factor_count, factors[EJ_MAX_AXES];
} ej_grid_needs;

#endif
