#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/build_id.h"
#include "cache/pack.h"
#include "tests/c/cache/fixture.h"

TestSuite(manage, .init = store_set_up, .fini = store_tear_down, .timeout = 120);

static void put_three(void) {
    for (int number = 1; number <= 3; number++) store_put(number, number);
}

Test(manage, lists_the_most_recently_used_first_and_clears) {
    put_three();
    cr_assert(store_has(2));
    cr_assert_str_eq(store_names(), "2 3 1 ");
    off_t full_bytes = store_database_bytes();
    cr_assert_eq(ej_store_clear(store, NULL), EJ_OK);
    cr_assert(!store_has(2) && store_manifests(2).count == 0 && store_stats().bytes == 0);
    cr_assert_lt(store_database_bytes(), full_bytes - 2 * ARTIFACT_BYTES);
}

Test(manage, sums_the_time_saved_until_it_is_zeroed) {
    put_three();
    cr_assert(store_has(1) && store_has(1) && !store_has(9));
    cr_assert(store_stats().saved_us == 2000 &&
              store_stats().file_bytes == (uint64_t)store_database_bytes());
    cr_assert(store_has(1));
    cr_assert_eq(ej_store_zero_stats(store, NULL), EJ_OK);
    store_reopen();
    cr_assert(store_stats().saved_us == 0 && store_stats().entries == 3);
}

static void expect_pruning(ej_prune_rule rule, const char *removed, const char *left) {
    ej_bytes names = {0};
    cr_assert_eq(ej_store_prune(store, rule, store_append_name, &names, NULL), EJ_OK);
    cr_assert_str_eq(names.size ? names.data : "", removed);
    cr_assert_str_eq(store_names(), left);
    ej_bytes_fini(&names);
}

Test(manage, prunes_by_size_and_by_age) {
    enum { ENTRY_BYTES = ARTIFACT_BYTES + STAGES_BYTES };
    put_three();
    expect_pruning((ej_prune_rule){3 * ENTRY_BYTES}, "", "3 2 1 ");
    expect_pruning((ej_prune_rule){ENTRY_BYTES, .is_dry_run = true}, "2 1 ", "3 2 1 ");
    expect_pruning((ej_prune_rule){3 * ENTRY_BYTES - 1}, "1 ", "3 2 ");
    sqlite3_close(
        store_meddle("UPDATE entries SET used_us = used_us - 7200e6 WHERE kernel_name = '3'"));
    expect_pruning((ej_prune_rule){UINT64_MAX, time(NULL) - 3600}, "3 ", "2 ");
    cr_assert(!store_has(3) && store_manifests(3).count == 0);
}

static ej_cache_damage verify(void) {
    ej_cache_damage damage;
    cr_assert_eq(ej_store_verify(store, &damage, NULL), EJ_OK);
    return damage;
}

Test(manage, verifying_removes_just_what_is_damaged) {
    put_three();
    store_put(4, 4);
    sqlite3_close(store_meddle("UPDATE artifacts SET data = x'00' WHERE rowid = 1;"
                               "UPDATE stages SET data = x'00' WHERE rowid = 2;"
                               "UPDATE manifests SET data = x'00' WHERE rowid = 3"));
    ej_cache_damage damage = verify();
    cr_assert(damage.entries == 4 && damage.damaged_entries == 2 && damage.damaged_manifests == 1);
    cr_assert_not(damage.is_database_damaged);
    cr_assert_str_eq(store_names(), "4 3 ");
    damage = verify();
    cr_assert(damage.entries == 2 && !damage.damaged_entries && !damage.damaged_manifests);
}

Test(manage, verifying_finds_an_index_that_is_wrong) {
    store_put(1, 10);
    store_reopen();
    sqlite3_close(store_meddle("PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql ="
                               "  replace(sql, '(id)', '(key)') WHERE name = 'manifests_by_id'"));
    cr_assert(verify().is_database_damaged);
    cr_assert_not(verify().is_database_damaged);
}

/* ---- Packs ---- */

static ej_diag diag;

static const char *export_pack(uint64_t expected_entries) {
    const char *path = ej_scratch_path("kernels.pack");
    uint64_t entries;
    cr_assert_eq(ej_pack_export(store, path, &entries, &diag), EJ_OK, "%s", diag.message);
    cr_assert_eq(entries, expected_entries);
    store_options.offline_cache_file_path = ej_scratch_path("elsewhere");
    store_reopen();
    return path;
}

