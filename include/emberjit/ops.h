/* The table of operations. It yields the `ej_op` enum, and drives the builder's type rules, the
 * printer, the parser, the verifier, the passes and the Python builtins.
 *
 * A row is X(id, name, symbol, least operands, most operands, flags, description). `symbol` is the
 * prefix or infix spelling, or "". Include <emberjit/emberjit.h> rather than this file. */
#ifndef EMBERJIT_OPS_H
#define EMBERJIT_OPS_H

enum {
    EJ_INTEGERS = 1 << 0,   /* rejects float operands */
    EJ_FLOATS = 1 << 1,     /* rejects integer operands */
    EJ_TO_FLOAT = 1 << 2,   /* converts integer operands to the default float */
    EJ_COUNTS = 1 << 3,     /* converts u1 operands to the default integer */
    EJ_COMPARES = 1 << 4,   /* gives u1 */
    EJ_COMMUTES = 1 << 5,   /* its two operands may swap */
    EJ_UPDATES = 1 << 6,    /* has an atomic form: see ej_build_update */
    EJ_DIVIDES = 1 << 7,    /* an integer zero as second operand is a fault */
    EJ_KEEPS_LEFT = 1 << 8, /* has the type of its first operand */
    EJ_METHOD = 1 << 9,     /* in Python, a method of vectors and matrices */
    EJ_FLOATING = 1 << 10,  /* constant for a launch, so it belongs to no region */
    EJ_EFFECT = 1 << 11,    /* stays even when nothing uses it */
    EJ_ACCESS = 1 << 12,    /* operands begin: storage, indices, component */
    EJ_EXITS = 1 << 13,     /* ends its region */
    EJ_NO_RESULT = 1 << 14, /* a thread operation that gives nothing */
    EJ_SHUFFLES = 1 << 15,  /* gives another thread's second operand, which may have any type */
    EJ_BARRIER = 1 << 16    /* waits for every thread of the block */
};

#define EJ_MANY 0xffff /* as a number of operands: no bound */

/* clang-format off */

/* Applied to each element, after broadcasting scalars and promoting types. */
#define EJ_ARITHMETIC_OPS(X) \
    X(ADD,      "add",      "+",  2, 2, EJ_COUNTS | EJ_COMMUTES | EJ_UPDATES, "Sum; integers wrap.") \
    X(SUB,      "sub",      "-",  2, 2, EJ_COUNTS | EJ_UPDATES, "Difference; integers wrap.") \
    X(MUL,      "mul",      "*",  2, 2, EJ_COUNTS | EJ_COMMUTES | EJ_UPDATES, "Product; integers wrap.") \
    X(DIV,      "truediv",  "/",  2, 2, EJ_TO_FLOAT, "Quotient, as a float.") \
    X(FLOORDIV, "floordiv", "//", 2, 2, EJ_COUNTS | EJ_DIVIDES, "Quotient, rounded down.") \
    X(MOD,      "mod",      "%",  2, 2, EJ_COUNTS | EJ_DIVIDES, "Remainder with the divisor's sign.") \
    X(RAW_DIV,  "raw_div",  "",   2, 2, EJ_COUNTS | EJ_DIVIDES, "Quotient as in C.") \
    X(RAW_MOD,  "raw_mod",  "",   2, 2, EJ_COUNTS | EJ_DIVIDES, "Remainder with the dividend's sign.") \
    X(MIN,      "min",      "",   2, 2, EJ_COMMUTES | EJ_UPDATES, "The lesser; a NaN is ignored.") \
    X(MAX,      "max",      "",   2, 2, EJ_COMMUTES | EJ_UPDATES, "The greater; a NaN is ignored.") \
    X(AND,      "bit_and",  "&",  2, 2, EJ_INTEGERS | EJ_COMMUTES | EJ_UPDATES, "Bitwise and.") \
    X(OR,       "bit_or",   "|",  2, 2, EJ_INTEGERS | EJ_COMMUTES | EJ_UPDATES, "Bitwise or.") \
    X(XOR,      "bit_xor",  "^",  2, 2, EJ_INTEGERS | EJ_COMMUTES | EJ_UPDATES, "Bitwise exclusive or.") \
    X(SHL,      "bit_shl",  "<<", 2, 2, EJ_INTEGERS | EJ_COUNTS | EJ_KEEPS_LEFT, "Left shift, by a count taken modulo the width.") \
    X(SAR,      "bit_sar",  ">>", 2, 2, EJ_INTEGERS | EJ_COUNTS | EJ_KEEPS_LEFT, "Right shift that keeps the sign.") \
    X(SHR,      "bit_shr",  "",   2, 2, EJ_INTEGERS | EJ_COUNTS | EJ_KEEPS_LEFT, "Right shift that brings in zeros.") \
    X(EQ,       "eq",       "==", 2, 2, EJ_COMPARES | EJ_COMMUTES, "Equal.") \
    X(NE,       "ne",       "!=", 2, 2, EJ_COMPARES | EJ_COMMUTES, "Not equal.") \
    X(LT,       "lt",       "<",  2, 2, EJ_COMPARES, "Less.") \
    X(LE,       "le",       "<=", 2, 2, EJ_COMPARES, "Less or equal.") \
    X(GT,       "gt",       ">",  2, 2, EJ_COMPARES, "Greater.") \
    X(GE,       "ge",       ">=", 2, 2, EJ_COMPARES, "Greater or equal.") \
    X(NEG,      "neg",      "-",  1, 1, EJ_COUNTS, "Negation.") \
    X(NOT,      "bit_not",  "~",  1, 1, EJ_INTEGERS, "Bitwise complement.") \
    X(ABS,      "abs",      "",   1, 1, 0, "Absolute value.") \
    X(POPCNT,   "popcnt",   "",   1, 1, EJ_INTEGERS | EJ_COUNTS, "Number of set bits, as an i32.") \
    X(CLZ,      "clz",      "",   1, 1, EJ_INTEGERS | EJ_COUNTS, "Number of leading zero bits, as an i32.") \
    X(SQRT,     "sqrt",     "",   1, 1, EJ_TO_FLOAT, "Square root.") \
    X(RSQRT,    "rsqrt",    "",   1, 1, EJ_TO_FLOAT, "Reciprocal of the square root.") \
    X(FLOOR,    "floor",    "",   1, 1, EJ_FLOATS, "Nearest whole number below.") \
    X(CEIL,     "ceil",     "",   1, 1, EJ_FLOATS, "Nearest whole number above.") \
    X(ROUND,    "round",    "",   1, 1, EJ_FLOATS, "Nearest whole number; ties go away from zero.") \
    X(SELECT,   "select",   "",   3, 3, 0, "The second operand where the first is nonzero, else the third.")

