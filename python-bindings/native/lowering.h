/* The lowering's state, shared by the lower*.c files, reads.c, proxy.c and builtins.c.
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
#include "python-bindings/native/lower.h"

enum {
    EJ_MAX_UNROLLED =
        1000000,         /* iterations, and items of one iterable: more would exceed EJ_MAX_NODES */
    EJ_MAX_DEPTH = 4000, /* of ej_descend: each level may take 1.5 KiB of ej_call_with_stack's */
    EJ_MAX_STEPS = 10000000 /* calls of it: a few seconds, and 100 times a large physics kernel's */
};

/* clang-format off */
#define EJ_AST_KINDS(X) \
    X(AnnAssign) X(Assert) X(Assign) X(AugAssign) X(Break) X(Continue) X(Expr) X(For) X(If) \
    X(Pass) X(Return) X(While) \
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
} ej_loop_frame;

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

    /* Of funcs: key -> (ej_function, result shape, `next_loop` after it, what the key
     * names). */
    PyObject *specialisations;
    uint32_t static_depth;   /* calls of ti.static whose arguments are being evaluated */
    uint32_t print_depth;    /* likewise, of print */
    PyObject *static_node;   /* the last expression whose value came straight from ti.static */
    uint32_t serial_depth;   /* real funcs that are being lowered, whose loops are serial */
    uint32_t constant_depth; /* open `if`s with a compile-time test but no ti.static */
    size_t unrolled;
    uint32_t depth, steps;  /* of ej_descend */
    uint32_t next_loop;     /* from ti.loop_config: block_dim << 1 | whether it is ordered */
    uint32_t shared_arrays; /* made so far */
};

/* ---- lower.c ---- */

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

/* ---- reads.c: every look at a Python object goes through these, which record it ---- */

/* Starts the record with the kernel. */
bool ej_reads_begin(ej_lowering *lw, PyObject *kernel);

/* The read that gave `object`; if there is none, one that holds in this process alone. Or -1. */
int64_t ej_read_position(ej_lowering *lw, PyObject *object);

/* Whether lowering made this instance, which may then hold kernel values. */
bool ej_is_made_here(ej_lowering *lw, PyObject *object);

/* A step from the current function: a global, a cell or a default. */
PyObject *ej_read_from_function(ej_lowering *lw, uint32_t function, ej_step_kind step,
                                uint32_t index, PyObject *name);

/* Something of the package's own. */
PyObject *ej_read_library(ej_lowering *lw, const char *module, const char *name);

/* A step from any object. A failure is recorded too, for callers that go on after it. */
PyObject *ej_read_step(ej_lowering *lw, PyObject *object, ej_step_kind step, PyObject *key);

/* A kernel's argument, or a member of a dataclass argument, as its annotation says. */
PyObject *ej_read_parameter(ej_lowering *lw, ej_read read, PyObject *parameter);

/* The builder's value for an array's proxy; the first call makes it a leaf. */
ej_value ej_read_array(ej_lowering *lw, PyObject *object);

/* The items of any iterable, vectors included, as a tuple. */
PyObject *ej_read_items(ej_lowering *lw, PyObject *object);

/* Records all that Python code could find in `object`, before any is given it. If `is_shallow`,
 * that code only moves the items about. */
bool ej_read_whole(ej_lowering *lw, PyObject *object, bool is_shallow);

/* `object`, or its proxy if it is an ndarray. For what Python code has given back. */
PyObject *ej_read_present(ej_lowering *lw, PyObject *object);

/* ---- proxy.c ---- */

typedef enum { EJ_PROXY_VALUE, EJ_PROXY_ARRAY, EJ_PROXY_STRUCT, EJ_PROXY_RANGE } ej_proxy_role;

typedef struct {
    PyObject_HEAD
    uint64_t serial;
    ej_proxy_role role;
    ej_value value; /* of an array, 0 until it is used */
    ej_range range;
    uint32_t read;       /* of an array or a struct */
    PyObject *parameter; /* their annotation (or an element's array's), or NULL; it lasts as long as
                            the kernel */
} ej_proxy;

