/* Prints a module as kernel text. Funcs go inside the kernel, where its parameters are in scope.
 * Nodes are named by a letter for their kind and a number, counted afresh in each function. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/ir/literals.h"
#include "compiler/ir/table.h"
#include "compiler/text/print_survey.h"
#include "compiler/text/syntax.h"
#include "compiler/text/text.h"

typedef struct {
    const ej_module *module;
    ej_bytes *out;
    ej_arena arena;
    const ej_node_display *displays;
    const char **leaf_names, **func_names;
    uint32_t *numbers; /* by node id */
    uint32_t next_number;
    int indent;
} printer;

static void put(printer *pr, const char *text) { ej_bytes_append(pr->out, text, strlen(text)); }
static void put_separator(printer *pr, uint32_t index) { put(pr, index ? ", " : ""); }
static void start_line(printer *pr) { ej_bytes_format(pr->out, "%*s", 4 * pr->indent, ""); }

static void print_string(printer *pr, const char *text) {
    put(pr, "\"");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '"' || *c == '\\')
            ej_bytes_format(pr->out, "\\%c", *c);
        else if (*c < ' ' || *c >= 0x7f)
            ej_bytes_format(pr->out, "\\x%02x", *c);
        else
            ej_bytes_append(pr->out, c, 1);
    }
    put(pr, "\"");
}

/* ---- Names ---- */

static bool could_name_a_node(const char *name) {
    return strchr("iptv", name[0]) && name[1] && !name[1 + strspn(name + 1, "0123456789")];
}

static bool could_name_a_builtin(const char *name) {
    for (int op = 0; op < EJ_OP_COUNT; op++)
        if (strcmp(name, ej_ops[op].name) == 0) return true;
    ej_op update;
    return ej_syntax_find_update(name, &update) || ej_dtype_named(name);
}

/* A name like `wanted` that is neither reserved nor `taken`, which it joins. */
static const char *new_name(printer *pr, ej_table *taken, const char *wanted,
                            bool (*is_reserved)(const char *name)) {
    bool needs_prefix = !wanted[0] || ej_syntax_is_digit(wanted[0]);
    char *stem = ej_arena_format(&pr->arena, "%s%s", needs_prefix ? "_" : "", wanted), *name = stem;
    for (char *c = stem; *c; c++)
        if (!ej_syntax_is_name_byte(*c)) *c = '_';
    for (;; name = ej_arena_format(&pr->arena, "%s_%u", stem, taken->count)) {
        void **slot = ej_table_slot(&pr->arena, taken, (ej_span){name, strlen(name)});
        bool is_free = !*slot && strcmp(name, "_") != 0 && !ej_syntax_is_keyword(name) &&
                       !(is_reserved && is_reserved(name));
        if (*slot && name != stem) stem = name; /* so that the next try differs */
        *slot = name;
        if (is_free) return name;
    }
}

static void choose_names(printer *pr) {
    const ej_module *module = pr->module;
    ej_table leaves = {0}, funcs = {0}, kernels = {0};
    pr->leaf_names = EJ_NEW(&pr->arena, const char *, module->leaves.count);
    pr->func_names = EJ_NEW(&pr->arena, const char *, module->func_ids);
    for (uint32_t i = 0; i < module->leaves.count; i++)
        pr->leaf_names[i] = new_name(pr, &leaves, module->leaves.items[i].path, could_name_a_node);
    EJ_EACH(func, module->funcs)
        pr->func_names[(*func)->id] =
            *func == module->kernel ? new_name(pr, &kernels, (*func)->name, NULL)
                                    : new_name(pr, &funcs, (*func)->name, could_name_a_builtin);
}

static void print_name(printer *pr, const ej_node *node) {
    const char *letter = node->op == EJ_OP_VAR        ? "v"
                         : node->op == EJ_OP_INDEX    ? "i"
                         : node->op == EJ_OP_PARAM    ? "p"
                         : ej_node_region_count(node) ? "label"
                                                      : "t";
    uint32_t number = node->op == EJ_OP_RESULT ? pr->numbers[node->operands[0]->id] + node->number
                                               : pr->numbers[node->id];
    ej_bytes_format(pr->out, "%s%u", letter, number);
}

