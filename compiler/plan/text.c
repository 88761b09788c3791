/* The text of a plan has a line for each node that has choices:
 *
 *     kernel saxpy  # for avx2
 *     for 2 threads=any lanes=8 whole=1  # line 3
 *       load 3 form=contiguous  # x, line 4
 *     func 1  # spring, on 8 lanes
 *       if 0 skip_then=1  # line 9
 *
 * A line starts with an op and the node's number in its function. Indentation and comments are only
 * for the reader. So are the lines `repeat` and `block`, which show the tree of tasks. A text that
 * is given back may leave out any choice. */
#include "compiler/plan/text.h"

#include <string.h>

#include "base/diag.h"

/* ---- Printing ---- */

typedef struct {
    const ej_plan *plan;
    const ej_function_plan *function;
    ej_bytes *out;
} printer;

static void print_comment(const printer *p, const ej_node *node) {
    const ej_module *module = p->plan->module;
    ej_bytes_format(p->out, "  # ");
    if (ej_op_has(node->op, EJ_ACCESS)) {
        const ej_node *storage = ej_access_storage(node);
        ej_bytes_format(p->out, "%s, ",
                        storage->op == EJ_OP_ARRAY ? module->leaves.items[storage->leaf].path
                                                   : "a variable");
    }
    ej_bytes_format(p->out, "line %u", module->locations.items[node->location].line);
    EJ_EACH(task, p->plan->split.plans)
        if (task->loop == node && task->reason) ej_bytes_format(p->out, "; %s", task->reason);
}

static void print_region(const printer *p, const ej_region *region, int depth) {
    EJ_EACH(item, *region) {
        const ej_node *node = *item;
        const ej_node_plan *own =
            ej_op_has_plan(node->op) ? ej_plan_of(p->plan, p->function, node) : NULL;
        bool is_shown = own && own->chosen;
        if (ej_node_spans_tasks(node)) {
            is_shown = true;
            ej_bytes_format(p->out, "%*s%s", 2 * depth, "",
                            ej_node_is_repeat(node) ? "repeat" : "block");
            print_comment(p, node);
            ej_bytes_format(p->out, "\n");
        } else if (is_shown) {
            ej_bytes_format(p->out, "%*s%s %u", 2 * depth, "", ej_ops[node->op].name,
                            p->plan->numbers[node->id]);
            for (ej_choice choice = 0; choice < EJ_CHOICE_COUNT; choice++) {
                if (!(own->chosen >> choice & 1)) continue;
                ej_bytes_format(p->out, " %s=", ej_choice_name(choice));
                ej_choice_format(choice, ej_choice_value(own, choice), p->out);
            }
            print_comment(p, node);
            ej_bytes_format(p->out, "\n");
        }
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            print_region(p, &node->regions[i], depth + is_shown);
    }
}

void ej_plan_print(const ej_plan *plan, ej_bytes *out) {
    for (uint32_t i = 0; i < plan->functions.count; i++) {
        const ej_function_plan *function = plan->functions.items[i];
        if (i)
            ej_bytes_format(out, "func %u  # %s, on %u lane%s\n", i, function->func->name,
                            function->lanes, function->lanes > 1 ? "s" : "");
        else
            ej_bytes_format(out, "kernel %s  # for %s\n", function->func->name, plan->target->name);
        print_region(&(printer){plan, function, out}, &function->func->body, i > 0);
    }
}

/* ---- Parsing ---- */

bool ej_plan_word_is(ej_span word, const char *text) {
    return word.size == strlen(text) && memcmp(word.data, text, word.size) == 0;
}

bool ej_plan_parse_number(ej_span word, uint32_t *number) {
    uint64_t value = 0;
    for (size_t i = 0; i < word.size; i++) {
        char digit = ((const char *)word.data)[i];
        if (digit < '0' || digit > '9' || value > UINT32_MAX) return false;
        value = 10 * value + (uint64_t)(digit - '0');
    }
    *number = (uint32_t)value;
    return word.size && value <= UINT32_MAX;
}

typedef struct {
    const char *next;
    const char *kernel_name;
    ej_arena *arena;
    ej_forced_choices *forced;
    ej_diag *diag;
    uint32_t line, function;
    bool has_kernel, is_wanted;
} parser;

/* The next word of this line, which is empty at its end. An `=` ends a word, and is passed over. */
static ej_span take_word(parser *p) {
    p->next += strspn(p->next, " \t\r");
    ej_span word = {p->next, strcspn(p->next, " \t\r\n#=")};
    p->next += word.size;
    if (word.size && *p->next == '=') p->next++;
    return word;
}

static ej_status expected(const parser *p, const char *what, ej_span word) {
    return ej_fail(p->diag, EJ_ERROR_ARGUMENT, "line %u of the plan needs %s, but has '%.*s'",
                   p->line, what, (int)EJ_MIN(word.size, 80), (const char *)word.data);
}

static ej_status parse_choices(parser *p, ej_op op) {
    ej_forced_choice forced = {.function = p->function, .op = op, .line = p->line};
    ej_span word = take_word(p);
    if (!ej_plan_parse_number(word, &forced.number)) return expected(p, "a node's number", word);
    while ((word = take_word(p)).size) {
        for (forced.choice = 0; !ej_plan_word_is(word, ej_choice_name(forced.choice));)
            if (++forced.choice == EJ_CHOICE_COUNT) return expected(p, "a choice's name", word);
        word = take_word(p);
        if (!ej_choice_parse(forced.choice, word, &forced.value))
            return expected(
                p, ej_arena_format(p->arena, "a value of `%s`", ej_choice_name(forced.choice)),
                word);
        if (p->is_wanted) EJ_PUSH(p->arena, *p->forced, forced);
    }
    return EJ_OK;
}

static ej_status parse_line(parser *p) {
    ej_span word = take_word(p);
    if (!word.size) return EJ_OK;
    if (ej_plan_word_is(word, "kernel")) {
        word = take_word(p);
        p->has_kernel = true;
        p->is_wanted = p->kernel_name && ej_plan_word_is(word, p->kernel_name);
        p->function = 0;
        return word.size ? EJ_OK : expected(p, "a kernel's name", word);
    }
    if (!p->has_kernel) return expected(p, "`kernel NAME` first", word);
    if (ej_plan_word_is(word, "func")) {
        word = take_word(p);
        return ej_plan_parse_number(word, &p->function) ? EJ_OK : expected(p, "a number", word);
    }
    if (ej_plan_word_is(word, "repeat") || ej_plan_word_is(word, "block")) return EJ_OK;
    for (int op = 0; op < EJ_OP_COUNT; op++)
        if (ej_op_has_plan((ej_op)op) && ej_plan_word_is(word, ej_ops[op].name))
            return parse_choices(p, (ej_op)op);
    return expected(p, "kernel, func, for, if, load, store or atomic", word);
}

ej_status ej_plan_parse(const char *text, const char *kernel_name, ej_arena *arena,
                        ej_forced_choices *forced, ej_diag *diag) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    parser p = {text, kernel_name, arena, forced, diag};
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        p.next += strlen(byte_order_mark);
    for (p.line = 1; *p.next; p.line++) {
        EJ_TRY(parse_line(&p));
        p.next += strspn(p.next, " \t\r");
        ej_span rest = {p.next, strcspn(p.next, "\n")};
        if (rest.size && *p.next != '#') return expected(&p, "to end", rest);
        p.next += rest.size + (p.next[rest.size] == '\n');
    }
    return EJ_OK;
}
