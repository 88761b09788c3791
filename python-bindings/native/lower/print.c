/* `print`, and the messages of asserts.
 *
 * Formatting a kernel value gives text with a mark in it, which names the value and its conversion.
 * So f-strings, str.format and concatenation are Python's own, and the marks are turned into a
 * format and its values only at the end. A mark is bounded by a lone surrogate, which no real text
 * holds. */
#include "python-bindings/native/lower/print.h"
#include "base/format.h"
#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"

#define MARK "\xed\xa0\x80" /* U+D800, as "surrogatepass" encodes it */

static void write_mark(ej_lowering *lw, ej_value scalar, const char *specification, ej_bytes *out) {
    ej_dtype dtype = ej_value_type(lw->builder, scalar).dtype;
    char letter = ej_dtype_is_float(dtype) ? 'f' : dtype == EJ_U64 ? 'u' : 'd';
    int size = (int)strspn(specification, "-+ #.0123456789");
    const char *rest = specification + size;
    rest += strspn(rest, "lh");
    if (*rest && !(dtype == EJ_U64 && *rest == 'd')) letter = *rest;
    const char *conversion =
        ej_arena_format(&lw->arena, "%%%.*s%s%c", size, specification,
                        !*specification && dtype == EJ_F64 ? ".12" : "", letter);
    if ((*rest && rest[1]) || !ej_conversion_size(conversion))
        ej_build_fail(lw->builder, EJ_ERROR_TYPE,
                      "expected a format such as .3f or 4d, but got `%s`", specification);
    ej_bytes_format(out, MARK "%u%s" MARK, scalar, conversion);
}

PyObject *ej_format_value(ej_lowering *lw, PyObject *object, PyObject *specification) {
    PyObject *given = specification ?: ej_keep(lw, PyUnicode_FromString(""));
    const char *text = given ? PyUnicode_AsUTF8(given) : NULL;
    ej_value value = text ? ej_unwrap(lw, ej_settle(lw, object)) : EJ_NO_VALUE;
    if (!value) return NULL;
    ej_type type = ej_value_type(lw->builder, value);
    ej_bytes out = {0};
    ej_bytes_format(&out, "%.*s", (int)type.rank, "[[");
    for (uint32_t i = 0; i < ej_type_components(type); i++) {
        if (i) ej_bytes_format(&out, type.rank == 2 && i % type.columns == 0 ? "], [" : ", ");
        write_mark(lw, ej_build_pick(lw->builder, value, ej_scalar_type(EJ_VOID), &i), text, &out);
    }
    ej_bytes_format(&out, "%.*s", (int)type.rank, "]]");
    PyObject *marked =
        ej_built(lw) ? PyUnicode_DecodeUTF8(out.data, (Py_ssize_t)out.size, "surrogatepass") : NULL;
    ej_bytes_fini(&out);
    return ej_keep(lw, marked);
}

static PyObject *text_of(ej_lowering *lw, PyObject *object, PyObject *specification);

static PyObject *join(ej_lowering *lw, const char *separator, PyObject *texts) {
    PyObject *between = texts ? ej_keep(lw, PyUnicode_FromString(separator)) : NULL;
    return between ? ej_keep(lw, PyUnicode_Join(between, texts)) : NULL;
}

static PyObject *aggregate_text(ej_lowering *lw, PyObject *object, PyObject *specification) {
    PyObject *names = ej_part_names(lw, object), *parts = names ? ej_parts(lw, object) : NULL;
    PyObject *texts = parts ? ej_keep(lw, PyList_New(0)) : NULL;
    if (!texts || !ej_descend(lw)) return NULL;
    for (Py_ssize_t i = 0; texts && i < PyTuple_GET_SIZE(parts); i++) {
        PyObject *text = text_of(lw, PyTuple_GET_ITEM(parts, i), specification);
        if (text && names != Py_None)
            text = ej_keep(lw, PyUnicode_FromFormat("%R: %U", PyTuple_GET_ITEM(names, i), text));
        if (!text || PyList_Append(texts, text) < 0) texts = NULL;
    }
    ej_ascend(lw);
    PyObject *joined = join(lw, ", ", texts);
    return joined ? ej_keep(lw, PyUnicode_FromFormat(names == Py_None ? "[%U]" : "{%U}", joined))
                  : NULL;
}

/* A constant prints as it would if it were known only at run time. */
static PyObject *text_of(ej_lowering *lw, PyObject *object, PyObject *specification) {
    if (ej_is_numeric(object) && !PyLong_Check(object) && !lw->static_depth)
        return ej_format_value(lw, object, specification);
    if (ej_is_aggregate(object) && !lw->static_depth)
        return aggregate_text(lw, object, specification);
    if (PyBool_Check(object) && !lw->static_depth)
        object = ej_keep(lw, PyLong_FromLong(object == Py_True));
    return ej_read_whole(lw, object, false) ? ej_keep(lw, PyObject_Format(object, specification))
                                            : NULL;
}

PyObject *ej_as_format_argument(ej_lowering *lw, PyObject *object, Py_ssize_t Py_UNUSED(position),
                                void *Py_UNUSED(user)) {
    bool is_constant = PyFloat_CheckExact(object) ||
                       (PyLong_CheckExact(object) &&
                        ej_dtype_holds(lw->options->default_ip, PyNumber_AsSsize_t(object, NULL)));
    if (is_constant && lw->print_depth && !lw->static_depth)
        return ej_wrap(lw, ej_unwrap(lw, object)); /* so that printf's specs apply */
    return ej_is_aggregate(object) && ej_holds_values(object) ? aggregate_text(lw, object, NULL)
                                                              : object;
}