static void declare(printer *pr, const ej_node *node) {
    pr->numbers[node->id] = pr->next_number++;
    print_name(pr, node);
}

/* ---- Expressions ---- */

static void print_operand(printer *pr, const ej_node *node, ej_precedence loosest);

static void print_value(printer *pr, const ej_node *node) { print_operand(pr, node, EJ_BINDS_OR); }

static void print_values(printer *pr, ej_node *const *nodes, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        put_separator(pr, i);
        print_value(pr, nodes[i]);
    }
}

static bool is_negative(const ej_node *constant) {
    if (ej_dtype_is_float(constant->type)) return signbit(constant->real);
    return ej_dtype_is_signed(constant->type) && constant->integer < 0;
}

static void print_literal(printer *pr, const ej_node *node) {
    if (node->type == EJ_U64)
        ej_bytes_format(pr->out, "%" PRIu64, (uint64_t)node->integer);
    else if (!ej_dtype_is_float(node->type))
        ej_bytes_format(pr->out, "%" PRId64, node->integer);
    else if (isfinite(node->real))
        ej_syntax_write_float(pr->out, node->type, node->real);
    else
        ej_bytes_format(pr->out, "%s%s", is_negative(node) ? "-" : "",
                        isinf(node->real) ? "inf" : "nan");
}

/* False unless the constant is a NaN with a payload, which no literal gives. */
static bool print_unusual_nan(printer *pr, const ej_node *node) {
    if (!ej_dtype_is_float(node->type) || !isnan(node->real)) return false;
    uint64_t bits = 0, usual_bits = 0;
    ej_store_float(&bits, node->type, node->real);
    ej_store_float(&usual_bits, node->type, copysign(NAN, node->real));
    if (bits != usual_bits)
        ej_bytes_format(pr->out, "%s(u%u(0x%" PRIx64 "), %s)", ej_ops[EJ_OP_BIT_CAST].name,
                        ej_dtype_bits(node->type), bits, ej_dtype_name(node->type));
    return bits != usual_bits;
}

static void print_constant(printer *pr, const ej_node *node, bool needs_type) {
    if (print_unusual_nan(pr, node)) return;
    if (node->type == EJ_U1) {
        put(pr, node->integer ? "true" : "false");
        return;
    }
    needs_type |= node->type != EJ_I32 && node->type != EJ_F32;
    if (needs_type) ej_bytes_format(pr->out, "%s(", ej_dtype_name(node->type));
    print_literal(pr, node);
    if (needs_type) put(pr, ")");
}

/* A cast or a sign next to a bare literal would make another literal, which is not rounded yet. */
static void print_typed_operand(printer *pr, const ej_node *node, ej_precedence loosest) {
    if (ej_node_is_const(node))
        print_constant(pr, node, true);
    else
        print_operand(pr, node, loosest);
}

static void print_component(printer *pr, ej_type type, int64_t component) {
    /* Inlining can make a constant of a bad index. The check before it fails, so any will do. */
    uint32_t flat = (uint64_t)component < ej_type_components(type) ? (uint32_t)component : 0;
    if (type.rank == 1) ej_bytes_format(pr->out, "[%u]", flat);
    if (type.rank == 2)
        ej_bytes_format(pr->out, "[%u, %u]", flat / type.columns, flat % type.columns);
}

static void print_place(printer *pr, const ej_node *access) {
    const ej_node *storage = ej_access_storage(access), *component = ej_access_component(access);
    ej_type type = ej_storage_type(pr->module, storage);
    print_value(pr, storage);
    if (storage->op == EJ_OP_ARRAY) {
        put(pr, "[");
        print_values(pr, access->operands + 1, ej_access_axes(access));
        put(pr, "]");
    }
    if (ej_node_is_const(component)) {
        print_component(pr, type, component->integer);
    } else {
        put(pr, type.rank == 2 ? ".flat[" : "[");
        print_value(pr, component);
        put(pr, "]");
    }
}

