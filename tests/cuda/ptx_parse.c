/* Reads PTX into instructions with resolved operands. It refuses whatever it does not know, but
 * does not check types: that is left to ptxas. */
#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/ptx.h"

typedef struct {
    const char *name;
    uint32_t range; /* of numbered registers */
    ptx_operand value;
    ptx_space space;
    ptx_function *function;
} symbol;

typedef struct {
    const char *name;
    uint32_t instruction, operand;
} label;

typedef struct {
    const char *name;
    ptx_type type;
    uint32_t alignment, size;
} declaration;

typedef struct {
    const char *rest;
    char token[512];
    uint32_t line, token_line, frame_top;
    ptx_module *module;
    ej_arena *arena;
    ptx_function *function;
    EJ_VEC(symbol) symbols; /* innermost last */
    EJ_VEC(label) labels, jumps;
    EJ_VEC(ptx_operand) operands;
    const char *problem;
    jmp_buf failed;
} parser;

#define AS_TEXT(name) #name,
#define AS_ROW(name, ...) {#name, __VA_ARGS__},
static const char *const modifier_names[] = {PTX_MODIFIERS(AS_TEXT) NULL};
static const char *const special_names[] = {PTX_SPECIALS(AS_TEXT) NULL};
static const struct {
    const char *name;
    char how;
    uint32_t least, most;
    uint64_t modifiers;
} ops[] = {PTX_OPS(AS_ROW)};

// clang-format off
/* The index is the set of LESS, EQUAL, GREATER and UNORDERED that satisfies it. */
static const char *const relation_names[] = {"", "lt", "eq", "le", "gt", "ne", "ge", "num", "nan",
    "ltu", "equ", "leu", "gtu", "neu", "geu", NULL};
static const char *const unsigned_relation_names[] = {"", "lo", "", "ls", "hi", "", "hs", NULL};
static const char *const space_names[] = {"", "global", "shared", "local", "param", NULL};
/* These change nothing where memory is sequentially consistent and operands are counted. */
static const char *const hint_names[] = {"v2", "v4", "v8", "weak", "volatile", "relaxed", "acquire",
    "release", "acq_rel", "sc", "cta", "gl", "gpu", "sys", "ca", "cg", "cs", "lu", "cv", "wb", "wt",
    "noftz", NULL};
// clang-format on

static int index_of(const char *const *names, const char *name) {
    for (int i = 0; names[i]; i++)
        if (*names[i] == *name && strcmp(names[i], name) == 0) return i;
    return -1;
}

__attribute__((noreturn, format(printf, 2, 3))) static void fail(parser *p, const char *format,
                                                                 ...) {
    char text[700];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    p->problem = ej_arena_format(p->arena, "PTX line %u: %s", p->token_line, text);
    longjmp(p->failed, 1);
}

static bool is_word_char(char c) { return isalnum((unsigned char)c) || (c && strchr("_$%.", c)); }

/* A token is a word with its dots, a string, or one character. */
static void advance(parser *p) {
    const char *c = p->rest;
    p->token_line = p->line;
    for (;; c++) {
        if (c[0] == '/' && c[1] == '/') c = strchrnul(c, '\n');
        if (!isspace((unsigned char)*c)) break;
        p->line += *c == '\n';
    }
    const char *end = c;
    while (is_word_char(*end) || (end[0] == ':' && end[1] == ':')) end += *end == ':' ? 2 : 1;
    if (*c == '"') end = strchrnul(c + 1, '"');
    if (*end && (end == c || *c == '"')) end++;
    if (end - c >= (ptrdiff_t)sizeof p->token) fail(p, "a token is too long");
    *(char *)mempcpy(p->token, c, end - c) = 0;
    p->rest = end;
}

static bool is(const parser *p, const char *text) {
    return *p->token == *text && strcmp(p->token, text) == 0;
}

static bool accept(parser *p, const char *text) {
    if (!is(p, text)) return false;
    advance(p);
    return true;
}

