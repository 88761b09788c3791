/* The lowering's state, which every file of this folder shares.
 *
 * Lowering is a partial evaluator over the tree that `ast` gives. Every expression has a Python
 * object as its value: either a live one, or a proxy for something that the builder holds.
 *
 * Unlike elsewhere, the objects that functions here give are borrowed from the lowering, which
 * keeps them until the current statement ends. An ej_value of 0 also means that an exception is
 * set. */
#ifndef EJ_PYTHON_LOWERING_H
#define EJ_PYTHON_LOWERING_H

#include "compiler/ir/builder.h"
#include "python-bindings/native/lower/lower.h"

enum {
    EJ_MAX_UNROLLED =
        1000000,         /* iterations, and items of one iterable: more would exceed EJ_MAX_NODES */
    EJ_MAX_DEPTH = 4000, /* of ej_descend: each level may take 1.5 KiB of ej_call_with_stack's */
    EJ_MAX_STEPS = 10000000 /* calls of it: a few seconds, and 100 times a large physics kernel's */
};

/* clang-format off */
#define EJ_AST_KINDS(X) \
    X(AnnAssign) X(Assert) X(Assign) X(AugAssign) X(Break) X(Continue) X(Expr) X(For) X(If) \
    X(Pass) X(Return) X(While) X(With) \
    X(Attribute) X(BinOp) X(BoolOp) X(Call) X(Compare) X(Constant) X(Dict) X(DictComp) \
    X(FormattedValue) X(JoinedStr) X(GeneratorExp) X(IfExp) X(List) X(ListComp) X(Name) X(NamedExpr) X(Slice) X(Starred) \
    X(Subscript) X(Tuple) X(UnaryOp) \
    X(And) X(Or) X(In) X(NotIn) X(Is) X(IsNot) X(UAdd) \
    X(Add) X(Sub) X(Mult) X(Div) X(FloorDiv) X(Mod) X(Pow) X(MatMult) X(LShift) X(RShift) \
    X(BitAnd) X(BitOr) X(BitXor) X(Eq) X(NotEq) X(Lt) X(LtE) X(Gt) X(GtE) X(USub) X(Invert) X(Not)

#define EJ_AS_AST_KIND(name) EJ_AST_##name,
typedef enum { EJ_AST_OTHER, EJ_AST_KINDS(EJ_AS_AST_KIND) EJ_AST_KIND_COUNT } ej_ast_kind;
/* clang-format on */

typedef struct ej_loop_frame {
    struct ej_loop_frame *outer;
    bool is_static;
    uint32_t branch_depth; /* outside it */
    ej_ast_kind exit;      /* of a static loop: the break or continue that ends this iteration */
    ej_label body_block;   /* of a do_while: what `continue` leaves */
} ej_loop_frame;

/* What ti.loop_config has said of the next loop. */
typedef struct {
    uint32_t block_dim; /* or 0 */
    enum { EJ_LOOP_AS_USUAL, EJ_LOOP_SERIALISED, EJ_LOOP_RACING } order;
    const char *name; /* or NULL */
} ej_loop_config;

/* What is special about the statements that come next: see graph.h. */
typedef enum {
    EJ_RULE_NONE,
    EJ_RULE_RESUMABLE,      /* a checkpoint may stand here, and a resumed launch may skip them */
    EJ_RULE_PARALLEL_BLOCKS /* they are directly in a parallel context */
} ej_statement_rule;

typedef struct ej_resumable ej_resumable;

/* A kernel or func whose body is being lowered. */
typedef struct ej_call_frame {
    struct ej_call_frame *outer;
    ej_function_object *function;
    uint32_t read;           /* the one that gave the function */
    PyObject *scopes;        /* a list of dicts, innermost last */
    uint32_t branch_depth;   /* run-time branches and loops that are open */
    uint32_t scopes_outside; /* the innermost run-time branch, loop or skippable operand; or 0 */
    bool is_in_annotation;
    ej_loop_frame *loop;
    PyObject
        *result_shape; /* what it returns, with a hole for each kernel value; NULL until then */
    PyObject *culprit; /* the innermost node that failed */
    uint32_t line;     /* of what is being built */
    ej_statement_rule rule;
} ej_call_frame;