Test(manage, a_pack_carries_the_sound_entries_of_this_build_in_order) {
    put_three();
    store_put(4, 1);
    store_put(5, 5);
    sqlite3_close(store_meddle("UPDATE entries SET build = 0 WHERE kernel_name = '2';"
                               "UPDATE artifacts SET data = x'00' WHERE rowid = 5"));
    const char *path = export_pack(3);
    store_put(9, 9);
    for (int turn = 0; turn < 2; turn++) {
        uint64_t entries;
        cr_assert(ej_pack_import(store, path, &entries, NULL) == EJ_OK && entries == 3);
    }
    cr_assert_str_eq(store_names(), "4 3 1 9 ");
    cr_assert(store_has(1) && store_manifests(1).count == 2 && store_stats().saved_us == 1000);
    cr_assert_eq(ej_store_get_stages(store, (ej_hash){3}, &store_arena).size, STAGES_BYTES);
}

Test(manage, a_pack_of_several_batches_is_checked_before_any_is_stored) {
    for (int number = 0; number < 256; number++) store_put(number, number);
    const char *path = export_pack(256);
    ej_bytes pack = ej_scratch_read(path);
    uint64_t entries;
    ej_scratch_write(path, (ej_span){pack.data, pack.size - 1});
    cr_assert(ej_pack_import(store, path, &entries, NULL) != EJ_OK && store_stats().entries == 0);
    ej_scratch_write(path, ej_bytes_span(&pack));
    cr_assert(ej_pack_import(store, path, &entries, NULL) == EJ_OK && store_stats().entries == 256);
    ej_bytes_fini(&pack);
}

static void expect_refusal(const char *path, const char *message) {
    uint64_t entries;
    cr_assert_eq(ej_pack_import(store, path, &entries, &diag), EJ_ERROR_ARGUMENT);
    cr_assert(strstr(diag.message, message), "%s", diag.message);
    cr_assert_neq(access(ej_store_folder(store), F_OK), 0);
}

Test(manage, a_pack_with_any_byte_changed_dropped_or_added_is_refused) {
    store_put(1, 1);
    const char *path = export_pack(1);
    ej_bytes pack = ej_scratch_read(path);
    for (size_t at = 0; at < pack.size; at += at > 200 && at < ARTIFACT_BYTES ? 97 : 1) {
        pack.data[at] ^= 0x40;
        ej_scratch_write(path, ej_bytes_span(&pack));
        expect_refusal(path, at < 8 ? "is not a pack" : at < 12 ? "reads format 1" : "damaged");
        pack.data[at] ^= 0x40;
        ej_scratch_write(path, (ej_span){pack.data, at});
        expect_refusal(path, at < 8 ? "is not a pack" : "cut short");
    }
    ej_scratch_write(path, (ej_span){pack.data, pack.size + 1});
    expect_refusal(path, "damaged");
    ej_bytes_fini(&pack);
}

Test(manage, a_pack_of_another_build_is_refused) {
    ej_pack pack = {.path = ej_scratch_path("foreign.pack")};
    cr_assert_not_null(pack.file = fopen(pack.path, "we"));
    fwrite("EJPACK\r\n\1\0\0", 12, 1, pack.file);
    ej_pack_write_record(&pack, (ej_span){ej_build_id, strlen(ej_build_id) - 1});
    ej_pack_write_record(&pack, (ej_span){0});
    fclose(pack.file);
    expect_refusal(pack.path, "from another build");
}

Test(manage, exporting_replaces_nothing_but_a_pack) {
    put_three();
    const char *notes = ej_scratch_path("notes.txt");
    ej_scratch_write(notes, (ej_span){"mine", 4});
    uint64_t entries;
    cr_assert_eq(ej_pack_export(store, notes, &entries, NULL), EJ_ERROR_ARGUMENT);
    cr_assert_eq(ej_pack_export(store, ej_scratch_path(""), &entries, NULL), EJ_ERROR_ARGUMENT);
    ej_bytes kept = ej_scratch_read(notes);
    cr_assert_str_eq(kept.data, "mine");
    ej_bytes_fini(&kept);
    export_pack(3);
    export_pack(0);
}