static void expect(parser *p, const char *text) {
    if (!accept(p, text)) fail(p, "expected '%s', found '%s'", text, p->token);
}

static char *take_word(parser *p) {
    if (!is_word_char(*p->token)) fail(p, "expected a name, found '%s'", p->token);
    char *word = ej_arena_copy(p->arena, p->token, strlen(p->token) + 1);
    advance(p);
    return word;
}

/* A literal float is converted if `type` is a float of another width. */
static uint64_t take_number(parser *p, const ptx_type *type) {
    bool is_negative = accept(p, "-");
    const char *text = p->token;
    char form = text[0] == '0' ? tolower(text[1]) : 0, *end;
    bool is_bits = form == 'f' || form == 'd', is_decimal = strchr(text, '.');
    uint64_t value = is_bits ? strtoull(text + 2, &end, 16) : strtoull(text, &end, 0);
    if (is_decimal ||
        (is_bits && type && type->is_float && type->bits != (form == 'f' ? 32 : 64))) {
        union {
            uint64_t bits;
            float narrow;
            double wide;
        } literal = {value};
        double real = is_decimal ? strtod(text, &end) : form == 'f' ? literal.narrow : literal.wide;
        if (!type) fail(p, "expected an integer, found '%s'", text);
        value = ptx_float_bits(type, is_negative ? -real : real);
    } else if (is_negative) {
        value = is_bits ? value ^ 1ULL << (form == 'f' ? 31 : 63) : -value;
    }
    if (!isdigit(*text) || (*end && *end != 'U')) fail(p, "expected a number, found '%s'", text);
    advance(p);
    return value;
}

static bool read_type(const char *name, ptx_type *type) {
    bool is_predicate = strcmp(name, "pred") == 0;
    if (!is_predicate && !(*name && strchr("bsuf", *name) && isdigit(name[1]))) return false;
    char *end = "";
    long bits = is_predicate ? 1 : strtol(name + 1, &end, 10);
    if (bits > 64 || (*end && strcmp(end, "x2") != 0)) return false;
    *type = (ptx_type){~0ULL >> (64 - bits), (uint64_t)(*name == 's') << (bits - 1), bits,
                       *end ? 2 : 1, *name == 'f'};
    return true;
}

static const symbol *find_symbol(const parser *p, const char *name, uint32_t *number) {
    size_t stem = strlen(name);
    while (stem && isdigit(name[stem - 1])) stem--;
    uint32_t suffix = strtoul(name + stem, NULL, 10);
    for (uint32_t i = p->symbols.count; i--;) {
        const symbol *each = &p->symbols.items[i];
        *number = each->range ? suffix : 0;
        if (each->range ? name[stem] && suffix < each->range && !strncmp(each->name, name, stem) &&
                              !each->name[stem]
                        : strcmp(each->name, name) == 0)
            return each;
    }
    return NULL;
}

static void parse_registers(parser *p) {
    ptx_type type;
    if (!read_type(take_word(p) + 1, &type)) fail(p, "unknown type of register");
    do {
        symbol added = {take_word(p), .value.reg = p->function->registers};
        if (accept(p, "<")) {
            added.range = take_number(p, NULL);
            expect(p, ">");
        }
        p->function->registers += EJ_MAX(added.range, 1);
        EJ_PUSH(p->arena, p->symbols, added);
    } while (accept(p, ","));
}

static declaration parse_declaration(parser *p) {
    declaration made = {0};
    while (*p->token == '.') {
        const char *word = take_word(p) + 1;
        if (strcmp(word, "align") == 0) {
            uint32_t alignment = take_number(p, NULL);
            if (!made.type.bits) made.alignment = alignment; /* else it is a pointer's target's */
        } else if (!read_type(word, &made.type) && strcmp(word, "ptr") != 0 &&
                   index_of(space_names, word) < 0) {
            fail(p, "unknown attribute .%s", word);
        }
    }
    made.name = take_word(p);
    made.size = made.type.bits / 8 * made.type.lanes;
    if (!made.size) fail(p, "%s has no type", made.name);
    if (!made.alignment) made.alignment = made.size;
    while (accept(p, "[")) {
        made.size *= is(p, "]") ? 0 : take_number(p, NULL);
        expect(p, "]");
    }
    return made;
}

