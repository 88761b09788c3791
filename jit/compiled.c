#include "jit/compiled.h"

#include <stdlib.h>

void ej_compiled_fini(ej_compiled *compiled) {
    ej_code_destroy(compiled->code);
    free(compiled->site_locations);
    *compiled = (ej_compiled){0};
}
