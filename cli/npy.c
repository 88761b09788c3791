/* A file is a magic string, a version, the size of a header, the header, and the data. The header
 * is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }. */
#include "cli/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"

#define MAGIC "\x93NUMPY"
enum { MOST_HEADER_BYTES = 4096, MOST_AXES = EJ_MAX_AXES + 2 };

#define AS_ROW(id, name, bits, kind) [EJ_##id] = {(bits) == 1 ? 'b' : (kind), ((bits) + 7) / 8},
static const struct {
    char kind, bytes;
} dtypes[] = {EJ_DTYPES(AS_ROW)};

char ej_npy_kind(ej_dtype dtype) { return dtypes[dtype].kind; }

size_t ej_npy_bytes(const ej_array *array) {
    size_t bytes = (size_t)dtypes[array->dtype].bytes;
    for (uint32_t axis = 0; axis < array->ndim; axis++)
        if (__builtin_mul_overflow(bytes, array->shape[axis], &bytes)) return SIZE_MAX;
    return bytes;
}

static const char *after(const char *text, const char *words) {
    const char *found = strstr(text, words);
    return found ? found + strlen(words) : "";
}

static bool parse_header(const char *header, ej_array *array) {
    const char *type = after(header, "'descr': '"), *rest = after(header, "'shape': (");
    ej_dtype dtype = EJ_VOID;
    for (ej_dtype each = EJ_U1; each <= EJ_F64; each++)
        if ((*type == '<' || *type == '|') && type[1] == dtypes[each].kind &&
            type[2] == '0' + dtypes[each].bytes && type[3] == '\'')
            dtype = each;
    int64_t shape[MOST_AXES];
    uint32_t ndim = 0;
    for (char *end; *rest >= '0' && *rest <= '9' && ndim < MOST_AXES;
         rest = end + strspn(end, ", "))
        shape[ndim++] = strtoll(rest, &end, 10);
    *array = ej_array_contiguous(NULL, dtype, ndim, shape);
    uint64_t stride = (uint64_t)dtypes[dtype].bytes;
    for (uint32_t axis = 0; axis < ndim && *after(header, "'fortran_order': ") == 'T'; axis++) {
        array->strides_bytes[axis] = (int64_t)stride;
        stride *= (uint64_t)shape[axis];
    }
    return dtype && *rest == ')';
}

/* Gives NULL, or what is wrong. */
static const char *read_opened(FILE *file, ej_array *array) {
    char start[8], header[MOST_HEADER_BYTES] = "";
    uint32_t size = 0;
    if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, MAGIC, strlen(MAGIC)) != 0 ||
        fread(&size, start[6] == 1 ? 2 : 4, 1, file) != 1 || size >= sizeof header ||
        fread(header, size, 1, file) != 1)
        return "it is not a .npy file";
    if (!parse_header(header, array)) return "no port has its dtype, byte order or number of axes";
    size_t bytes = ej_npy_bytes(array);
    if (bytes > PTRDIFF_MAX || !(array->data = malloc(bytes + 1)))
        return "there is no memory for an array of its shape";
    return fread(array->data, 1, bytes, file) == bytes ? NULL : "it is cut short";
}

bool ej_npy_read(const char *path, ej_array *array, ej_diag *diag) {
    FILE *file = fopen(path, "rb");
    const char *problem = file ? read_opened(file, array) : strerror(errno);
    if (file) fclose(file);
    return !problem || ej_cli_fail(diag, "cannot read %s: %s", path, problem);
}

bool ej_npy_write(const char *path, const ej_array *row, int64_t count, const void *data,
                  ej_diag *diag) {
    enum { HEADER_BYTES = 374 }; /* which leaves the data aligned to 64 */
    char header[HEADER_BYTES];
    int used = sprintf(header, "{'descr': '<%c%d', 'fortran_order': False, 'shape': (%" PRId64 ",",
                       dtypes[row->dtype].kind, dtypes[row->dtype].bytes, count);
    for (uint32_t axis = 0; axis < row->ndim; axis++)
        used += sprintf(header + used, " %" PRId64 ",", row->shape[axis]);
    /* A file is replaced once the new one is whole. A link, a pipe or a device is written through.
     */
    struct stat there;
    char draft[PATH_MAX + 32];
    snprintf(draft, sizeof draft, "%s.%d.tmp", path, (int)getpid());
    bool exists = lstat(path, &there) == 0, is_direct = exists && !S_ISREG(there.st_mode);
    FILE *file = fopen(is_direct ? path : draft, is_direct ? "wb" : "wbx");
    if (!file) return ej_cli_fail(diag, "cannot write %s: %s", path, strerror(errno));
    size_t bytes = ej_npy_bytes(row) * (size_t)count;
    bool is_written =
        (!exists || is_direct || fchmod(fileno(file), there.st_mode & ACCESSPERMS) == 0) &&
        fprintf(file, MAGIC "%c%c%c%c%s%-*s\n", 1, 0, HEADER_BYTES % 256, HEADER_BYTES / 256,
                header, HEADER_BYTES - used - 1, ")}") > 0 &&
        fwrite(data, 1, bytes, file) == bytes;
    is_written &= fclose(file) == 0;
    if (is_written && (is_direct || rename(draft, path) == 0)) return true;
    ej_cli_fail(diag, "cannot write %s: %s", path, strerror(errno));
    if (!is_direct) unlink(draft);
    return false;
}