/* A kernel's parameter, or anything in a frame. */
static ptx_extent parse_placed(parser *p, bool is_kernel_parameter) {
    declaration variable = parse_declaration(p);
    uint32_t *top = is_kernel_parameter ? &p->function->parameter_bytes : &p->frame_top;
    uint32_t offset = ej_align_up(*top, variable.alignment);
    *top = offset + variable.size;
    p->function->frame_bytes = EJ_MAX(p->function->frame_bytes, p->frame_top);
    symbol added = {variable.name, 0, {offset, REG_FRAME}, SPACE_LOCAL};
    if (is_kernel_parameter)
        added = (symbol){variable.name, 0, {PARAM_START + offset}, SPACE_PARAM};
    EJ_PUSH(p->arena, p->symbols, added);
    return (ptx_extent){offset, variable.size};
}

static void parse_shared(parser *p) {
    declaration variable = parse_declaration(p);
    EJ_PUSH(p->arena, p->module->shared, (ptx_extent){variable.alignment, variable.size});
    uint64_t address = ((uint64_t)p->module->shared.count << SHARED_SHIFT) + variable.alignment;
    if (address >= LOCAL_START) fail(p, "the double has no room for more shared variables");
    EJ_PUSH(p->arena, p->symbols, (symbol){variable.name, 0, {address}, SPACE_SHARED});
}

static uint64_t parse_initial_value(parser *p, const ptx_type *type) {
    if (isdigit(*p->token) || is(p, "-")) return take_number(p, type);
    bool is_wrapped = accept(p, "generic") && accept(p, "(");
    uint32_t number;
    const symbol *named = find_symbol(p, take_word(p), &number);
    if (!named || named->space != SPACE_GLOBAL) fail(p, "an initialiser names no global");
    if (is_wrapped) expect(p, ")");
    return named->value.add + (accept(p, "+") ? take_number(p, NULL) : 0);
}

static void parse_global(parser *p) {
    declaration variable = parse_declaration(p);
    ptx_global global = {memory_reserve(variable.size, variable.alignment), variable.size,
                         ej_arena_alloc(p->arena, variable.size)};
    EJ_PUSH(p->arena, p->module->globals, global);
    EJ_PUSH(p->arena, p->symbols, (symbol){variable.name, 0, {global.address}, SPACE_GLOBAL});
    if (!accept(p, "=")) return;
    bool is_list = accept(p, "{");
    size_t offset = 0, width = variable.type.bits / 8;
    do {
        uint64_t value = parse_initial_value(p, &variable.type);
        if (offset + width > global.size) fail(p, "%s has too many values", variable.name);
        memcpy(global.bytes + offset, &value, width);
        offset += width;
    } while (is_list && accept(p, ","));
    if (is_list) expect(p, "}");
}

static bool read_special(char *name, uint64_t *special) {
    char *axis = strchrnul(name, '.');
    *special = *axis ? axis[1] - 'x' : 0;
    *axis = 0;
    int index = index_of(special_names, name + 1);
    bool is_known = index >= 0 && *special < 3;
    *special += 3 * index;
    return is_known;
}

static ptx_operand parse_named(parser *p, ptx_instruction *made) {
    uint32_t number;
    const symbol *named = find_symbol(p, p->token, &number);
    ptx_operand value = {0};
    if (!named) {
        char *name = take_word(p);
        if (made->op == OP_bra || made->op == OP_brx || made->op == OP_targets)
            EJ_PUSH(p->arena, p->jumps, (label){name, p->function->code.count, p->operands.count});
        else if ((made->op == OP_mov || made->op == OP_cvt) && read_special(name, &value.add))
            made->op = OP_special;
        else
            fail(p, "unknown name %s", name);
        return value;
    }
    advance(p);
    value = (ptx_operand){named->value.add, named->value.reg + number};
    if (named->function) {
        if (made->op != OP_call) fail(p, "the double does not take the addresses of functions");
        EJ_PUSH(p->arena, p->function->callees, named->function);
        made->callee = p->operands.count;
    }
    if (named->space == SPACE_SHARED)
        EJ_PUSH(p->arena, p->function->shared, (uint32_t)(value.add >> SHARED_SHIFT) - 1);
    if (!made->space && made->op >= OP_ld && made->op <= OP_red)
        value.add += ptx_window(named->space);
    return value;
}