extern PyTypeObject ej_proxy_class;

static inline ej_proxy *ej_as_proxy(PyObject *object) {
    return Py_IS_TYPE(object, &ej_proxy_class) ? (ej_proxy *)object : NULL;
}
static inline bool ej_has_role(PyObject *object, ej_proxy_role role) {
    return ej_as_proxy(object) && ej_as_proxy(object)->role == role;
}

ej_proxy *ej_proxy_create(ej_lowering *lw, ej_proxy_role role);

/* Raises if the proxy was made while another kernel was being lowered. */
bool ej_proxy_check(const ej_lowering *lw, PyObject *proxy);

/* A proxy for what the builder has just given, or the builder's error. */
PyObject *ej_wrap(ej_lowering *lw, ej_value value);

/* The builder's value for a proxy, a number, a Vector or Matrix, or a list of such. */
ej_value ej_unwrap(ej_lowering *lw, PyObject *object);
ej_value *ej_unwrap_all(ej_lowering *lw, PyObject *const *objects, Py_ssize_t count);

/* What a place, or an aggregate of places, holds now; any other object, NULL included, as it is. */
PyObject *ej_settle(ej_lowering *lw, PyObject *object);

/* Whether it becomes a variable when assigned: a kernel value, a number, a Vector or a Matrix. */
bool ej_is_numeric(PyObject *object);

/* Whether the builder must decide on it as a condition: a Matrix has a truth for each component. */
static inline bool ej_is_run_time(PyObject *object) {
    return ej_as_proxy(object) || ej_is_instance(object, ej_py.Matrix);
}

static inline bool ej_is_sequence(PyObject *object) {
    return PyTuple_CheckExact(object) || PyList_CheckExact(object);
}

/* ---- lower_aggregate.c ---- */

/* A list, a tuple, a dict or a struct. */
bool ej_is_aggregate(PyObject *object);

/* Whether it is a kernel value, or an aggregate with one in it. */
bool ej_holds_values(PyObject *object);

/* Tuples: of the keys of a dict or struct (for anything else, None), and of the values. */
PyObject *ej_part_names(ej_lowering *lw, PyObject *aggregate);
PyObject *ej_parts(ej_lowering *lw, PyObject *aggregate);

/* The parts of `value`, which must be `count`; in the order of `names` if both have names. */
PyObject *ej_parts_like(ej_lowering *lw, PyObject *value, PyObject *names, Py_ssize_t count);

/* An aggregate of the same kind, with each part mapped. */
typedef PyObject *ej_part_mapper(ej_lowering *lw, PyObject *part, Py_ssize_t position, void *user);
PyObject *ej_map_parts(ej_lowering *lw, PyObject *aggregate, ej_part_mapper *map, void *user);

PyObject *ej_struct_cast(ej_lowering *lw, PyObject *object, PyObject *type);
PyObject *ej_struct_attribute(ej_lowering *lw, PyObject *object, PyObject *name);

/* What a struct's class makes of an operator node, or NotImplemented. A unary one's `right` is
 * None. */
PyObject *ej_struct_operator(ej_lowering *lw, PyObject *operator, PyObject * left, PyObject *right);

/* Assigns through a property. Gives 1, or 0 if the struct has no such property, or -1. */
int ej_struct_set_property(ej_lowering *lw, PyObject *object, PyObject *name, PyObject *value);

/* ---- lower_mutation.c ---- */

/* Go around what is lowered once but may run any number of times. Pass on what the first gives. */
uint32_t ej_run_time_begin(ej_lowering *lw);
void ej_run_time_end(ej_lowering *lw, uint32_t outer);

/* Go around a call of Python code that is given `objects`. The second raises if the call changed
 * one that outlasts the run-time branch or loop around it. */
