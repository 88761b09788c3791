/* The format, in the encodings of base/bytes.h:
 *
 *     the 8 bytes of MAGIC, and the format's version as a u32
 *     a record that holds the id of the build
 *     a record for each entry, the least recently used first
 *     an empty record, and nothing after it
 *
 * A record is its size as a u32, its bytes, and a checksum of those and of the checksum before, so
 * that records cannot be dropped or swapped. An entry is its id; its kernel's name and its target
 * as strings; its compile time in microseconds as a u64; its artifact and its stages as blobs; and
 * the number of its manifests, each of which is a key and a blob. */
#include "cache/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/build_id.h"
#include "base/diag.h"
#include "cache/manage.h"

static const char MAGIC[8] = {'E', 'J', 'P', 'A', 'C', 'K', '\r', '\n'};

enum {
    FORMAT_VERSION = 1,
    READ_BYTES =
        1 << 16, /* at a time, so that a false size takes no more memory than the file has */
    BATCH_BYTES = 4 << 20 /* imported in one transaction */
};

static ej_status cannot(const char *verb, const char *path, ej_diag *diag) {
    return ej_fail(diag, EJ_ERROR_SYSTEM, "cannot %s %s: %s", verb, path, strerror(errno));
}

static bool read_exactly(FILE *file, void *out, size_t size) {
    return !ferror(file) && !feof(file) && fread(out, size, 1, file) == 1;
}

static bool starts_with_magic(FILE *file) {
    char start[sizeof MAGIC];
    return read_exactly(file, start, sizeof start) && memcmp(start, MAGIC, sizeof start) == 0;
}

/* ---- Writing ---------------------------------------------------------------------------- */

void ej_pack_write_record(ej_pack *pack, ej_span record) {
    pack->checksum = ej_hash_pair(pack->checksum, ej_hash_span(record));
    fwrite(&(uint32_t){(uint32_t)record.size}, sizeof(uint32_t), 1, pack->file);
    if (record.size) fwrite(record.data, record.size, 1, pack->file);
    fwrite(&pack->checksum, sizeof pack->checksum, 1, pack->file);
}

void ej_pack_write_header(ej_pack *pack) {
    fwrite(MAGIC, sizeof MAGIC, 1, pack->file);
    fwrite(&(uint32_t){FORMAT_VERSION}, sizeof(uint32_t), 1, pack->file);
    ej_pack_write_record(pack, (ej_span){ej_build_id, strlen(ej_build_id)});
}

typedef struct {
    ej_pack pack;
    uint64_t *entries;
} export;

static bool write_item(const ej_store_item *item, void *user) {
    export *out = user;
    out->pack.is_out_of_memory =
        ej_heap_require(3 * (item->artifact.data.size + item->stages.size), NULL) != EJ_OK;
    if (out->pack.is_out_of_memory) return false;
    ej_bytes record = {0};
    ej_bytes_append(&record, &item->id, sizeof item->id);
    ej_write_string(&record, item->kernel_name);
    ej_write_string(&record, item->target);
    ej_write_u64(&record, (uint64_t)item->artifact.compile_us);
    ej_write_blob(&record, item->artifact.data);
    ej_write_blob(&record, item->stages);
    ej_write_u32(&record, item->manifest_count);
    for (uint32_t i = 0; i < item->manifest_count; i++) {
        ej_bytes_append(&record, &item->manifests[i].key, sizeof(ej_hash));
        ej_write_blob(&record, item->manifests[i].data);
    }
    ej_pack_write_record(&out->pack, ej_bytes_span(&record));
    ej_bytes_fini(&record);
    ++*out->entries;
    return !ferror(out->pack.file);
}

/* Consumes `descriptor`. */
static ej_status write_pack(ej_store *store, int descriptor, const char *path, uint64_t *entries,
                            ej_diag *diag) {
    export out = {{fdopen(descriptor, "w"), path}, entries};
    if (!out.pack.file) {
        close(descriptor);
        return cannot("write", path, diag);
    }
    ej_pack_write_header(&out.pack);
    ej_status status = ej_store_each_item(store, write_item, &out, diag);
    if (out.pack.is_out_of_memory) status = ej_heap_fail(diag);
    ej_pack_write_record(&out.pack, (ej_span){0});
    bool has_failed = ferror(out.pack.file);
    has_failed |= fclose(out.pack.file) != 0;
    return status == EJ_OK && has_failed ? cannot("write", path, diag) : status;
}

static bool may_replace(const char *path) {
    struct stat status;
    if (lstat(path, &status) != 0) return true;
    FILE *file = S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file) return false;
    bool is_pack = !status.st_size || starts_with_magic(file);
    fclose(file);
    return is_pack;
}

ej_status ej_pack_export(ej_store *store, const char *path, uint64_t *entries, ej_diag *diag) {
    *entries = 0;
    if (!may_replace(path))
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "%s is there already, and is not a pack", path);
    ej_bytes draft = {0};
    ej_bytes_format(&draft, "%s.XXXXXX", path);
    int descriptor = mkostemp(draft.data, O_CLOEXEC);
    ej_status status = descriptor < 0 ? cannot("write", path, diag)
                                      : write_pack(store, descriptor, path, entries, diag);
    if (status == EJ_OK && rename(draft.data, path) != 0) status = cannot("write", path, diag);
    if (status != EJ_OK && descriptor >= 0) unlink(draft.data);
    ej_bytes_fini(&draft);
    return status;
}