struct ej_lowering {
    const ej_options *options;
    ej_builder *builder;
    uint64_t serial; /* tells its proxies from those of other lowerings */
    ej_arena arena;
    EJ_VEC(PyObject *) kept;
    ej_call_frame *frame;

    PyObject *const *arguments; /* of the kernel */
    ej_record *record;
    PyObject *results;   /* a list of what each read gave */
    PyObject *positions; /* id(result) -> read, for each result that steps can be taken from */
    PyObject *taken;     /* (step, parent, index, key) -> read, so that none is taken twice */
    PyObject *proxies;   /* read -> proxy, for those that gave arrays, dataclasses or values */
    PyObject *loose;     /* a list of tracked objects that iterators and dict views may hold */
    bool is_repeatable;
    uint64_t entries;   /* times that Python code has used the lowering, or asked if there is one */
    PyObject *warnings; /* a list of (function, line, message), given if this lowering is kept */

    /* Of funcs: key -> (ej_function, result shape, `next_loop` after it, what the key
     * names). */
    PyObject *specialisations;
    uint32_t static_depth;   /* calls of ti.static whose arguments are being evaluated */
    uint32_t print_depth;    /* likewise, of print */
    PyObject *static_node;   /* the last expression whose value came straight from ti.static */
    uint32_t serial_depth;   /* real funcs that are being lowered, whose loops are serial */
    uint32_t constant_depth; /* open `if`s with a compile-time test but no ti.static */
    size_t unrolled;
    uint32_t depth, steps; /* of ej_descend */
    ej_loop_config next_loop;
    uint32_t shared_arrays;  /* made so far */
    ej_resumable *resumable; /* if the kernel has checkpoints */
    bool is_in_parallel_block;
};

void ej_lowering_set_current(ej_lowering *lw);

/* Steals `object`, which may be NULL, and lends it back. */
PyObject *ej_keep(ej_lowering *lw, PyObject *object);

/* Releases all that was kept since `kept.count` was `mark`. */
void ej_release_kept(ej_lowering *lw, uint32_t mark);

/* Go around each recursion, into a statement, an expression or a part of a value. The first
 * enforces the limits and notices Ctrl-C; if it fails, the second is not called. */
bool ej_descend(ej_lowering *lw);
static inline void ej_ascend(ej_lowering *lw) { lw->depth--; }

/* Raises the builder's error, if it has one. */
bool ej_built(ej_lowering *lw);

ej_ast_kind ej_ast_kind_of(PyObject *node);

/* A field of a node. It is borrowed from the tree, which `ast` made whole, so this cannot fail. */
PyObject *ej_ast_field(PyObject *node, PyObject *name);
#define EJ_AST(node, field) ej_ast_field(node, EJ_NAME(field))

ej_location ej_ast_location(const ej_lowering *lw, PyObject *node);
void ej_lower_at(ej_lowering *lw, PyObject *node);

/* Blames `node` for the current exception, unless something inside it is to blame. Gives NULL. */
PyObject *ej_blame(ej_lowering *lw, PyObject *node);
PyObject *ej_unsupported(PyObject *node);

/* Puts a place in a kernel or func in front of the current exception's message. */
void ej_explain(PyObject *function, ej_location at);

/* For entry points that Python code calls during a lowering: runs `call`, which uses `lw`, and
 * gives a new reference. */
#define EJ_FROM_PYTHON(lw, call)             \
    __extension__({                          \
        uint32_t mark_ = (lw)->kept.count;   \
        PyObject *given_ = Py_XNewRef(call); \
        ej_release_kept(lw, mark_);          \
        given_;                              \
    })

#endif