static void print_call(printer *pr, const char *name, const ej_node *node) {
    ej_bytes_format(pr->out, "%s(", name);
    print_values(pr, node->operands, node->operand_count);
    put(pr, ")");
}

static void print_operator(printer *pr, const ej_node *node, ej_precedence loosest) {
    bool is_logical_not = node->op == EJ_OP_NOT && node->type == EJ_U1;
    ej_op op = is_logical_not ? EJ_OP_LOGICAL_NOT : node->op;
    ej_precedence own = ej_syntax_precedence(op), right = ej_syntax_right_precedence(op);
    if (own < loosest) put(pr, "(");
    if (node->operand_count == 1) {
        ej_bytes_format(pr->out, "%s%s", ej_ops[op].symbol, is_logical_not ? " " : "");
        print_typed_operand(pr, node->operands[0], EJ_BINDS_PREFIX);
    } else {
        bool groups_left = own != EJ_BINDS_COMPARISON && own != EJ_BINDS_POWER;
        print_operand(pr, node->operands[0], (ej_precedence)(own + !groups_left));
        ej_bytes_format(pr->out, " %s ", ej_ops[op].symbol);
        print_operand(pr, node->operands[1], right);
    }
    if (own < loosest) put(pr, ")");
}

/* What a pure node, a load, an atomic or a thread operation computes. */
static void print_computation(printer *pr, const ej_node *node, ej_precedence loosest) {
    if (node->op == EJ_OP_LOAD) {
        print_place(pr, node);
    } else if (node->op == EJ_OP_ATOMIC) {
        ej_bytes_format(pr->out, EJ_ATOMIC_PREFIX "%s(", ej_op_update_name(node->update));
        print_place(pr, node);
        put(pr, ", ");
        uint32_t first = ej_access_axes(node) + 2;
        print_values(pr, node->operands + first, node->operand_count - first);
        put(pr, ")");
    } else if (node->op == EJ_OP_RANDOM) {
        ej_bytes_format(pr->out, "%s(%s)", ej_ops[node->op].name, ej_dtype_name(node->type));
    } else if (node->op == EJ_OP_CAST) {
        /* What is computed from literals alone would be computed in f64 when it is read back. */
        const ej_node *operand = node->operands[0];
        bool states_f32 =
            node->type == EJ_F64 && operand->type == EJ_F32 && ej_may_be_untyped(operand);
        ej_bytes_format(pr->out, "%s(%s", ej_dtype_name(node->type), states_f32 ? "f32(" : "");
        print_typed_operand(pr, operand, EJ_BINDS_OR);
        put(pr, states_f32 ? "))" : ")");
    } else if (node->op == EJ_OP_BIT_CAST) {
        ej_bytes_format(pr->out, "%s(", ej_ops[node->op].name);
        print_value(pr, node->operands[0]);
        ej_bytes_format(pr->out, ", %s)", ej_dtype_name(node->type));
    } else if (ej_ops[node->op].symbol[0]) {
        print_operator(pr, node, loosest);
    } else {
        print_call(pr, ej_ops[node->op].name, node);
    }
}

static void print_operand(printer *pr, const ej_node *node, ej_precedence loosest) {
    if (ej_node_is_const(node)) {
        print_constant(pr, node, is_negative(node) && loosest > EJ_BINDS_PREFIX);
    } else if (node->op == EJ_OP_SEED) {
        print_call(pr, ej_ops[node->op].name, node);
    } else if (node->op == EJ_OP_SHARED) {
        ej_bytes_format(pr->out, "%s(%u, %s, %u)", ej_ops[node->op].name, node->shared_number,
                        ej_dtype_name(node->type), node->components);
    } else if (ej_node_is_floating(node)) {
        put(pr, pr->leaf_names[node->leaf]);
        if (node->op == EJ_OP_EXTENT) ej_bytes_format(pr->out, ".shape[%u]", node->axis);
        if (node->op == EJ_OP_ARGUMENT)
            print_component(pr, pr->module->leaves.items[node->leaf].type, node->component);
    } else if (pr->displays[node->id].shown == EJ_SHOWN_FOLDED) {
        print_computation(pr, node, loosest);
    } else {
        print_name(pr, node);
    }
}