static void parse_operand(parser *p, ptx_instruction *made) {
    const char *closer = accept(p, "{") ? "}" : accept(p, "(") ? ")" : accept(p, "[") ? "]" : NULL;
    if (closer) {
        if (accept(p, closer)) return;
        do parse_operand(p, made);
        while (accept(p, ","));
        expect(p, closer);
        return;
    }
    ptx_operand value = {accept(p, "!")};
    if (isdigit(*p->token) || is(p, "-"))
        value.add += take_number(p, made->op == OP_cvt ? &made->from : &made->type);
    else if (accept(p, "_"))
        value.reg = REG_SINK;
    else if (accept(p, "WARP_SZ"))
        value.add = 32;
    else {
        ptx_operand named = parse_named(p, made);
        value = (ptx_operand){value.add + named.add, named.reg};
    }
    if (accept(p, "+")) value.add += take_number(p, NULL);
    EJ_PUSH(p->arena, p->operands, value);
    if (accept(p, "|")) parse_operand(p, made);
}

static void parse_operands(parser *p, ptx_instruction *made) {
    p->operands.count = 0;
    if (!is(p, ";")) parse_operand(p, made);
    made->outs = p->operands.count;
    while (accept(p, ",")) parse_operand(p, made);
    expect(p, ";");
    made->line = p->token_line;
    made->count = p->operands.count;
    made->operands = EJ_NEW(p->arena, ptx_operand, EJ_MAX(made->count, made->outs + 4));
    for (uint32_t i = 0; i < made->count; i++) made->operands[i] = p->operands.items[i];
}

static bool read_modifier(ptx_instruction *made, char *word) {
    *strchrnul(word, ':') = 0; /* as in shared::cta */
    int index;
    if (read_type(word, &made->from)) {
        if (made->type.bits) /* a second type */
            return made->op == OP_cvt || made->op == OP_add || made->op == OP_sub ||
                   made->op == OP_fma;
        made->type = made->from;
    } else if (made->op == OP_setp && ((index = index_of(relation_names, word)) > 0 ||
                                       (index = index_of(unsigned_relation_names, word)) > 0)) {
        made->relation = index;
    } else if ((index = index_of(space_names, strcmp(word, "const") ? word : "global")) > 0) {
        made->space = index;
    } else if ((index = index_of(modifier_names, word)) >= 0) {
        made->modifiers |= 1ULL << index;
        return ops[made->op].modifiers >> index & 1;
    } else {
        return ops[made->op].how == '-' && index_of(hint_names, word) >= 0;
    }
    return true;
}

static void parse_instruction(parser *p, const char *name, ptx_operand guard) {
    char buffer[sizeof p->token], *words = buffer;
    snprintf(buffer, sizeof buffer, "%s", name);
    const char *stem = strsep(&words, ".");
    ptx_instruction made = {.guard = guard};
    while (made.op < EJ_COUNT_OF(ops) && strcmp(ops[made.op].name, stem) != 0) made.op++;
    bool is_known = made.op < EJ_COUNT_OF(ops);
    while (is_known && words) is_known = read_modifier(&made, strsep(&words, "."));
    if (!is_known) fail(p, "the double does not know the instruction %s", name);
    p->module->has_cached_loads |= (made.modifiers & M(nc)) != 0;
    ptx_op op = made.op;
    parse_operands(p, &made);
    if (made.op == OP_mov && made.count > 2) made.op = made.outs > 1 ? OP_unpack : OP_pack;
    bool computes = made.op == op && ops[op].how != '-';
    if (computes) made.compute = ptx_computation(&made, ops[op].how);
    if (made.count < ops[op].least || made.count > ops[op].most || (computes && !made.compute) ||
        (op >= OP_ld && op <= OP_red && made.type.bits < 8) ||
        (op == OP_call && made.operands[made.callee].reg))
        fail(p, "the double does not know this form of %s", name);
    if (op == OP_call) made.operands[made.callee].add = (uintptr_t)EJ_LAST(p->function->callees);
    EJ_PUSH(p->arena, p->function->code, made);
}