bool ej_is_marked_text(PyObject *object) {
    return PyUnicode_Check(object) && PyUnicode_FindChar(object, 0xd800, 0, PY_SSIZE_T_MAX, 1) >= 0;
}

PyObject *ej_lower_formatted(ej_lowering *lw, PyObject *node) {
    if (ej_ast_kind_of(node) == EJ_AST_JoinedStr) {
        PyObject *parts = EJ_AST(node, values), *texts = ej_keep(lw, PyList_New(0));
        for (Py_ssize_t i = 0; texts && i < PyList_GET_SIZE(parts); i++)
            if (!ej_lower_into(lw, PyList_GET_ITEM(parts, i), false, texts)) return NULL;
        return join(lw, "", texts);
    }
    PyObject *value = ej_lower_operand(lw, EJ_AST(node, value)),
             *specification = EJ_AST(node, format_spec);
    if (!value || (specification != Py_None && !(specification = ej_lower_expr(lw, specification))))
        return NULL;
    if (PyLong_AsLong(EJ_AST(node, conversion)) == 'r' && !ej_holds_values(value))
        value = ej_read_whole(lw, value, false) ? ej_keep(lw, PyObject_Repr(value)) : NULL;
    if (value && specification == Py_None && ej_number_kind(value))
        return ej_keep(lw, PyObject_Format(value, NULL));
    return value ? text_of(lw, value, specification == Py_None ? NULL : specification) : NULL;
}

typedef struct {
    const char *format;
    EJ_VEC(ej_value) values;
} message;

static bool take_marks(ej_lowering *lw, PyObject *text, message *taken) {
    PyObject *encoded =
        text ? ej_keep(lw, PyUnicode_AsEncodedString(text, NULL, "surrogatepass")) : NULL;
    if (!encoded) return false;
    char *next = PyBytes_AS_STRING(encoded);
    bool has_marks = strstr(next, MARK), in_mark = false;
    ej_bytes format = {0};
    ej_bytes_extend(&format, 0);
    while (*next) {
        if (strncmp(next, MARK, strlen(MARK)) != 0) {
            if (*next == '%' && has_marks && !in_mark) ej_bytes_append(&format, next, 1);
            ej_bytes_append(&format, next++, 1);
            continue;
        }
        next += strlen(MARK);
        if ((in_mark = !in_mark))
            EJ_PUSH(&lw->arena, taken->values, (ej_value)strtoul(next, &next, 10));
    }
    taken->format = ej_arena_copy(&lw->arena, format.data, format.size + 1);
    ej_bytes_fini(&format);
    return true;
}

PyObject *ej_lower_print(ej_lowering *lw, ej_arguments arguments) {
    PyObject *separator = ej_keep(lw, PyUnicode_FromString(" ")),
             *end = ej_keep(lw, PyUnicode_FromString("\n"));
    for (Py_ssize_t i = arguments.count; i < ej_arguments_total(arguments); i++) {
        PyObject *name = PyTuple_GET_ITEM(arguments.keywords, i - arguments.count),
                 *given = arguments.items[i];
        bool is_end = PyUnicode_CompareWithASCIIString(name, "end") == 0;
        if ((!is_end && PyUnicode_CompareWithASCIIString(name, "sep") != 0) ||
            !PyUnicode_Check(given))
            return PyErr_Format(ej_py.KernelTypeError,
                                "print takes the strings `sep` and `end`, but got %U=%R", name,
                                given);
        *(is_end ? &end : &separator) = given;
    }
    PyObject *texts = separator && end ? ej_keep(lw, PyList_New(0)) : NULL;
    for (Py_ssize_t i = 0; texts && i < arguments.count; i++) {
        PyObject *text = text_of(lw, arguments.items[i], NULL);
        if (!text || PyList_Append(texts, text) < 0) return NULL;
    }
    PyObject *line = texts ? ej_keep(lw, PyUnicode_Join(separator, texts)) : NULL;
    message taken = {0};
    if (!line || !take_marks(lw, ej_keep(lw, PyUnicode_Concat(line, end)), &taken)) return NULL;
    ej_build_print(lw->builder, taken.format, taken.values.items, taken.values.count);
    return ej_built(lw) ? Py_None : NULL;
}

/* The message is evaluated only if the assert fails, as in Python. Without `debug`, it cannot. */
/* Faults unless `holds`. `given` is the message, or NULL. */
static bool build_check(ej_lowering *lw, ej_value holds, PyObject *given, PyObject *node) {
    message taken = {"assertion failed"};
    if (given && !take_marks(lw, text_of(lw, given, NULL), &taken)) return false;
    if (node) ej_lower_at(lw, node);
    ej_build_check_values(lw->builder, holds, EJ_ERROR_ASSERTION, taken.format, taken.values.items,
                          taken.values.count);
    return true;
}

bool ej_lower_requirement(ej_lowering *lw, PyObject *condition, PyObject *text) {
    ej_value holds = ej_unwrap(lw, condition);
    return holds && build_check(lw, holds, text, NULL) && ej_built(lw);
}

bool ej_lower_assert(ej_lowering *lw, PyObject *node) {
    ej_builder *b = lw->builder;

    ej_value holds = ej_unwrap(lw, ej_lower_operand(lw, EJ_AST(node, test)));
    if (!holds) return false;
    ej_build_if(b, holds);
    ej_build_else(b);
    ej_build_if(b, ej_build_int(b, EJ_U1, lw->options->debug));
    PyObject *source = EJ_AST(node, msg),
             *given = source != Py_None && ej_built(lw) ? ej_lower_operand(lw, source) : NULL;
    if (PyErr_Occurred() || !build_check(lw, ej_build_int(b, EJ_U1, 0), given, node)) return false;
    ej_build_end(b);
    ej_build_end(b);
    return true;
}
