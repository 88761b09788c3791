/* Decoded PTX. Every register is 64 bits wide, and an instruction ignores the bits above its type.
 * Every operand is a register plus a constant, which covers immediates, addresses and negation. */
#ifndef EJ_TESTS_CUDA_PTX_H
#define EJ_TESTS_CUDA_PTX_H

#include "tests/cuda/double.h"

// clang-format off
#define PTX_MODIFIERS(X)                                                                          \
    X(rn) X(rz) X(rm) X(rp) X(rni) X(rzi) X(rmi) X(rpi) X(ftz) X(sat) X(approx) X(full) X(NaN)    \
    X(lo) X(hi) X(wide) X(cc) X(shiftamt) X(l) X(r) X(wrap) X(clamp) X(to) X(nc) X(relu) X(f4e)   \
    X(and) X(or) X(xor) X(add) X(min) X(max) X(inc) X(dec) X(exch) X(cas) X(popc)                 \
    X(sync) X(aligned) X(warp) X(red) X(up) X(down) X(bfly) X(idx) X(all) X(any) X(uni) X(ballot) \
    X(finite) X(infinite) X(number) X(notanumber) X(normal) X(subnormal)
#define AS_BIT(name) BIT_##name,
enum { PTX_MODIFIERS(AS_BIT) };
#define M(name) (1ULL << BIT_##name)
#define ROUNDS (M(rn) | M(rz) | M(rm) | M(rp))
#define REAL (ROUNDS | M(ftz) | M(sat))
#define ROUGH (REAL | M(approx) | M(full))
#define EXTREME (M(ftz) | M(NaN) | M(relu))
#define LOGIC (M(and) | M(or) | M(xor))
#define COMBINES (LOGIC | M(add) | M(min) | M(max))
#define UPDATES (COMBINES | M(inc) | M(dec) | M(exch) | M(cas))

/* The name; how it runs: i on integers, f on floats, n on either, u whatever the type, - in the
 * thread's own loop; the least and most operands; and the modifiers that the double honours. */
#define PTX_OPS(X)                                                                               \
    X(add, 'n', 3, 3, REAL | M(cc)) X(sub, 'n', 3, 3, REAL | M(cc))                              \
    X(addc, 'i', 3, 3, M(cc)) X(subc, 'i', 3, 3, M(cc)) X(madc, 'i', 4, 4, M(lo) | M(hi) | M(cc)) \
    X(mul, 'n', 3, 3, REAL | M(lo) | M(hi) | M(wide))                                            \
    X(mad, 'n', 4, 4, REAL | M(lo) | M(hi) | M(wide) | M(cc)) X(fma, 'f', 4, 4, REAL)            \
    X(div, 'n', 3, 3, ROUGH) X(rem, 'i', 3, 3, 0) X(abs, 'n', 2, 2, M(ftz))                      \
    X(neg, 'n', 2, 2, M(ftz)) X(min, 'n', 3, 4, EXTREME) X(max, 'n', 3, 4, EXTREME)              \
    X(and, 'i', 3, 3, 0) X(or, 'i', 3, 3, 0) X(xor, 'i', 3, 3, 0) X(not, 'i', 2, 2, 0)           \
    X(shl, 'i', 3, 3, 0) X(shr, 'i', 3, 3, 0) X(shf, 'i', 4, 4, M(l) | M(r) | M(wrap) | M(clamp)) \
    X(popc, 'i', 2, 2, 0) X(clz, 'i', 2, 2, 0) X(bfind, 'i', 2, 2, M(shiftamt))                  \
    X(brev, 'i', 2, 2, 0) X(bfe, 'i', 4, 4, 0) X(bfi, 'i', 5, 5, 0) X(prmt, 'i', 4, 4, M(f4e))   \
    X(szext, 'i', 3, 3, M(wrap) | M(clamp)) X(bmsk, 'i', 3, 3, M(wrap) | M(clamp))               \
    X(mov, 'u', 2, 5, 0) X(selp, 'u', 4, 4, 0) X(cvta, 'u', 2, 2, M(to)) X(isspacep, 'u', 2, 2, 0) \
    X(setp, 'n', 3, 5, M(ftz) | LOGIC) X(copysign, 'f', 3, 3, 0)                                 \
    X(testp, 'f', 2, 2, M(finite) | M(infinite) | M(number) | M(notanumber) | M(normal) | M(subnormal)) \
    X(rcp, 'f', 2, 2, ROUGH) X(sqrt, 'f', 2, 2, ROUGH) X(rsqrt, 'f', 2, 2, ROUGH)                \
    X(sin, 'f', 2, 2, ROUGH) X(cos, 'f', 2, 2, ROUGH) X(lg2, 'f', 2, 2, ROUGH)                   \
    X(ex2, 'f', 2, 2, ROUGH) X(tanh, 'f', 2, 2, ROUGH)                                           \
    X(cvt, 'n', 2, 3, REAL | M(rni) | M(rzi) | M(rmi) | M(rpi))                                  \
    X(ld, '-', 2, 9, M(nc)) X(st, '-', 2, 9, 0) X(atom, '-', 3, 4, UPDATES) X(red, '-', 2, 2, UPDATES) \
    X(bra, '-', 1, 1, M(uni)) X(brx, '-', 2, 2, M(idx) | M(uni)) X(call, '-', 1, ~0U, M(uni))    \
    X(ret, '-', 0, 0, M(uni)) X(exit, '-', 0, 0, 0) X(trap, '-', 0, 0, 0)                        \
    X(membar, '-', 0, 0, 0) X(fence, '-', 0, 0, 0) X(nanosleep, '-', 1, 1, 0)                    \
    X(bar, '-', 1, 4, M(sync) | M(warp) | M(red) | M(popc) | M(and) | M(or))                     \
    X(barrier, '-', 1, 4, M(sync) | M(aligned) | M(red) | M(popc) | M(and) | M(or))              \
    X(shfl, '-', 5, 6, M(sync) | M(up) | M(down) | M(bfly) | M(idx))                             \
    X(vote, '-', 3, 3, M(sync) | M(all) | M(any) | M(uni) | M(ballot))                           \
    X(match, '-', 3, 4, M(sync) | M(all) | M(any)) X(redux, '-', 3, 3, M(sync) | COMBINES)       \
    X(activemask, '-', 1, 1, 0) X(stacksave, '-', 1, 1, 0)
