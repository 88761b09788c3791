/* Flexible variables: those that start as literals, and take the widest type stored in them.
 *
 * A func is built once for all callers, whether they pass literals or not. So a variable that
 * starts from a parameter is not widened itself. The parameter notes the type, and each call then
 * widens its argument if that is flexible. */
#include "compiler/ir/build.h"
#include "compiler/ir/literals.h"

ej_builder *ej_builder_create_inferring(const ej_options *options, const char *kernel_name,
                                        ej_inference *inference) {
    ej_builder *b = ej_builder_create(options, kernel_name);
    b->inference = inference;
    return b;
}

ej_value ej_flexible_mark(ej_builder *b, ej_value fresh, ej_flexible *flexible) {
    ej_entry *entry = b->values.items[fresh];
    if (fresh && entry->type.dtype != EJ_U1) entry->flexible = flexible;
    return fresh;
}

ej_flexible *ej_flexible_combine(const ej_builder *b, ej_flexible *first, ej_flexible *second) {
    if (!first || !second) return NULL;
    return first == &b->literals || (second->parameter && !first->parameter) ? second : first;
}

void ej_flexible_note_operands(const ej_entry *const *operands, size_t count) {
    bool has_float = false;
    for (size_t i = 0; i < count; i++) has_float |= ej_dtype_is_float(operands[i]->type.dtype);
    for (size_t i = 0; has_float && i < count; i++)
        if (operands[i]->flexible) operands[i]->flexible->has_met_float = true;
}

ej_flexible *ej_flexible_parameter(ej_builder *b, uint32_t number) {
    ej_flexible *parameter = EJ_NEW(&b->arena, ej_flexible, 1);
    parameter->parameter = parameter;
    parameter->number = number;
    return parameter;
}

ej_value ej_build_argument(ej_builder *b, ej_value value) {
    ej_variable_key key = {b->body.calls, b->body.position++, b->location};
    value = ej_build_read(b, value);
    const ej_entry *number = ej_entry_get(b, value);
    if (!number || !number->flexible || !b->inference) return value;
    ej_flexible *flexible = EJ_NEW(&b->arena, ej_flexible, 1);
    *flexible = (ej_flexible){.key = key, .parameter = number->flexible->parameter};
    ej_dtype dtype =
        ej_dtype_promote(ej_inference_type_of(b->inference, key) ?: EJ_U1, number->type.dtype);
    return ej_flexible_mark(b, ej_build_promote(b, value, dtype), flexible);
}

ej_value ej_build_declare(ej_builder *b, ej_value initial) {
    initial = ej_build_argument(b, initial);
    ej_flexible *flexible = b->inference ? b->values.items[initial]->flexible : NULL;
    return ej_flexible_mark(b, ej_build_var(b, initial), flexible);
}

static void widen(ej_builder *b, ej_flexible *flexible, ej_dtype from, ej_dtype to,
                  ej_location store) {
    ej_flexible *noted = flexible->parameter ?: flexible;
    ej_dtype wanted = ej_dtype_promote(noted->wanted ?: from, to);
    if (wanted == (noted->wanted ?: from)) return;
    noted->store = store;
    if (flexible->parameter || ej_dtype_is_float(from) == ej_dtype_is_float(to))
        noted->wanted = wanted;
    if (!flexible->parameter &&
        !ej_inference_widen(b->inference, from, (ej_widening){flexible->key, wanted, store}))
        ej_build_fail(b, EJ_ERROR_LIMIT,
                      "too many variables start as literals and are then given wider types; "
                      "declare this one as %s",
                      ej_dtype_name(wanted));
}

void ej_flexible_note_store(ej_builder *b, const ej_entry *place, ej_dtype stored, bool is_update) {
    ej_flexible *flexible = place->flexible;
    if (!flexible || !stored) return;
    ej_dtype held = place->type.dtype, default_fp = b->options.default_fp;
    bool is_wider = ej_dtype_bits(stored) > ej_dtype_bits(held);
    if (ej_dtype_is_float(held)) {
        is_wider &= ej_dtype_is_float(stored);
    } else if (ej_dtype_is_float(stored)) {
        /* Otherwise it is the conversion that Taichi's programs write as `cell = x * inv_dx`. */
        is_wider =
            is_update || flexible->has_met_float || ej_dtype_is_wider_float(stored, default_fp);
        stored = ej_dtype_promote(stored, default_fp);
    }
    if (is_wider) widen(b, flexible, held, stored, b->location);
}

void ej_flexible_note_call(ej_builder *b, const ej_entry *parameter, const ej_entry *argument) {
    const ej_flexible *noted = parameter->flexible;
    if (b->inference && noted && noted->wanted && argument->flexible)
        widen(b, argument->flexible, argument->type.dtype, noted->wanted, noted->store);
}

ej_value ej_flexible_read(ej_builder *b, const ej_entry *place, ej_value value) {
    ej_flexible *flexible = place->flexible;
    /* This build will be dropped, but going on in the wider type finds the next variables now. */
    if (flexible && flexible->wanted && !flexible->parameter)
        value = ej_build_promote(b, value, flexible->wanted);
    return ej_flexible_mark(b, value, flexible);
}