static void parse_statement(parser *p) {
    if (accept(p, "{")) {
        uint32_t symbols = p->symbols.count, frame_top = p->frame_top;
        while (!accept(p, "}")) parse_statement(p);
        p->symbols.count = symbols;
        p->frame_top = frame_top;
    } else if (accept(p, ".branchtargets")) {
        ptx_instruction made = {.op = OP_targets};
        parse_operands(p, &made);
        EJ_PUSH(p->arena, p->function->code, made);
    } else if (*p->token == '.') {
        if (accept(p, ".reg"))
            parse_registers(p);
        else if (accept(p, ".local"))
            p->function->local_bytes += parse_placed(p, false).size;
        else if (accept(p, ".param"))
            parse_placed(p, false);
        else if (accept(p, ".shared"))
            parse_shared(p);
        else if (accept(p, ".pragma"))
            advance(p);
        else
            fail(p, "the double does not know the directive %s", p->token);
        expect(p, ";");
    } else {
        ptx_operand guard = {1};
        if (accept(p, "@")) {
            guard.add = accept(p, "!");
            guard.reg = parse_named(p, &(ptx_instruction){0}).reg;
        }
        const char *name = take_word(p);
        if (accept(p, ":"))
            EJ_PUSH(p->arena, p->labels, (label){name, p->function->code.count});
        else
            parse_instruction(p, name, guard);
    }
}

static int compare_labels(const void *a, const void *b) {
    return strcmp(((const label *)a)->name, ((const label *)b)->name);
}

static void parse_body(parser *p) {
    p->labels.count = p->jumps.count = 0;
    EJ_PUSH(p->arena, p->labels, (label){""});
    parse_statement(p);
    EJ_PUSH(p->arena, p->function->code, (ptx_instruction){.op = OP_ret, .guard = {1}});
    qsort(p->labels.items, p->labels.count, sizeof(label), compare_labels);
    for (uint32_t i = 1; i < p->labels.count; i++)
        if (!compare_labels(&p->labels.items[i - 1], &p->labels.items[i]))
            fail(p, "the label %s is defined twice", p->labels.items[i].name);
    EJ_EACH(jump, p->jumps) {
        label *to = bsearch(jump, p->labels.items, p->labels.count, sizeof(label), compare_labels);
        if (!to) fail(p, "unknown label %s", jump->name);
        p->function->code.items[jump->instruction].operands[jump->operand].add = to->instruction;
    }
}

static void parse_parameters(parser *p) {
    if (!accept(p, "(") || accept(p, ")")) return;
    do {
        expect(p, ".param");
        EJ_PUSH(p->arena, p->function->parameters, parse_placed(p, p->function->is_entry));
    } while (accept(p, ","));
    expect(p, ")");
}

static void parse_function_directive(parser *p) {
    bool is_exact = is(p, ".reqntid");
    if (accept(p, ".reqntid") || accept(p, ".maxntid")) {
        uint32_t block[3] = {1, 1, 1}, axis = 0;
        do block[axis++] = take_number(p, NULL);
        while (axis < 3 && accept(p, ","));
        p->function->max_threads = EJ_MIN(block[0] * block[1] * block[2], MAX_BLOCK_THREADS);
        if (is_exact) memcpy(p->function->exact_block, block, sizeof block);
    } else if (accept(p, ".minnctapersm") || accept(p, ".maxnreg")) {
        take_number(p, NULL);
    } else {
        expect(p, ".noreturn");
    }
}

