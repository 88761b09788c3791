/* YAML, and so JSON too, as a tree in an arena. Every scalar is text. */
#ifndef EJ_BUNDLE_DOCUMENT_H
#define EJ_BUNDLE_DOCUMENT_H

#include "base/arena.h"
#include "base/diag.h"

enum { EJ_MAX_DOCUMENT_BYTES = 16 << 20 }; /* about 100 bytes a port, with its semantics */

typedef enum { EJ_YAML_NULL, EJ_YAML_TEXT, EJ_YAML_LIST, EJ_YAML_MAP } ej_yaml_kind;

typedef struct ej_yaml ej_yaml;
typedef struct {
    const ej_yaml *key, *value; /* a list has no keys */
} ej_yaml_item;

struct ej_yaml {
    ej_yaml_kind kind;
    uint32_t line;
    const char *text;           /* empty, for a list or a map */
    EJ_VEC(ej_yaml_item) items; /* a map's are sorted by key */
};

/* Reads the one document of `text`. A failure's message starts with its line. */
ej_status ej_yaml_parse(ej_span text, ej_arena *arena, const ej_yaml **root, ej_diag *diag);

/* NULL unless `map` is a map with that key. `map` may be NULL. */
const ej_yaml *ej_yaml_find(const ej_yaml *map, const char *key);

/* Fails unless the key is there with a value of that kind. */
ej_status ej_yaml_require(const ej_yaml *map, const char *key, ej_yaml_kind kind,
                          const ej_yaml **value, ej_diag *diag);

/* Likewise for a list or a map, but one that is null or absent is empty. */
ej_status ej_yaml_optional(const ej_yaml *map, const char *key, ej_yaml_kind kind,
                           const ej_yaml **value, ej_diag *diag);

/* A decimal number from 0 to `most`. `what` names it in a message. */
ej_status ej_yaml_count(const ej_yaml *node, const char *what, uint64_t most, uint64_t *count,
                        ej_diag *diag);

/* Gives EJ_ERROR_ARGUMENT, with the node's line before the message. */
#define EJ_YAML_FAIL(node, format, ...)                                                 \
    (ej_fail(diag, EJ_ERROR_ARGUMENT, "line %u: " format, (node)->line, ##__VA_ARGS__), \
     EJ_ERROR_ARGUMENT)

#endif
