#include "jit/compiled.h"

#include <stdlib.h>
#include <string.h>

void ej_compiled_fini(ej_compiled *compiled) {
    ej_code_destroy(compiled->code);
    free(compiled->site_locations);
    *compiled = (ej_compiled){0};
}

ej_status ej_compiled_fault(const ej_compiled *compiled, const void *block, ej_diag *diag) {
    uint32_t site = ej_code_describe_fault(compiled->code, block, diag);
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