/* ---- Reading ---------------------------------------------------------------------------- */

static ej_status damaged(const ej_pack *pack, ej_diag *diag) {
    if (pack->is_out_of_memory) return ej_heap_fail(diag);
    if (ferror(pack->file)) return cannot("read", pack->path, diag);
    return ej_fail(diag, EJ_ERROR_ARGUMENT, "the pack %s is damaged or cut short", pack->path);
}

static bool read_record(ej_pack *pack, ej_arena *arena, ej_span *record) {
    uint32_t size = 0;
    ej_bytes read = {0};
    bool is_whole = read_exactly(pack->file, &size, sizeof size);
    while (is_whole && read.size < size) {
        size_t part = EJ_MIN(size - read.size, READ_BYTES);
        pack->is_out_of_memory = !ej_bytes_reserve(&read, part);
        is_whole =
            !pack->is_out_of_memory && read_exactly(pack->file, ej_bytes_extend(&read, part), part);
    }
    pack->is_out_of_memory |= ej_heap_require(read.size, NULL) != EJ_OK;
    if (pack->is_out_of_memory) {
        ej_bytes_fini(&read);
        *record = (ej_span){0};
        return false;
    }
    *record = (ej_span){ej_arena_copy(arena, read.data, read.size), read.size};
    ej_hash stored;
    pack->checksum = ej_hash_pair(pack->checksum, ej_hash_consume(&read));
    return is_whole && read_exactly(pack->file, &stored, sizeof stored) &&
           ej_hash_equal(stored, pack->checksum);
}

static ej_status read_header(ej_pack *pack, ej_arena *arena, ej_diag *diag) {
    uint32_t version;
    ej_span build;
    pack->checksum = (ej_hash){0};
    if (!starts_with_magic(pack->file) && !ferror(pack->file))
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "%s is not a pack of emberjit's", pack->path);
    if (!read_exactly(pack->file, &version, sizeof version)) return damaged(pack, diag);
    if (version != FORMAT_VERSION)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "the pack %s has format %u, but this emberjit reads format %d", pack->path,
                       version, FORMAT_VERSION);
    if (!read_record(pack, arena, &build)) return damaged(pack, diag);
    if (build.size == strlen(ej_build_id) && memcmp(build.data, ej_build_id, build.size) == 0)
        return EJ_OK;
    return ej_fail(diag, EJ_ERROR_ARGUMENT,
                   "the pack %s is from another build of emberjit, whose code this one cannot use",
                   pack->path);
}

static bool read_item(ej_span record, ej_arena *arena, ej_store_item *item) {
    ej_reader reader = {record};
    ej_read_into(&reader, &item->id, sizeof item->id);
    item->kernel_name = ej_read_string(&reader);
    item->target = ej_read_string(&reader);
    ej_read_into(&reader, &item->artifact.compile_us, sizeof item->artifact.compile_us);
    item->artifact.data = ej_read_blob(&reader);
    item->stages = ej_read_blob(&reader);
    item->manifest_count = ej_read_count(&reader);
    ej_stored_manifest *manifests = EJ_NEW(arena, ej_stored_manifest, item->manifest_count);
    for (uint32_t i = 0; i < item->manifest_count; i++) {
        ej_read_into(&reader, &manifests[i].key, sizeof manifests[i].key);
        manifests[i].data = ej_read_blob(&reader);
        reader.failed |= !manifests[i].data.size;
    }
    item->manifests = manifests;
    return !reader.failed && !reader.rest.size && item->artifact.data.size;
}

/* With no store, it only checks. */
static ej_status read_pack(ej_pack *pack, ej_store *store, uint64_t *entries, ej_diag *diag) {
    *entries = 0;
    ej_arena arena = {0};
    ej_status status = read_header(pack, &arena, diag);
    for (bool has_ended = false; status == EJ_OK && !has_ended;) {
        EJ_VEC(ej_store_item) batch = {0};
        for (size_t bytes = 0; status == EJ_OK && !has_ended && bytes < BATCH_BYTES;) {
            ej_span record;
            ej_store_item item;
            bool is_sound = read_record(pack, &arena, &record);
            has_ended = !record.size;
            bytes += record.size;
            if (!is_sound ||
                (has_ended ? fgetc(pack->file) != EOF : !read_item(record, &arena, &item)))
                status = damaged(pack, diag);
            else if (!has_ended)
                EJ_PUSH(&arena, batch, item);
        }
        if (status == EJ_OK && store && batch.count)
            status = ej_store_add_items(store, batch.items, batch.count, diag);
        if (status == EJ_OK) *entries += batch.count;
        ej_arena_fini(&arena);
    }
    ej_arena_fini(&arena);
    return status;
}

ej_status ej_pack_check(ej_pack *pack, uint64_t *entries, ej_diag *diag) {
    return read_pack(pack, NULL, entries, diag);
}

ej_status ej_pack_import(ej_store *store, const char *path, uint64_t *entries, ej_diag *diag) {
    *entries = 0;
    ej_pack pack = {fopen(path, "re"), path};
    if (!pack.file) return cannot("open", path, diag);
    uint64_t found;
    ej_status status = ej_pack_check(&pack, &found, diag);
    if (status == EJ_OK && fseek(pack.file, 0, SEEK_SET) != 0)
        status = cannot("make a second pass over", path, diag);
    if (status == EJ_OK) status = read_pack(&pack, store, entries, diag);
    fclose(pack.file);
    return status;
}
