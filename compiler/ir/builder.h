/* What the front ends need of the builder beyond its public functions. */
#ifndef EJ_COMPILER_BUILDER_H
#define EJ_COMPILER_BUILDER_H

#include "compiler/ir/inference.h"
#include "compiler/ir/ir.h"

/* A builder whose variables can widen. It borrows `inference`. */
ej_builder *ej_builder_create_inferring(const ej_options *options, const char *kernel_name,
                                        ej_inference *inference);

/* Ends the kernel, verifies it and gives its module to the caller. Consumes the builder. */
ej_status ej_builder_finish(ej_builder *builder, ej_module **module, ej_diag *diag);

/* Records an error at the current location, unless there is one already. Gives EJ_NO_VALUE. */
ej_value ej_build_fail(ej_builder *builder, ej_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool ej_builder_failed(const ej_builder *builder);

/* Whether a parallel loop begun here would be parallel. A func's specialisation depends on this. */
bool ej_builder_at_top_level(const ej_builder *builder);

/* False after a break, continue or return on every path. What is built then is dropped. */
bool ej_builder_is_reachable(const ej_builder *builder);

typedef enum {
    EJ_VALUE_NONE,
    EJ_VALUE_NUMBER, /* a scalar, vector or matrix */
    EJ_VALUE_PLACE,
    EJ_VALUE_ARRAY,
    EJ_VALUE_GROUP /* a struct or a tuple */
} ej_value_kind;

ej_value_kind ej_value_kind_of(const ej_builder *builder, ej_value value);

/* The type of a number or place, or of an array's element. */
ej_type ej_value_type(const ej_builder *builder, ej_value value);

/* The axes of an array, or the items of a struct or tuple. */
uint32_t ej_value_count(const ej_builder *builder, ej_value value);

/* Whether `value` is an integer constant, and which. */
bool ej_value_as_int(const ej_builder *builder, ej_value value, int64_t *integer);

/* Makes an array a constant to differentiation, for the rest of the open branch, loop or func. */
void ej_build_stop_gradient(ej_builder *builder, ej_value array);

/* `value`, with a hint on each component. All the components of `others` are its operands. */
ej_value ej_build_hint(ej_builder *builder, ej_hint hint, ej_value value, const ej_value *others,
                       size_t count);

/* Gives an array parameter the `layout`, `is_planar` and `order` of `model`. Otherwise it is
 * compact. ej_build_index and ej_build_extent still take its axes as the program has them. */
void ej_build_layout(ej_builder *builder, ej_value array, const ej_leaf *model);
ej_axis_order ej_value_order(const ej_builder *builder, ej_value array);

/* The listed components of a vector or matrix, in the shape of `shape`: a swizzle or a slice. Of a
 * place, it is a place. */
ej_value ej_build_pick(ej_builder *builder, ej_value base, ej_type shape,
                       const uint32_t *components);

/* `vector.xy` and its kin; EJ_NO_VALUE, but no error, if the letters are no swizzle of it. */
ej_value ej_build_swizzle(ej_builder *builder, ej_value vector, const char *letters);

/* `left and right` or `left or right` (EJ_OP_LOGICAL_AND or _OR), as Python has them for scalars.
 * Build the right operand between the two calls, and pass on what the first gave. */
ej_value ej_build_logic_begin(ej_builder *builder, ej_op op, ej_value left);
ej_value ej_build_logic_end(ej_builder *builder, ej_op op, ej_value left, ej_value right);

/* ej_build_yield of several values. Unless there is one, ej_build_end gives a tuple of places. */
void ej_build_yield_all(ej_builder *builder, const ej_value *values, size_t count);

/* ej_build_loop, then a break unless `condition`: call the second once the condition is built. */
void ej_build_while(ej_builder *builder, ej_value condition);

/* ej_build_var for a variable with no stated type: if `initial` is made from literals, the variable
 * takes the widest type that is stored in it. */
ej_value ej_build_declare(ej_builder *builder, ej_value initial);

/* Likewise for the argument of a parameter with no stated type. It gives the value to pass. */
ej_value ej_build_argument(ej_builder *builder, ej_value value);

/* ej_build_cast, except that what is made from literals keeps its precision and can still widen. */
ej_value ej_build_promote(ej_builder *builder, ej_value value, ej_dtype dtype);

/* A point in the order of evaluation. Take it just after a place is named. */
typedef struct {
    const ej_region *region;
    const ej_node *last;
} ej_mark;

ej_mark ej_build_mark(const ej_builder *builder);

/* Says which array parameters will share memory, so that a write to one counts as a write to the
 * others. `sharing` is borrowed, and has a u32 for each leaf, as ej_leaf_sharing gives it. */
void ej_builder_expect_sharing(ej_builder *builder, ej_span sharing);

/* How two arrays share memory, by that account. Those of one group count as overlapping. */
ej_overlap ej_value_overlap(const ej_builder *builder, ej_value array, ej_value other);

/* What a place held at the mark, if what was built since may write it. Otherwise `value` itself. */
ej_value ej_build_as_of(ej_builder *builder, ej_mark mark, ej_value value);

/* `place op= value`, where the value was built since the mark. The place counts as read at the
 * mark, as in Python. It is atomic for +, -, &, | and ^, and else a load and a store. */
void ej_build_augment(ej_builder *builder, ej_mark mark, ej_op op, ej_value place, ej_value value);

/* Faults unless 0 <= index < extent, where `extent` is an array's extent or a constant. */
void ej_build_check_index(ej_builder *builder, ej_value index, ej_value extent);

/* `left op right`. With `debug`, an integer +, -, * or << that wraps also prints a warning. */
ej_value ej_build_watched(ej_builder *builder, ej_op op, ej_value left, ej_value right);

/* Scalar places in one variable or element, as a vector that can be assigned. Others are read. */
ej_value ej_build_gather(ej_builder *builder, const ej_value *scalars, uint32_t count);

/* The u64 from which a launch's random numbers are made. */
ej_value ej_build_seed(ej_builder *builder);

/* ej_build_check, with values that `format` shows as in ej_build_print. */
void ej_build_check_values(ej_builder *builder, ej_value condition, ej_status status,
                           const char *format, const ej_value *values, size_t count);

/* Lets the func that is being built be called before its end. Call it after its parameters, with
 * the types that its returns will have. A recursive func must have no parallel loops. */
ej_function ej_build_func_declare(ej_builder *builder, const ej_type *results, size_t count);

/* Opens the body of a func that is built in place, and so can use its caller's values and places.
 * Returns leave it, and ej_build_end gives its results as a tuple. */
void ej_build_inline(ej_builder *builder);

#endif
