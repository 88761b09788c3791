#include "runtime/fault.h"

#include <inttypes.h>
#include <string.h>

#include "base/diag.h"
#include "base/format.h"
#include "runtime/slot.h"

/* The program's number for an axis of the slot. */
static uint32_t named_axis(const ej_site *site, uint32_t place) {
    if (place >= strlen(site->message)) return place;
    return (uint32_t)(site->message[place] - 'i') % EJ_MAX_AXES;
}

static void describe_bounds(const ej_artifact *artifact, const ej_site *site,
                            const int32_t *extents, ej_bytes *out) {
    if (site->leaf < 0) {
        ej_bytes_format(out, "an axis of length %u", site->extent);
        return;
    }
    const ej_leaf *leaf = &artifact->leaves.items[site->leaf];
    int64_t shape[EJ_MAX_AXES] = {0};
    for (uint32_t axis = 0; axis < leaf->ndim; axis++)
        shape[named_axis(site, axis)] = extents[axis];
    ej_bytes_format(out, "axis %u of `%s`, whose shape is ", named_axis(site, site->axis),
                    leaf->path);
    ej_format_shape(out, shape, leaf->ndim);
}

ej_status ej_fault_describe(const ej_artifact *artifact, uint32_t index, const uint64_t *values,
                            const int32_t *extents, ej_diag *diag) {
    const ej_site *site = &artifact->sites.items[index];
    ej_bytes message = {0};
    if (site->status == EJ_ERROR_INDEX) {
        ej_bytes_format(&message, "index %" PRId64 " is out of bounds for ", (int64_t)values[0]);
        describe_bounds(artifact, site, extents, &message);
        ej_bytes_format(&message, " (check_out_of_bound=False turns index checks off)");
    } else {
        ej_format_values(&message, site->message, values, site->value_count);
    }
    ej_fail(diag, site->status, "%s", message.data);
    ej_bytes_fini(&message);
    return site->status;
}
