/* The tree is built from libyaml's events, because its own loader has no limit on depth and takes
 * quadratic time over deep input. An alias shares its anchor's node. */
#include "bundle/document.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

enum { MOST_DEPTH = 64, MOST_ANCHORS = 4096 };

typedef struct {
    const char *name;
    const ej_yaml *node;
} anchor;

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    ej_span text;
    ej_arena *arena;
    EJ_VEC(anchor) anchors;
} parsing;

static ej_status advance(parsing *p, ej_diag *diag) {
    yaml_event_delete(&p->event);
    if (yaml_parser_parse(&p->parser, &p->event)) return EJ_OK;
    if (p->parser.error == YAML_MEMORY_ERROR) return ej_heap_fail(diag);
    ej_yaml place = {.line = (uint32_t)p->parser.problem_mark.line + 1};
    if (p->parser.error == YAML_READER_ERROR)
        for (size_t i = 0; i < EJ_MIN(p->parser.problem_offset, p->text.size); i++)
            place.line += ((const char *)p->text.data)[i] == '\n';
    return EJ_YAML_FAIL(&place, "this is not YAML: %s", p->parser.problem);
}

static const char *keep(parsing *p, const yaml_char_t *text) {
    return text ? ej_arena_copy(p->arena, text, strlen((const char *)text) + 1) : NULL;
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const ej_yaml_item *)a)->key->text, ((const ej_yaml_item *)b)->key->text);
}

static ej_status take_node(parsing *p, uint32_t depth, const ej_yaml **taken, ej_diag *diag);

static ej_status take_items(parsing *p, uint32_t depth, ej_yaml *node, ej_diag *diag) {
    if (depth == MOST_DEPTH) return EJ_YAML_FAIL(node, "nesting is deeper than %d", MOST_DEPTH);
    EJ_TRY(advance(p, diag));
    while (p->event.type != YAML_SEQUENCE_END_EVENT && p->event.type != YAML_MAPPING_END_EVENT) {
        ej_yaml_item item = {0};
        if (node->kind == EJ_YAML_MAP) EJ_TRY(take_node(p, depth + 1, &item.key, diag));
        EJ_TRY(take_node(p, depth + 1, &item.value, diag));
        EJ_PUSH(p->arena, node->items, item);
    }
    if (node->kind != EJ_YAML_MAP || !node->items.count) return EJ_OK;
    ej_yaml_item *items = node->items.items;
    qsort(items, node->items.count, sizeof *items, by_key);
    for (uint32_t i = 1; i < node->items.count; i++)
        if (by_key(&items[i - 1], &items[i]) == 0)
            return EJ_YAML_FAIL(items[i].key, "the key `%s` is there twice", items[i].key->text);
    return EJ_OK;
}