#define AS_OP(name, ...) OP_##name,
/* The last four are forms of mov, and the list of labels for a brx. */
typedef enum { PTX_OPS(AS_OP) OP_pack, OP_unpack, OP_special, OP_targets } ptx_op;

/* The first four have .x, .y and .z. An operand holds 3 times the index, plus the axis. */
#define PTX_SPECIALS(X)                                                                        \
    X(tid) X(ntid) X(ctaid) X(nctaid) X(laneid) X(warpid) X(smid) X(lanemask_eq) X(lanemask_lt) \
    X(lanemask_le) X(lanemask_gt) X(lanemask_ge) X(clock) X(clock64) X(globaltimer)            \
    X(dynamic_smem_size)
#define AS_SPECIAL(name) SPECIAL_##name,
typedef enum { PTX_SPECIALS(AS_SPECIAL) } ptx_special;
// clang-format on

/* Constants are kept with the globals. Shared, local and parameter addresses have 32 bits and do
 * not overlap; each shared variable has a range of its own, so that running off one is seen. */
typedef enum { SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAM } ptx_space;
enum { SHARED_SHIFT = 18, LOCAL_START = 0x40000000, PARAM_START = 0x50000000 };

/* What cvta adds to make an address generic. */
static inline uint64_t ptx_window(ptx_space space) {
    return space > SPACE_GLOBAL ? 0x7000000080000000 + ((uint64_t)space << 32) : 0;
}
static inline ptx_space ptx_space_of(uint64_t generic) {
    uint64_t space = (generic - 0x7000000080000000) >> 32;
    return space >= SPACE_SHARED && space <= SPACE_PARAM ? space : SPACE_GLOBAL;
}

enum { REG_ZERO, REG_SINK, REG_FRAME, FIRST_REG };
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

typedef struct {
    uint64_t mask, sign; /* the sign bit of a signed integer, else 0 */
    uint8_t bits, lanes; /* a packed type is two lanes of `bits` */
    bool is_float;
} ptx_type;

static inline uint64_t ptx_extend(const ptx_type *type, uint64_t value) {
    return ((value & type->mask) ^ type->sign) - type->sign;
}

typedef struct {
    uint64_t add;
    uint32_t reg;
} ptx_operand;

typedef struct ptx_instruction ptx_instruction;

/* `in` is four inputs and the carry flag, which may be updated. A second result is bit 1. */
typedef uint64_t ptx_compute(const ptx_instruction *at, uint64_t *in);

struct ptx_instruction {
    ptx_compute *compute; /* for those that only compute */
    ptx_operand guard;
    ptx_operand *operands; /* with braces flattened, and followed by zeros */
    uint32_t count, outs;  /* of all operands, and of those in the first group */
    ptx_op op;
    ptx_space space;
    uint64_t modifiers;
    ptx_type type, from;
    uint32_t relation, line;
    uint32_t callee; /* which operand of a call points to its ptx_function */
};

typedef struct {
    uint32_t offset, size;
} ptx_extent;

typedef struct ptx_function {
    const char *name;
    bool is_entry, is_recursive;
    void *handle;
    EJ_VEC(ptx_instruction) code;
    EJ_VEC(ptx_extent) parameters; /* of a .func: in its frame, results first */
    EJ_VEC(struct ptx_function *) callees;
    EJ_VEC(uint32_t) shared; /* the variables that it names */
    uint32_t registers, frame_bytes, local_bytes, parameter_bytes, max_threads, exact_block[3];
    uint32_t shared_bytes; /* with its callees' */
} ptx_function;

typedef struct {
    uint64_t address, size;
    uint8_t *bytes;
} ptx_global;

typedef struct {
    ej_arena arena;
    int version, target; /* 78 and 90 for PTX 7.8 on sm_90 */
    bool has_cached_loads;
    EJ_VEC(ptx_function *) functions;
    EJ_VEC(ptx_global) globals;
    EJ_VEC(ptx_extent) shared; /* the offset in its range; a size of 0 is the launch's */
} ptx_module;

typedef struct {
    const ptx_module *module;
    const ptx_function *entry;
    const context *owner;
    uint32_t grid[3], block[3], dynamic_shared_bytes, resident_blocks;
    uint8_t *parameters;
    uint64_t serial; /* counts from 1 */
} ptx_launch;

/* Gives NULL or what is wrong. Either way the caller releases the arena of the zeroed `module`. */
const char *ptx_parse(const char *text, ptx_module *module);

/* NULL if the double cannot compute that instruction on its type. `how` is from PTX_OPS. */
ptx_compute *ptx_computation(const ptx_instruction *at, char how);
/* What an atom, red or redux makes of `old`. */
uint64_t ptx_update(const ptx_instruction *at, uint64_t old, uint64_t b, uint64_t c, bool flushes);
uint64_t ptx_float_bits(const ptx_type *type, double value);

CUresult ptx_run(const ptx_launch *launch);

#endif
