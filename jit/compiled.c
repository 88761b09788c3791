#include "jit/compiled.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/stage.h"

void ej_compiled_fini(ej_compiled *compiled) {
    ej_code_destroy(compiled->code);
    free(compiled->site_locations);
    *compiled = (ej_compiled){0};
}

ej_status ej_compiled_fault(const ej_compiled *compiled, const void *block, ej_diag *diag) {
    uint32_t site = ej_code_describe_fault(compiled->code, block, diag);
    if (((const ej_block_header *)block)->fault_site == EJ_LOOP_INTERRUPTED)
        return EJ_ERROR_INTERRUPTED;
    if (diag) diag->location = compiled->site_locations[site];
    return ej_code_artifact(compiled->code)->sites.items[site].status;
}

void ej_compiled_flush(const ej_compiled *compiled, ej_block_header *header,
                       ej_output_writer *write, void *user) {
    const ej_artifact *artifact = ej_code_artifact(compiled->code);
    for (char *text = header->output.data, *rest; text && *text; text = rest) {
        size_t site = *text == EJ_SITE_MARK ? strtoul(text + 1, &rest, 10) : SIZE_MAX;
        if (site < artifact->sites.count && *rest == EJ_SITE_MARK) {
            const char *message = artifact->sites.items[site].message;
            write((ej_span){message, strlen(message)}, &compiled->site_locations[site], user);
            rest++;
        } else {
            rest = strchrnul(text + 1, EJ_SITE_MARK);
            write((ej_span){text, (size_t)(rest - text)}, NULL, user);
        }
    }
    ej_bytes_fini(&header->output);
}

ej_status ej_compiled_enqueue(ej_context *context, const ej_compiled *compiled,
                              ej_device_launch *launch, ej_diag *diag) {
    enum { MOST_UNREPORTED_LAUNCHES = 64 };
    const ej_machine *machine = ej_context_machine(context);
    const ej_artifact *artifact = ej_code_artifact(compiled->code);
    ej_program *program = ej_code_program(compiled->code);
    memset(launch->block, 0, offsetof(ej_block_header, fault_values));
    bool waits = artifact->results.count || artifact->prints || launch->is_on_host ||
                 launch->must_wait || ej_context_options(context)->debug;
    if (waits && launch->long_run) launch->long_run->begin(launch->long_run);
    EJ_TRY(launch->is_on_host ? ej_stage_launch(machine, program, artifact, launch->block,
                                                launch->is_on_host, diag)
                              : ej_program_launch(program, launch->block, waits, diag));
    uint64_t launches_since;
    launch->is_report_due = ej_device_has_fault(machine->device, &launches_since) &&
                            (waits || launches_since >= MOST_UNREPORTED_LAUNCHES);
    return EJ_OK;
}