/* Applied to each element too, by the math library. */
#define EJ_MATH_OPS(X) \
    X(SIN,   "sin",   "",   1, 1, EJ_FLOATS, "Sine.") \
    X(COS,   "cos",   "",   1, 1, EJ_FLOATS, "Cosine.") \
    X(TAN,   "tan",   "",   1, 1, EJ_FLOATS, "Tangent.") \
    X(ASIN,  "asin",  "",   1, 1, EJ_FLOATS, "Inverse sine.") \
    X(ACOS,  "acos",  "",   1, 1, EJ_FLOATS, "Inverse cosine.") \
    X(ATAN2, "atan2", "",   2, 2, EJ_TO_FLOAT, "Angle of the point (x, y), given y and x.") \
    X(TANH,  "tanh",  "",   1, 1, EJ_FLOATS, "Hyperbolic tangent.") \
    X(EXP,   "exp",   "",   1, 1, EJ_TO_FLOAT, "Exponential.") \
    X(LOG,   "log",   "",   1, 1, EJ_TO_FLOAT, "Natural logarithm.") \
    X(POW,   "pow",   "**", 2, 2, EJ_COUNTS, "Power; an integer exponent keeps the base's type.")

/* Expanded by the builder into the operations above: these never appear in the IR. */
#define EJ_COMPOSITE_OPS(X) \
    X(LOGICAL_NOT, "logical_not",   "not", 1, 1, EJ_INTEGERS, "1 where the operand is zero, else 0.") \
    X(LOGICAL_AND, "logical_and",   "and", 2, 2, EJ_INTEGERS, "1 where both are nonzero, else 0.") \
    X(LOGICAL_OR,  "logical_or",    "or",  2, 2, EJ_INTEGERS, "1 where either is nonzero, else 0.") \
    X(ISNAN,       "isnan",         "",    1, 1, EJ_TO_FLOAT, "1 where the operand is a NaN.") \
    X(ISINF,       "isinf",         "",    1, 1, EJ_TO_FLOAT, "1 where the operand is infinite.") \
    X(FFS,         "ffs",           "",    1, 1, EJ_INTEGERS, "Place of the lowest set bit, from 1, or 0 if there is none; an i32.") \
    X(MATMUL,      "matmul",        "@",   2, 2, 0, "Matrix product, with a vector on either side.") \
    X(DOT,         "dot",           "",    2, 2, EJ_METHOD, "Dot product.") \
    X(CROSS,       "cross",         "",    2, 2, EJ_METHOD, "Cross product; a scalar in two dimensions.") \
    X(OUTER,       "outer_product", "",    2, 2, EJ_METHOD, "Outer product.") \
    X(FROBENIUS,   "frobenius_inner", "",  2, 2, EJ_METHOD, "Sum of the products of matching elements.") \
    X(NORM_SQR,    "norm_sqr",      "",    1, 1, EJ_METHOD, "Sum of squares.") \
    X(NORM,        "norm",          "",    1, 2, EJ_METHOD, "sqrt(norm_sqr + eps).") \
    X(NORM_INV,    "norm_inv",      "",    1, 2, EJ_METHOD, "rsqrt(norm_sqr + eps).") \
    X(NORMALIZED,  "normalized",    "",    1, 2, EJ_METHOD, "The vector divided by (norm + eps).") \
    X(TRANSPOSE,   "transpose",     "",    1, 1, EJ_METHOD, "Transpose.") \
    X(TRACE,       "trace",         "",    1, 1, EJ_METHOD, "Sum of the diagonal.") \
    X(DETERMINANT, "determinant",   "",    1, 1, EJ_METHOD, "Determinant, up to 12x12.") \
    X(INVERSE,     "inverse",       "",    1, 1, EJ_METHOD, "Inverse, up to 12x12.") \
    X(SUM,         "sum",           "",    1, 1, EJ_METHOD, "Sum of the elements.") \
    X(LEAST,       "min",           "",    1, 1, EJ_METHOD, "Least element.") \
    X(GREATEST,    "max",           "",    1, 1, EJ_METHOD, "Greatest element.") \
    X(ANY,         "any",           "",    1, 1, EJ_METHOD, "1 if any element is nonzero.") \
    X(ALL,         "all",           "",    1, 1, EJ_METHOD, "1 if every element is nonzero.")