static void print_composed(printer *pr, ej_type type, ej_node *const *components) {
    if (type.rank) put(pr, "[");
    if (type.rank < 2) print_values(pr, components, type.rows);
    for (uint32_t row = 0; type.rank == 2 && row < type.rows; row++) {
        put_separator(pr, row);
        print_composed(pr, ej_vector_type(type.dtype, type.columns),
                       components + row * type.columns);
    }
    if (type.rank) put(pr, "]");
}

/* ---- Statements ---- */

static void print_statements(printer *pr, ej_node *const *nodes, uint32_t count);

static void close_braces(printer *pr) {
    pr->indent--;
    start_line(pr);
    put(pr, "}");
}

static void open_braces(printer *pr) {
    put(pr, " {\n");
    pr->indent++;
}

static void print_region(printer *pr, const ej_region *region) {
    open_braces(pr);
    print_statements(pr, region->items, region->count);
    close_braces(pr);
}

/* `following` is the `count` nodes after it in its region. */
static void print_var(printer *pr, const ej_node *var, ej_node *const *following, uint32_t count) {
    ej_type type = ej_storage_type(pr->module, var);
    bool has_initialisers = count && pr->displays[following[0]->id].shown == EJ_SHOWN_INITIALISER;
    ej_node **values = EJ_NEW(&pr->arena, ej_node *, has_initialisers ? var->components : 0);
    bool is_zero = true;
    for (uint32_t i = 0; has_initialisers && i < var->components; i++) {
        values[i] = ej_access_value(following[i]);
        is_zero &= ej_node_is_const(values[i]) && values[i]->integer == 0;
    }
    put(pr, "var ");
    declare(pr, var);
    put(pr, is_zero ? ": " : " = ");
    if (is_zero)
        put(pr, ej_type_name(type).text);
    else
        print_composed(pr, type, values);
}

static void print_for(printer *pr, const ej_node *loop) {
    const char *mode = ej_syntax_for_mode(loop->mode);
    ej_bytes_format(pr->out, "%s%sfor ", mode, mode[0] ? " " : "");
    for (uint32_t axis = 0; axis < ej_for_axes(loop); axis++) {
        put_separator(pr, axis);
        declare(pr, ej_for_index(loop, axis));
    }
    put(pr, " in ");
    for (uint32_t axis = 0; axis < ej_for_axes(loop); axis++) {
        put_separator(pr, axis);
        print_value(pr, ej_for_begin(loop, axis));
        put(pr, "..");
        print_value(pr, ej_for_end(loop, axis));
    }
    if (loop->block_dim) ej_bytes_format(pr->out, " " EJ_BLOCK_DIM_WORD " %u", loop->block_dim);
    if (loop->allows_races) put(pr, " " EJ_ALLOW_RACES_WORD);
}

static void print_loop_or_block(printer *pr, const ej_node *node) {
    if (pr->displays[node->id].is_used) {
        declare(pr, node);
        put(pr, ": ");
    }
    if (node->op == EJ_OP_FOR)
        print_for(pr, node);
    else
        put(pr, ej_node_is_repeat(node) ? EJ_REPEAT_WORD : ej_ops[node->op].name);
    print_region(pr, &node->regions[0]);
}

/* It means the same as a block, which is how it reads back. */
static void print_turns(printer *pr, const ej_node *node) {
    put(pr, ej_ops[EJ_OP_BLOCK].name);
    print_region(pr, &node->regions[0]);
    put(pr, "  # lanes take turns if these keys meet: ");
    print_values(pr, node->operands, node->operand_count);
}

