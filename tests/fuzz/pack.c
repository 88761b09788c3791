/* Packs. Checksums would stop nearly every input, so each is also tried as what follows a sound
 * header, and as an entry in a pack that is otherwise sound. */
#include "cache/pack.h"

#include "tests/fuzz/fuzz.h"

typedef enum { AS_PACK, AS_RECORDS, AS_ENTRY } role;

static void check(ej_span input, role taken) {
    char *bytes;
    size_t size;
    ej_pack pack = {open_memstream(&bytes, &size), "input"};
    if (taken != AS_PACK) ej_pack_write_header(&pack);
    if (taken == AS_ENTRY) {
        ej_pack_write_record(&pack, input);
        ej_pack_write_record(&pack, (ej_span){0});
    } else {
        fwrite(input.data, 1, input.size, pack.file);
    }
    fclose(pack.file);

    pack.file = fmemopen(bytes, size, "r");
    uint64_t entries;
    ej_status status = ej_pack_check(&pack, &entries, &(ej_diag){0});
    fuzz_require(taken != AS_ENTRY || status != EJ_OK || entries == 1, "the entry is not counted");
    fclose(pack.file);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (role taken = AS_PACK; size && taken <= AS_ENTRY; taken++)
        check((ej_span){data, size}, taken);
    return 0;
}