static ej_status take_scalar(parsing *p, ej_yaml *node, ej_diag *diag) {
    const char *text = node->text =
        ej_arena_copy(p->arena, p->event.data.scalar.value, p->event.data.scalar.length + 1);
    if (strlen(text) != p->event.data.scalar.length) return EJ_YAML_FAIL(node, "text holds a NUL");
    bool is_null = p->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                   (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
    node->kind = is_null ? EJ_YAML_NULL : EJ_YAML_TEXT;
    return EJ_OK;
}

/* Starts at the node's first event, and ends at the one after its last. */
static ej_status take_node(parsing *p, uint32_t depth, const ej_yaml **taken, ej_diag *diag) {
    const yaml_event_t *event = &p->event;
    ej_yaml *node = EJ_NEW(p->arena, ej_yaml, 1);
    *node = (ej_yaml){EJ_YAML_NULL, (uint32_t)event->start_mark.line + 1, ""};
    *taken = node;
    if (event->type == YAML_ALIAS_EVENT) {
        const char *name = (const char *)event->data.alias.anchor;
        EJ_EACH(each, p->anchors) {
            if (strcmp(each->name, name) == 0) *taken = each->node;
        }
        return *taken == node ? EJ_YAML_FAIL(node, "there is no anchor `%s`", name)
                              : advance(p, diag);
    }
    const char *name;
    if (event->type == YAML_SCALAR_EVENT) {
        name = keep(p, event->data.scalar.anchor);
        EJ_TRY(take_scalar(p, node, diag));
    } else {
        bool is_map = event->type == YAML_MAPPING_START_EVENT;
        name =
            keep(p, is_map ? event->data.mapping_start.anchor : event->data.sequence_start.anchor);
        node->kind = is_map ? EJ_YAML_MAP : EJ_YAML_LIST;
        EJ_TRY(take_items(p, depth, node, diag));
    }
    if (name && p->anchors.count == MOST_ANCHORS)
        return EJ_YAML_FAIL(node, "there are more than %d anchors", MOST_ANCHORS);
    if (name) EJ_PUSH(p->arena, p->anchors, (anchor){name, node});
    return advance(p, diag);
}

static ej_status take_document(parsing *p, const ej_yaml **root, ej_diag *diag) {
    EJ_TRY(advance(p, diag));
    EJ_TRY(advance(p, diag));
    if (p->event.type != YAML_DOCUMENT_START_EVENT)
        return EJ_YAML_FAIL(&(ej_yaml){.line = 1}, "it is empty");
    EJ_TRY(advance(p, diag));
    EJ_TRY(take_node(p, 0, root, diag));
    EJ_TRY(advance(p, diag));
    while (p->event.type != YAML_STREAM_END_EVENT) { /* a closing `---` begins an empty one */
        const ej_yaml *further;
        EJ_TRY(advance(p, diag));
        EJ_TRY(take_node(p, 0, &further, diag));
        if (further->kind != EJ_YAML_NULL) return EJ_YAML_FAIL(further, "a second document begins");
        EJ_TRY(advance(p, diag));
    }
    return EJ_OK;
}

typedef struct {
    parsing *parsing;
    const ej_yaml **root;
    ej_diag *diag;
    ej_status status;
} request;

static void serve(void *user) {
    request *r = user;
    r->status = take_document(r->parsing, r->root, r->diag);
}

ej_status ej_yaml_parse(ej_span text, ej_arena *arena, const ej_yaml **root, ej_diag *diag) {
    parsing p = {.text = text, arena};
    if (!yaml_parser_initialize(&p.parser)) return ej_heap_fail(diag);
    yaml_parser_set_input_string(&p.parser, text.size ? text.data : "", text.size);
    request r = {&p, root, diag};
    ej_status status = ej_heap_guard(serve, &r, diag) ?: r.status;
    yaml_event_delete(&p.event);
    yaml_parser_delete(&p.parser);
    return status;
}

const ej_yaml *ej_yaml_find(const ej_yaml *map, const char *key) {
    if (!map || map->kind != EJ_YAML_MAP || !map->items.count) return NULL;
    const ej_yaml_item *found = bsearch(&(ej_yaml_item){&(ej_yaml){.text = key}}, map->items.items,
                                        map->items.count, sizeof *found, by_key);
    return found ? found->value : NULL;
}

ej_status ej_yaml_require(const ej_yaml *map, const char *key, ej_yaml_kind kind,
                          const ej_yaml **value, ej_diag *diag) {
    static const char *const kinds[] = {"empty", "text", "a list", "a mapping"};
    if (!(*value = ej_yaml_find(map, key))) return EJ_YAML_FAIL(map, "`%s` is missing", key);
    if ((*value)->kind == kind) return EJ_OK;
    return EJ_YAML_FAIL(*value, "`%s` must be %s, but is %s", key, kinds[kind],
                        kinds[(*value)->kind]);
}

ej_status ej_yaml_optional(const ej_yaml *map, const char *key, ej_yaml_kind kind,
                           const ej_yaml **value, ej_diag *diag) {
    static const ej_yaml empty = {.text = ""};
    *value = ej_yaml_find(map, key) ?: &empty;
    return (*value)->kind == EJ_YAML_NULL ? EJ_OK : ej_yaml_require(map, key, kind, value, diag);
}

ej_status ej_yaml_count(const ej_yaml *node, const char *what, uint64_t most, uint64_t *count,
                        ej_diag *diag) {
    const char *text = node->text;
    errno = 0;
    *count = strtoull(text, NULL, 10);
    if (*text && !text[strspn(text, "0123456789")] && !errno && *count <= most) return EJ_OK;
    return EJ_YAML_FAIL(node, "%s must be a number from 0 to %" PRIu64 ", but is `%s`", what, most,
                        text);
}