static void print_if(printer *pr, const ej_node *node) {
    put(pr, "if ");
    print_value(pr, node->operands[0]);
    print_region(pr, &node->regions[0]);
    if (!node->regions[1].count) return;
    put(pr, " else");
    print_region(pr, &node->regions[1]);
}

static void print_func_call(printer *pr, const ej_node *call) {
    if (pr->displays[call->id].is_used) {
        pr->numbers[call->id] = pr->next_number;
        for (uint32_t i = 0; i < ej_func_return(call->callee)->operand_count; i++)
            ej_bytes_format(pr->out, "%st%u", i ? ", " : "let ", pr->next_number++);
        put(pr, " = ");
    }
    print_call(pr, pr->func_names[call->callee->id], call);
}

/* A check or a print. */
static void print_formatted(printer *pr, const ej_node *node) {
    uint32_t first = node->op == EJ_OP_CHECK;
    ej_bytes_format(pr->out, "%s(", ej_ops[node->op].name);
    print_values(pr, node->operands, first);
    put_separator(pr, first);
    print_string(pr, node->message);
    if (node->status == EJ_ERROR_ZERO_DIVISION) put(pr, ", " EJ_ZERO_DIVISION_WORD);
    put_separator(pr, node->operand_count - first);
    print_values(pr, node->operands + first, node->operand_count - first);
    put(pr, ")");
}

static void print_statement(printer *pr, ej_node *const *nodes, uint32_t count) {
    const ej_node *node = nodes[0];
    switch (node->op) {
    case EJ_OP_VAR: print_var(pr, node, nodes + 1, count - 1); break;
    case EJ_OP_STORE:
        print_place(pr, node);
        put(pr, " = ");
        print_value(pr, ej_access_value(node));
        break;
    case EJ_OP_PRINT:
    case EJ_OP_CHECK: print_formatted(pr, node); break;
    case EJ_OP_CHECK_INDEX: print_call(pr, ej_ops[node->op].name, node); break;
    case EJ_OP_IF: print_if(pr, node); break;
    case EJ_OP_TURNS: print_turns(pr, node); break;
    case EJ_OP_BLOCK:
    case EJ_OP_LOOP:
    case EJ_OP_FOR: print_loop_or_block(pr, node); break;
    case EJ_OP_BREAK:
    case EJ_OP_CONTINUE:
        put(pr, ej_ops[node->op].name);
        if (!pr->displays[node->target->id].is_used) break;
        put(pr, " ");
        print_name(pr, node->target);
        break;
    case EJ_OP_CALL: print_func_call(pr, node); break;
    case EJ_OP_ATOMIC:
    case EJ_OP_RANDOM:
    case EJ_OP_LOAD:
    case EJ_OP_CAST:
    case EJ_OP_BIT_CAST:
        EJ_ARITHMETIC_OPS(EJ_OP_AS_CASE)
        EJ_MATH_OPS(EJ_OP_AS_CASE)
        EJ_THREAD_OPS(EJ_OP_AS_CASE)
        if (!ej_op_has(node->op, EJ_EFFECT) || pr->displays[node->id].is_used) {
            put(pr, "let ");
            declare(pr, node);
            put(pr, " = ");
        }
        print_computation(pr, node, EJ_BINDS_OR);
        break;
    case EJ_OP_CONST: /* none of these is a statement */
    case EJ_OP_ARGUMENT:
    case EJ_OP_SEED:
    case EJ_OP_SHARED:
    case EJ_OP_ARRAY:
    case EJ_OP_EXTENT:
    case EJ_OP_INDEX:
    case EJ_OP_PARAM:
    case EJ_OP_RESULT:
    case EJ_OP_HINT:
    case EJ_OP_RETURN: EJ_COMPOSITE_OPS(EJ_OP_AS_CASE) break;
    }
}

static void print_statements(printer *pr, ej_node *const *nodes, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (pr->displays[nodes[i]->id].shown != EJ_SHOWN_STATEMENT) continue;
        start_line(pr);
        print_statement(pr, nodes + i, count - i);
        put(pr, "\n");
    }
}