PyObject *ej_mutation_watch(ej_lowering *lw, PyObject *const *objects, Py_ssize_t count,
                            bool is_shallow);
bool ej_mutation_check(ej_lowering *lw, PyObject *watch);

/* ---- lower_shape.c ---- */

typedef EJ_VEC(ej_value) ej_value_list;
typedef EJ_VEC(ej_type) ej_type_list;

typedef struct {
    PyObject *annotation; /* or NULL */
    ej_value_list *values;
    bool may_differ; /* another path may give other constants, so they cannot stay in the shape */
} ej_taking;

/* Moves the kernel values in `result` to a list, and gives its shape. */
PyObject *ej_take_apart(ej_lowering *lw, PyObject *result, ej_taking from);

/* `results` is a tuple of the builder's, or the one value. */
PyObject *ej_put_together(ej_lowering *lw, PyObject *shape, ej_value results);
bool ej_require_one_shape(ej_lowering *lw, PyObject *a, PyObject *b, const char *what);

/* The shape of an annotated result, whose types it appends. */
PyObject *ej_promised_shape(ej_lowering *lw, PyObject *annotation, ej_type_list *types);

/* `result` as the tuple or struct that its annotation names, with the parts in that order. */
PyObject *ej_conform(ej_lowering *lw, PyObject *result, PyObject *annotation);

/* ---- lower_field.c ---- */

/* What a run-time `for` runs over. */
typedef struct {
    ej_range ranges[EJ_MAX_AXES];
    size_t count;
    uint32_t named_axis[EJ_MAX_AXES]; /* which of the loop's names each range's counter goes to */
    int64_t offset[EJ_MAX_AXES];      /* and what is added to it */
} ej_loop_space;

PyObject *ej_lower_field_item(ej_lowering *lw, PyObject *field, PyObject *key);
bool ej_span_field(ej_lowering *lw, PyObject *field, ej_loop_space *space);

/* ---- lower_print.c ---- */

/* Text that stands for a kernel value. `specification` may be NULL. */
PyObject *ej_format_value(ej_lowering *lw, PyObject *object, PyObject *specification);

/* Python would show an aggregate of kernel values by their reprs, so this makes it text first. */
ej_part_mapper ej_as_format_argument;

/* Whether it is text that stands for kernel values. */
bool ej_is_marked_text(PyObject *object);

/* An f-string, or one of its fields. */
PyObject *ej_lower_formatted(ej_lowering *lw, PyObject *node);
bool ej_lower_assert(ej_lowering *lw, PyObject *node);

/* ---- lower_expr.c ---- */

/* The second reads a place at once, so that what is evaluated next cannot change it. */
PyObject *ej_lower_expr(ej_lowering *lw, PyObject *node);
PyObject *ej_lower_operand(ej_lowering *lw, PyObject *node);

/* Appends the value of `node`, or the items of a starred one, to a list. */
bool ej_lower_into(ej_lowering *lw, PyObject *node, bool keeps_place, PyObject *list);

/* 1 or 0 for a Python object, or -1. */
int ej_lower_truth(ej_lowering *lw, PyObject *object);

/* The op of an operator node, and an op applied in the builder. */
ej_op ej_operator_op(PyObject *operator);
PyObject *ej_apply(ej_lowering *lw, ej_op op, PyObject *const *operands, Py_ssize_t count);

/* ---- lower_access.c ---- */

PyObject *ej_lower_attribute(ej_lowering *lw, PyObject *object, PyObject *name);
/* Spreads a subscript into exactly `count` scalars. */
bool ej_lower_indices(ej_lowering *lw, PyObject *key, ej_value *indices, uint32_t count);
PyObject *ej_lower_subscript(ej_lowering *lw, PyObject *object, PyObject *key);

/* ---- lower_name.c ---- */

PyObject *ej_lower_name(ej_lowering *lw, PyObject *name);
PyObject *ej_find_local(const ej_lowering *lw,
                        PyObject *name); /* NULL, with no exception, if none */
