/* Each is stored as its fields in order, and a list as its count and its items. */
#include "jit/stored.h"

static bool is_all_read(const ej_reader *reader) { return !reader->failed && !reader->rest.size; }

void ej_manifest_write(const ej_manifest *manifest, ej_bytes *out) {
    ej_bytes_append(out, &manifest->id, sizeof manifest->id);
    ej_write_blob(out, manifest->locations);
    ej_write_blob(out, manifest->record);
}

bool ej_manifest_read(ej_span stored, ej_manifest *manifest) {
    ej_reader reader = {stored};
    ej_read_into(&reader, &manifest->id, sizeof manifest->id);
    manifest->locations = ej_read_blob(&reader);
    manifest->record = ej_read_blob(&reader);
    return is_all_read(&reader);
}

void ej_stages_write(const ej_stages *stages, ej_bytes *out) {
    ej_write_string(out, stages->ir);
    ej_write_blob(out, stages->bitcode);
}

bool ej_stages_read(ej_span stored, ej_stages *stages) {
    ej_reader reader = {stored};
    stages->ir = ej_read_string(&reader);
    stages->bitcode = ej_read_blob(&reader);
    return is_all_read(&reader);
}

void ej_facts_write(const ej_fact_list *facts, ej_bytes *out) {
    ej_write_u32(out, facts->count);
    EJ_EACH(fact, *facts) {
        ej_write_u32(out, fact->reason);
        ej_write_string(out, fact->subject);
        ej_write_string(out, fact->value);
        ej_bytes_append(out, &fact->hash, sizeof fact->hash);
    }
}

bool ej_facts_read(ej_span stored, ej_arena *arena, ej_fact_list *facts) {
    *facts = (ej_fact_list){0};
    ej_reader reader = {stored};
    for (uint32_t left = ej_read_count(&reader); left && !reader.failed; left--) {
        ej_fact fact = {(ej_miss_reason)ej_read_at_most(&reader, EJ_MISS_REASON_COUNT - 1)};
        fact.subject = ej_read_string(&reader);
        fact.value = ej_read_string(&reader);
        ej_read_into(&reader, &fact.hash, sizeof fact.hash);
        EJ_PUSH(arena, *facts, fact);
    }
    return is_all_read(&reader);
}