/* For CUDA alone. Operands and results are i32, unless a flag says otherwise. A warp operation's
 * first operand is a mask of the lanes that take part. */
#define EJ_THREAD_OPS(X) \
    X(THREAD_INDEX,        "thread_idx",        "", 0, 0, 0, "This thread's number in its block.") \
    X(GLOBAL_THREAD_INDEX, "global_thread_idx", "", 0, 0, 0, "This thread's number in the launch.") \
    X(BLOCK_SYNC,     "block_sync",     "", 0, 0, EJ_EFFECT | EJ_BARRIER | EJ_NO_RESULT, "Waits for every thread of the block.") \
    X(BLOCK_ALL,      "block_all",      "", 1, 1, EJ_EFFECT | EJ_BARRIER, "Waits likewise; 1 if every thread gave a nonzero.") \
    X(BLOCK_ANY,      "block_any",      "", 1, 1, EJ_EFFECT | EJ_BARRIER, "Waits likewise; 1 if any thread gave a nonzero.") \
    X(BLOCK_COUNT,    "block_count",    "", 1, 1, EJ_EFFECT | EJ_BARRIER, "Waits likewise; the number of threads that gave a nonzero.") \
    X(BLOCK_FENCE,    "block_fence",    "", 0, 0, EJ_EFFECT | EJ_NO_RESULT, "Orders this thread's accesses, as the block sees them.") \
    X(GRID_FENCE,     "grid_fence",     "", 0, 0, EJ_EFFECT | EJ_NO_RESULT, "Orders this thread's accesses, as the device sees them.") \
    X(WARP_SYNC,      "warp_sync",      "", 1, 1, EJ_EFFECT | EJ_NO_RESULT, "Waits for the lanes in the mask.") \
    X(WARP_ACTIVE,    "warp_active",    "", 0, 0, EJ_EFFECT, "The mask of the lanes that are running here.") \
    X(WARP_ALL,       "warp_all",       "", 2, 2, EJ_EFFECT, "1 if every lane gave a nonzero.") \
    X(WARP_ANY,       "warp_any",       "", 2, 2, EJ_EFFECT, "1 if any lane gave a nonzero.") \
    X(WARP_UNIQUE,    "warp_unique",    "", 2, 2, EJ_EFFECT, "1 if every lane gave a nonzero, or none did.") \
    X(WARP_BALLOT,    "warp_ballot",    "", 2, 2, EJ_EFFECT, "The mask of the lanes that gave a nonzero.") \
    X(WARP_MATCH_ANY, "warp_match_any", "", 2, 2, EJ_EFFECT, "The mask of the lanes that gave the same value as this one.") \
    X(WARP_MATCH_ALL, "warp_match_all", "", 2, 2, EJ_EFFECT, "The mask, if every lane gave the same value; else 0.") \
    X(SHUFFLE,        "shuffle",        "", 3, 3, EJ_EFFECT | EJ_SHUFFLES, "The value that a given lane has.") \
    X(SHUFFLE_UP,     "shuffle_up",     "", 3, 3, EJ_EFFECT | EJ_SHUFFLES, "The value of the lane that is so many below, or else this one's.") \
    X(SHUFFLE_DOWN,   "shuffle_down",   "", 3, 3, EJ_EFFECT | EJ_SHUFFLES, "The value of the lane that is so many above, or else this one's.") \
    X(SHUFFLE_XOR,    "shuffle_xor",    "", 3, 3, EJ_EFFECT | EJ_SHUFFLES, "The value of the lane whose number differs in the given bits.")