static void parse_function(parser *p, bool is_entry) {
    ptx_function header = {.is_entry = is_entry, .registers = FIRST_REG};
    uint32_t symbols = p->symbols.count, number;
    p->function = &header;
    p->frame_top = 0;
    parse_parameters(p);
    header.name = take_word(p);
    const symbol *declared = find_symbol(p, header.name, &number);
    ptx_function *function = declared ? declared->function : NULL;
    if (!function) {
        function = EJ_NEW(p->arena, ptx_function, 1);
        EJ_PUSH(p->arena, p->module->functions, function);
    }
    if (function->code.count) fail(p, "%s is defined twice", header.name);
    *function = header;
    p->function = function;
    symbol itself = {header.name, .function = function};
    EJ_PUSH(p->arena, p->symbols, itself);
    parse_parameters(p);
    uint32_t limit = p->module->version >= 81 ? 32764 : 4096;
    if (function->parameter_bytes > limit)
        fail(p, "%s has over %u bytes of parameters", header.name, limit);
    while (*p->token == '.') parse_function_directive(p);
    if (!accept(p, ";")) parse_body(p);
    p->symbols.count = symbols;
    EJ_PUSH(p->arena, p->symbols, itself);
}

/* Finds whether a function can call itself, and the shared memory of all that it can call. */
static void follow_calls(parser *p, ptx_function *root) {
    EJ_VEC(ptx_function *) reached = {0};
    bool *is_counted = EJ_NEW(p->arena, bool, p->module->shared.count);
    EJ_PUSH(p->arena, reached, root);
    for (uint32_t i = 0; i < reached.count; i++) {
        EJ_EACH(index, reached.items[i]->shared) {
            if (!is_counted[*index]) root->shared_bytes += p->module->shared.items[*index].size;
            is_counted[*index] = true;
        }
        EJ_EACH(callee, reached.items[i]->callees) {
            if (!(*callee)->code.count) fail(p, "unresolved function %s", (*callee)->name);
            root->is_recursive |= *callee == root;
            bool is_new = true;
            EJ_EACH(known, reached) is_new &= *known != *callee;
            if (is_new) EJ_PUSH(p->arena, reached, *callee);
        }
    }
    if (root->shared_bytes > BLOCK_SHARED_BYTES)
        fail(p, "%s uses too much shared memory", root->name);
    if (root->local_bytes > 512 << 10) fail(p, "%s uses too much local memory", root->name);
}

static void parse_module(parser *p) {
    advance(p);
    expect(p, ".version");
    char *minor;
    p->module->version = 10 * strtol(take_word(p), &minor, 10);
    p->module->version += *minor ? strtol(minor + 1, NULL, 10) : 0;
    expect(p, ".target");
    if (strncmp(p->token, "sm_", 3) != 0) fail(p, "unknown target %s", p->token);
    p->module->target = strtol(take_word(p) + 3, NULL, 10);
    expect(p, ".address_size");
    expect(p, "64");
    while (*p->token) {
        if (accept(p, ".visible") || accept(p, ".weak") || accept(p, ".extern")) continue;
        if (accept(p, ".entry"))
            parse_function(p, true);
        else if (accept(p, ".func"))
            parse_function(p, false);
        else {
            if (accept(p, ".shared"))
                parse_shared(p);
            else if (accept(p, ".global") || accept(p, ".const"))
                parse_global(p);
            else
                fail(p, "the double does not know the directive %s", p->token);
            expect(p, ";");
        }
    }
    EJ_EACH(each, p->module->functions) follow_calls(p, *each);
}

const char *ptx_parse(const char *text, ptx_module *module) {
    parser *p = EJ_NEW(&module->arena, parser, 1);
    *p = (parser){text, .line = 1, .module = module, .arena = &module->arena};
    if (!setjmp(p->failed)) parse_module(p);
    return p->problem;
}