bool ej_scope_push(ej_lowering *lw);
void ej_scope_pop(ej_lowering *lw);
bool ej_scope_define(ej_lowering *lw, PyObject *name, PyObject *value);

/* `value` with each number in it copied to a new variable. */
PyObject *ej_declare(ej_lowering *lw, PyObject *value);

typedef enum {
    EJ_ASSIGN,  /* stores, or declares a name that is not visible */
    EJ_DECLARE, /* declares names, which must not be visible */
    EJ_ALIAS    /* gives the names to the objects themselves */
} ej_binding_mode;

bool ej_lower_target(ej_lowering *lw, PyObject *target, PyObject *value, ej_binding_mode mode);

/* Warns if a value of type `from`, written at the current line, would lose its fraction. */
bool ej_warn_of_truncation(ej_lowering *lw, ej_dtype from, ej_value target);

/* Assigns, or with an op other than EJ_OP_STORE, augments. */
bool ej_lower_store(ej_lowering *lw, PyObject *target, PyObject *place, ej_op op, PyObject *value);

/* ---- lower_stmt.c and lower_loop.c ---- */

bool ej_lower_statements(ej_lowering *lw, PyObject *statements);

/* In a scope of their own, under run-time control. */
bool ej_lower_branch(ej_lowering *lw, PyObject *statements);

bool ej_lower_for(ej_lowering *lw, PyObject *node);
bool ej_lower_while(ej_lowering *lw, PyObject *node);
bool ej_lower_exit(ej_lowering *lw, ej_ast_kind kind);

/* Counts one unrolled iteration against the limit. */
bool ej_count_unrolled(ej_lowering *lw);

/* ---- lower_func.c ---- */

extern PyTypeObject ej_func_class, ej_real_func_class;

static inline bool ej_is_func(PyObject *object) {
    return PyObject_TypeCheck(object, &ej_func_class);
}

/* Arguments as in a vectorcall. */
typedef struct {
    PyObject *const *items;
    Py_ssize_t count;
    PyObject *keywords; /* a tuple of names for the items after `count`, or NULL */
} ej_arguments;

static inline Py_ssize_t ej_arguments_total(ej_arguments arguments) {
    return arguments.count + (arguments.keywords ? PyTuple_GET_SIZE(arguments.keywords) : 0);
}

PyObject *ej_lower_func_call(ej_lowering *lw, PyObject *object, ej_arguments arguments);
bool ej_lower_return(ej_lowering *lw, PyObject *node);

/* Lowers a function's body with an object for each parameter. Gives the shape of its result. */
PyObject *ej_lower_body(ej_lowering *lw, ej_function_object *function, PyObject *const *parameters);

/* ---- lower_call.c and builtins.c ---- */

PyObject *ej_lower_print(ej_lowering *lw, ej_arguments arguments);
PyObject *ej_lower_call(ej_lowering *lw, PyObject *node);

/* Calls a func, a builtin, a type or Python code, with arguments that are lowered already. */
PyObject *ej_lower_call_with(ej_lowering *lw, PyObject *callable, ej_arguments arguments);

bool ej_builtins_init(PyObject *module);
bool ej_is_static_builtin(PyObject *object);
bool ej_builtin_takes_place(PyObject *object);
PyObject *ej_builtin_call(ej_lowering *lw, PyObject *object, ej_arguments arguments);

/* The builtin for a method of vectors and matrices, or NULL with no exception. */
PyObject *ej_builtin_method(PyObject *name);

/* The name of a function of the module `builtins`, or "". */
const char *ej_python_builtin_name(PyObject *callable);

/* What `abs`, `range` and others of Python's do in a kernel, where that is not just to call them.
 * Otherwise NULL, with no exception. */
PyObject *ej_python_builtin_call(ej_lowering *lw, PyObject *callable, ej_arguments arguments);

PyObject *ej_type_call(ej_lowering *lw, PyObject *object, ej_arguments arguments);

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
