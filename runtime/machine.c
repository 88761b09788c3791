#include "runtime/machine.h"

#include "base/diag.h"
#include "base/options.h"

ej_status ej_machine_init(ej_machine *machine, ej_options *options, ej_diag *diag) {
    if (options->cpu_target > ej_cpu_best_target())
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "option cpu_target is %s, but the best that this CPU runs is %s",
                       ej_cpu_target_name(options->cpu_target),
                       ej_cpu_target_name(ej_cpu_best_target()));
    *machine = (ej_machine){ej_pool_create(options->cpu_max_num_threads)};
    return EJ_OK;
}

void ej_machine_fini(ej_machine *machine) { ej_pool_destroy(machine->pool); }
