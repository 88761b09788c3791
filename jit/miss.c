#include "jit/miss.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/build_id.h"
#include "base/options.h"
#include "base/types.h"
#include "jit/context.h"
#include "jit/stored.h"

enum { MOST_VALUE_BYTES = 100, MOST_CAUSE_BYTES = 500 };

const char *ej_miss_reason_name(ej_miss_reason reason) {
#define AS_NAME(id, name, ...) #name,
    static const char *const names[] = {EJ_MISS_REASONS(AS_NAME)};
    return names[reason];
}

void ej_miss_fini(ej_miss *miss) {
    ej_arena_fini(&miss->arena);
    *miss = (ej_miss){0};
}

/* A copy, cut between characters if it is too long. */
static const char *keep(ej_miss *miss, const char *text, size_t most_bytes) {
    size_t size = strnlen(text, most_bytes);
    while (size && ((unsigned char)text[size] & 0xc0) == 0x80) size--;
    return ej_arena_format(&miss->arena, "%.*s%s", (int)size, text, text[size] ? "..." : "");
}

__attribute__((format(printf, 2, 0))) static const char *
keep_formatted(ej_miss *miss, const char *format, va_list arguments) {
    char text[MOST_CAUSE_BYTES + 2];
    vsnprintf(text, sizeof text, format, arguments);
    return keep(miss, text, MOST_CAUSE_BYTES);
}

void ej_miss_name(ej_miss *miss, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    miss->kernel_name = keep_formatted(miss, format, arguments);
    va_end(arguments);
}

void ej_miss_note_hash(ej_miss *miss, ej_miss_reason reason, const char *subject, const char *value,
                       ej_hash hash) {
    EJ_PUSH(&miss->arena, miss->facts,
            (ej_fact){reason, keep(miss, subject, MOST_VALUE_BYTES),
                      keep(miss, value ? value : "", MOST_VALUE_BYTES), hash});
}

void ej_miss_note(ej_miss *miss, ej_miss_reason reason, const char *subject, const char *value) {
    ej_miss_note_hash(miss, reason, subject, value, ej_hash_span((ej_span){value, strlen(value)}));
}

void ej_miss_blame(ej_miss *miss, ej_miss_reason reason, const char *format, ...) {
    if (miss->cause) return;
    va_list arguments;
    va_start(arguments, format);
    miss->reason = reason;
    miss->cause = keep_formatted(miss, format, arguments);
    va_end(arguments);
}

/* ---- Explaining ------------------------------------------------------------------------- */

void ej_miss_note_overlap(ej_miss *miss, ej_span sharing) {
    ej_miss_note_hash(miss, EJ_MISS_ARGUMENTS, "the overlap of its arrays",
                      sharing.size ? "some" : "none", ej_hash_span(sharing));
}

static _Thread_local int64_t search_began_us = INT64_MAX;

void ej_miss_start_clock(void) { search_began_us = ej_store_now_us(); }

int64_t ej_miss_elapsed_us(void) { return EJ_MAX(ej_store_now_us() - search_began_us, 0); }

static void note_configuration(ej_miss *miss, const ej_options *options) {
    enum { SHOWN_DIGITS = 12 };
    ej_miss_note(miss, EJ_MISS_BUILD, "emberjit's build",
                 ej_arena_format(&miss->arena, "%.*s", SHOWN_DIGITS, ej_build_id));
    ej_miss_note(miss, EJ_MISS_OPTIONS, "the target", ej_options_target_name(options));
    ej_miss_note(miss, EJ_MISS_OPTIONS, "option `cpu_max_num_threads`",
                 ej_options_order_loops(options) ? "1" : "several");
    for (const ej_option_info *option = ej_option_table; option->name; option++) {
        bool is_type = option->kind == EJ_OPTION_FLOAT_TYPE || option->kind == EJ_OPTION_INT_TYPE;
        bool is_number = option->kind == EJ_OPTION_FLAG || option->kind == EJ_OPTION_COUNT;
        if (!option->changes_code) continue;
        const char *subject = ej_arena_format(&miss->arena, "option `%s`", option->name);
        if (option->kind == EJ_OPTION_TEXT) {
            const char *text = ej_option_string(options, option) ?: "";
            ej_miss_note_hash(miss, EJ_MISS_OPTIONS, subject, NULL,
                              ej_hash_span((ej_span){text, strlen(text)}));
        }
        if (!is_type && !is_number) continue; /* the rest are the target */
        int64_t value = ej_option_value(options, option);
        ej_miss_note(miss, EJ_MISS_OPTIONS, subject,
                     is_type ? ej_dtype_name((ej_dtype)value)
                             : ej_arena_format(&miss->arena, "%" PRId64, value));
    }
}