/* ---- Functions ---- */

static uint32_t result_count(const printer *pr, const ej_func *func) {
    if (func == pr->module->kernel) return pr->module->results.count;
    return ej_func_return(func)->operand_count;
}

static ej_type result_type(const printer *pr, const ej_func *func, uint32_t index) {
    if (func == pr->module->kernel) return pr->module->results.items[index];
    return ej_scalar_type(ej_func_return(func)->operands[index]->type);
}

static void end_signature(printer *pr, const ej_func *func) {
    uint32_t count = result_count(pr, func);
    put(pr, count > 1 ? ") -> (" : count ? ") -> " : ")");
    for (uint32_t i = 0; i < count; i++) {
        put_separator(pr, i);
        put(pr, ej_type_name(result_type(pr, func, i)).text);
    }
    if (count > 1) put(pr, ")");
    open_braces(pr);
}

static void print_body(printer *pr, const ej_func *func) {
    print_statements(pr, func->body.items, func->body.count - 1);
    ej_node *const *components = ej_func_return(func)->operands;
    uint32_t count = result_count(pr, func);
    if (count) start_line(pr);
    for (uint32_t i = 0; i < count; i++) {
        ej_type type = result_type(pr, func, i);
        put(pr, i ? ", " : "return ");
        print_composed(pr, type, components);
        components += ej_type_components(type);
    }
    if (count) put(pr, "\n");
    close_braces(pr);
    put(pr, "\n");
    pr->next_number = 0;
}

static void print_func(printer *pr, const ej_func *func) {
    start_line(pr);
    ej_bytes_format(pr->out, "func %s(", pr->func_names[func->id]);
    for (uint32_t i = 0; i < func->param_count; i++) {
        put_separator(pr, i);
        declare(pr, func->body.items[i]);
        ej_bytes_format(pr->out, ": %s", ej_dtype_name(func->body.items[i]->type));
    }
    end_signature(pr, func);
    print_body(pr, func);
}

static void print_leaf(printer *pr, const ej_leaf *leaf, const char *name) {
    put(pr, name);
    if (strcmp(name, leaf->path) != 0) {
        put(pr, " as ");
        print_string(pr, leaf->path);
    }
    ej_type_text type = ej_type_name(leaf->type);
    if (leaf->is_array)
        ej_bytes_format(pr->out, ": array(%s, %u)", type.text, leaf->ndim);
    else
        ej_bytes_format(pr->out, ": %s", type.text);
}

static void print_leaves(printer *pr, bool one_to_a_line) {
    for (uint32_t i = 0; i < pr->module->leaves.count; i++) {
        put(pr, one_to_a_line ? "\n    " : i ? ", " : "");
        print_leaf(pr, &pr->module->leaves.items[i], pr->leaf_names[i]);
        if (one_to_a_line) put(pr, i + 1 < pr->module->leaves.count ? "," : ",\n");
    }
}

void ej_text_print(const ej_module *module, ej_bytes *out) {
    enum { MAX_LEAF_BYTES_ON_A_LINE = 80 };
    printer pr = {module, out};
    pr.displays = ej_print_survey(module, &pr.arena);
    pr.numbers = EJ_NEW(&pr.arena, uint32_t, module->node_ids);
    choose_names(&pr);

    ej_bytes_format(out, "literals i32, f32\nkernel %s(", pr.func_names[module->kernel->id]);
    size_t leaves_start = out->size;
    print_leaves(&pr, false);
    if (out->size - leaves_start > MAX_LEAF_BYTES_ON_A_LINE) {
        out->size = leaves_start;
        print_leaves(&pr, true);
    }
    end_signature(&pr, module->kernel);
    EJ_EACH(func, module->funcs)
        if (*func != module->kernel) print_func(&pr, *func);
    print_body(&pr, module->kernel);
    ej_arena_fini(&pr.arena);
}
