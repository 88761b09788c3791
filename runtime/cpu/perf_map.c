#include "runtime/cpu/perf_map.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/diag.h"

enum { LEAST_FUNC_BYTES = 64 }; /* a smaller gap between tasks is padding */

ej_status ej_perf_map_add(const ej_artifact *artifact, ej_diag *diag) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return ej_fail(diag, EJ_ERROR_SYSTEM, "cannot write %s: %s", path, strerror(errno));
    ej_arena arena = {0};
    size_t start = (uintptr_t)artifact->image.data;
    for (uint32_t i = 0; i < artifact->tasks.count; i++) {
        const ej_task *task = &artifact->tasks.items[i];
        const char *symbol = ej_task_symbol(artifact, i, &arena);
        size_t end = task->code_offset + task->code_bytes, next = artifact->image.size;
        EJ_EACH(other, artifact->tasks)
            if (other->code_offset >= end) next = EJ_MIN(next, other->code_offset);
        dprintf(file, "%zx %x %s\n", start + task->code_offset, task->code_bytes, symbol);
        if (next - end >= LEAST_FUNC_BYTES)
            dprintf(file, "%zx %zx funcs after %s\n", start + end, next - end, symbol);
    }
    ej_arena_fini(&arena);
    close(file);
    return EJ_OK;
}