static const ej_fact *same_subject(const ej_fact_list *earlier, const ej_miss *miss,
                                   uint32_t index) {
    for (uint32_t i = 0; i < earlier->count; i++) {
        const ej_fact *then = &earlier->items[(index + i) % earlier->count]; /* usually the first */
        if (strcmp(then->subject, miss->facts.items[index].subject) == 0) return then;
    }
    return NULL;
}

/* A kernel in Python and one in kernel text may share a name, but each has its own kind of source.
 */
static bool is_of_one_language(const ej_fact_list *earlier, const ej_miss *miss) {
    for (uint32_t i = 0; i < miss->facts.count; i++)
        if (miss->facts.items[i].reason == EJ_MISS_SOURCE && !same_subject(earlier, miss, i))
            return false;
    return true;
}

/* The earlier fact on the subject of fact `index`, if that has changed. A subject that comes or
 * goes does so with a change in another, such as the source. */
static const ej_fact *changed_from(const ej_fact_list *earlier, const ej_miss *miss,
                                   uint32_t index) {
    const ej_fact *then = same_subject(earlier, miss, index);
    return then && !ej_hash_equal(then->hash, miss->facts.items[index].hash) ? then : NULL;
}

/* Other arguments weigh more: after an edit, each of a kernel's specialisations misses for the
 * edit, and not for differing from the one before it. */
static uint32_t distance(const ej_fact_list *earlier, const ej_miss *miss) {
    uint32_t total = 0;
    for (uint32_t i = 0; i < miss->facts.count; i++)
        if (changed_from(earlier, miss, i))
            total += miss->facts.items[i].reason == EJ_MISS_ARGUMENTS ? 3 : 2;
    return total;
}

static void blame_changes(ej_miss *miss, const ej_fact_list *earlier) {
    ej_bytes cause = {0};
    ej_miss_reason reason = EJ_MISS_REMOVED;
    for (uint32_t i = 0; i < miss->facts.count; i++) {
        const ej_fact *now = &miss->facts.items[i], *then = changed_from(earlier, miss, i);
        if (!then) continue;
        if (!cause.size) reason = now->reason;
        ej_bytes_format(&cause, "%s%s changed", cause.size ? ", and " : "", now->subject);
        if (*now->value && *then->value && strcmp(now->value, then->value) != 0)
            ej_bytes_format(&cause, " from %s to %s", then->value, now->value);
    }
    ej_miss_blame(miss, reason, "%s",
                  cause.size ? cause.data : "its code was evicted, removed or damaged");
    ej_bytes_fini(&cause);
}

static void blame_nearest(ej_miss *miss, const ej_miss_list *history) {
    ej_fact_list nearest = {0}, facts;
    uint32_t least = UINT32_MAX;
    int64_t now_us = ej_store_now_us(); /* a time after this is from a clock that is wrong */
    EJ_EACH(earlier, *history) {
        bool is_concurrent = earlier->time_us > search_began_us && earlier->time_us <= now_us;
        if (is_concurrent || !ej_facts_read(earlier->facts, &miss->arena, &facts) ||
            !is_of_one_language(&facts, miss))
            continue;
        uint32_t far = distance(&facts, miss);
        if (far < least) nearest = facts;
        least = EJ_MIN(least, far);
    }
    if (least != UINT32_MAX) blame_changes(miss, &nearest);
}

void ej_miss_explain(ej_miss *miss, ej_context *context) {
    if (miss->is_explained) return;
    miss->is_explained = true;
    note_configuration(miss, &context->options);
    if (!ej_store_folder(context->store))
        ej_miss_blame(miss, EJ_MISS_UNCACHEABLE, "there is no cache to write to");
    if (miss->cause) return;
    ej_miss_list history;
    ej_diag diag;
    if (ej_store_get_misses(context->store, miss->kernel_name, &miss->arena, &history, &diag) !=
        EJ_OK)
        ej_miss_blame(miss, EJ_MISS_UNCACHEABLE, "emberjit %s", diag.message);
    blame_nearest(miss, &history);
    ej_miss_blame(miss, EJ_MISS_FIRST_USE, "the cache had not seen it");
}
