/* Running loaded code on a filled argument block. Every launch comes here: from C, from Python, for
 * an eager operation and for a bundle. Nothing on its way allocates, unless the kernel prints. */
#ifndef EJ_RUNTIME_LAUNCH_H
#define EJ_RUNTIME_LAUNCH_H

#include "runtime/code.h"

#define EJ_NO_SITE UINT32_MAX

typedef struct ej_launcher ej_launcher;

/* How a launch calls back. All of them are called on the launching thread, and any may be NULL. */
typedef struct {
    /* These go round work that may take long, at most once in a launch. Python releases the GIL.
     * A caller that has them must keep other threads' launches from running outside them. */
    void (*begin_long_run)(ej_launcher *self);
    void (*end_long_run)(ej_launcher *self);
    /* Takes what the kernel printed, in pieces. A piece that is a warning comes with its site. */
    void (*write)(ej_launcher *self, ej_span text, uint32_t site);
    /* Told, once for each, of a long loop that a dependence holds to one thread. */
    void (*warn_of_order)(ej_launcher *self, uint32_t site);
    bool owns_arrays; /* so that no launch on another thread can update them */
} ej_launch_hooks;

#define EJ_ORDER_WARNING "this loop runs on one thread, because its iterations depend on each other"

/* Where an array comes from, for a launch on a GPU. All zeros is an array of our own. */
typedef struct {
    bool is_on_host; /* it is copied in, and back if it is written */
    bool is_foreign; /* another library has it on the device */
    bool has_stream; /* of a foreign array. Without one, the launch waits for the kernel. */
    void *stream;
} ej_array_origin;

/* One launch. A caller that needs more in its hooks embeds this in a struct of its own. */
struct ej_launcher {
    const ej_launch_hooks *hooks;
    void *block; /* with its slots filled */

    /* For a GPU. */
    const ej_array_origin *origins; /* one for each leaf; NULL if all are our own */
    bool must_wait;                 /* whatever the kernel is */

    /* Set by the launch. */
    bool is_long; /* it has called `begin_long_run` */
    /* Whether ej_device_take_fault is due. It is after waiting, and once a fault has gone
     * unreported for many launches, since a program may never wait through us. */
    bool is_report_due;
    uint32_t site; /* after a failure: the site that failed, or EJ_NO_SITE */
};

/* Gives the block its seed, runs the tasks in order, and hands over the output. A fault's
 * description has no location. Many threads may launch one code at once, each with its own block.
 *
 * On a GPU it only queues the tasks, unless the host gets something back, lends an array, or must
 * go round a repeat. */
ej_status ej_code_launch(ej_code *code, ej_launcher *launcher, ej_diag *diag);

#endif