/* Made by builder functions of their own, not by ej_build_op. */
#define EJ_STRUCTURE_OPS(X) \
    X(CONST,       "const",       "", 0, 0, EJ_FLOATING, "A number.") \
    X(ARGUMENT,    "argument",    "", 0, 0, EJ_FLOATING, "One component of a kernel's value parameter.") \
    X(ARRAY,       "array",       "", 0, 0, EJ_FLOATING, "A kernel's array parameter.") \
    X(EXTENT,      "extent",      "", 0, 0, EJ_FLOATING, "The length of one axis of an array.") \
    X(SEED,        "seed",        "", 0, 0, EJ_FLOATING, "64 random bits, new for each launch.") \
    X(SHARED,      "shared",      "", 0, 0, EJ_FLOATING, "Storage that the threads of a CUDA block share.") \
    X(CAST,        "cast",        "", 1, 1, 0, "The operand, converted to the node's type.") \
    X(BIT_CAST,    "bit_cast",    "", 1, 1, 0, "The operand's bits, read as the node's type.") \
    X(VAR,         "var",         "", 0, 0, 0, "Local storage, zeroed here.") \
    X(LOAD,        "load",        "", 2, EJ_MANY, EJ_ACCESS, "Reads one component.") \
    X(STORE,       "store",       "", 3, EJ_MANY, EJ_ACCESS | EJ_EFFECT, "Writes its last operand.") \
    X(ATOMIC,      "atomic",      "", 3, EJ_MANY, EJ_ACCESS | EJ_EFFECT, "Combines its last operand into place; gives the old value.") \
    X(RANDOM,      "random",      "", 0, 0, EJ_EFFECT, "32 random bits.") \
    X(PRINT,       "print",       "", 0, EJ_MANY, EJ_EFFECT, "Formats its operands and prints them.") \
    X(CHECK,       "check",       "", 1, EJ_MANY, EJ_EFFECT, "Faults unless the first operand is 1.") \
    X(CHECK_INDEX, "check_index", "", 2, 2, EJ_EFFECT, "Faults unless 0 <= index < extent.") \
    X(IF,          "if",          "", 1, 1, EJ_EFFECT, "Runs one of two regions.") \
    X(BLOCK,       "block",       "", 0, 0, EJ_EFFECT, "Runs its region once; a break leaves it.") \
    X(TURNS,       "turns",       "", 2, EJ_MANY, EJ_EFFECT, "Runs its region once; lanes whose keys are equal take turns.") \
    X(LOOP,        "loop",        "", 0, 0, EJ_EFFECT, "Repeats its region until a break.") \
    X(FOR,         "for",         "", 2, EJ_MANY, EJ_EFFECT, "Counts from begin to end on each axis.") \
    X(INDEX,       "index",       "", 0, 0, EJ_EFFECT, "One counter of the enclosing for.") \
    X(BREAK,       "break",       "", 0, 0, EJ_EFFECT | EJ_EXITS, "Leaves its target.") \
    X(CONTINUE,    "continue",    "", 0, 0, EJ_EFFECT | EJ_EXITS, "Starts its target's next iteration.") \
    X(HINT,        "hint",        "", 2, EJ_MANY, 0, "The first operand; the rest tell differentiation about it.") \
    X(PARAM,       "param",       "", 0, 0, EJ_EFFECT, "One parameter of the enclosing func.") \
    X(CALL,        "call",        "", 0, EJ_MANY, EJ_EFFECT, "Runs a func.") \
    X(RESULT,      "result",      "", 1, 1, 0, "One result of a call.") \
    X(RETURN,      "return",      "", 0, EJ_MANY, EJ_EFFECT, "Ends a func or the kernel, with its results.")

#define EJ_OPS(X) \
    EJ_ARITHMETIC_OPS(X) EJ_MATH_OPS(X) EJ_COMPOSITE_OPS(X) EJ_THREAD_OPS(X) EJ_STRUCTURE_OPS(X)

#define EJ_OP_AS_ENUM(id, ...) EJ_OP_##id,
typedef enum { EJ_OPS(EJ_OP_AS_ENUM) } ej_op;

/* clang-format on */

#endif
