/* A C function for each of the Tensor's number slots. They call a handler with their number. */
#include <Python.h>
#include <string.h>

/* X(the name between the underscores of the Python method, the field of PyNumberMethods) */
#define TD_ARITHMETIC(X, I, NB)                                                            \
    X(I##add, NB##add) X(I##sub, NB##subtract) X(I##mul, NB##multiply)                     \
    X(I##truediv, NB##true_divide) X(I##floordiv, NB##floor_divide) X(I##mod, NB##remainder) \
    X(I##and, NB##and) X(I##or, NB##or) X(I##xor, NB##xor)                                 \
    X(I##lshift, NB##lshift) X(I##rshift, NB##rshift)
#define TD_BINARY(X) \
    TD_ARITHMETIC(X, , nb_) TD_ARITHMETIC(X, i, nb_inplace_) X(matmul, nb_matrix_multiply)
#define TD_POWER(X) X(pow, nb_power) X(ipow, nb_inplace_power)
#define TD_UNARY(X) X(neg, nb_negative) X(pos, nb_positive) X(abs, nb_absolute) X(invert, nb_invert)
#define TD_NUMBER_SLOTS(X) TD_BINARY(X) TD_POWER(X) TD_UNARY(X)

#define TD_ENUMERATE(NAME, FIELD) td_slot_##NAME,
enum { TD_NUMBER_SLOTS(TD_ENUMERATE) TD_SLOT_COUNT };

static PyObject *(*td_on_binary)(int, PyObject *, PyObject *);
static PyObject *(*td_on_inplace)(int, PyObject *, PyObject *);
static PyObject *(*td_on_power)(int, PyObject *, PyObject *);
static PyObject *(*td_on_unary)(int, PyObject *);
static PyNumberMethods td_number_methods;

#define TD_ON_TWO(NAME, a, b) (#NAME[0] == 'i' ? td_on_inplace : td_on_binary)(td_slot_##NAME, a, b)
#define TD_DEFINE_BINARY(NAME, FIELD) \
    static PyObject *td_##NAME(PyObject *a, PyObject *b) { return TD_ON_TWO(NAME, a, b); }
#define TD_DEFINE_POWER(NAME, FIELD)                                            \
    static PyObject *td_##NAME(PyObject *a, PyObject *b, PyObject *modulus) {   \
        if (modulus != Py_None) Py_RETURN_NOTIMPLEMENTED;                       \
        return td_on_power(td_slot_##NAME, a, b);                               \
    }
#define TD_DEFINE_UNARY(NAME, FIELD) \
    static PyObject *td_##NAME(PyObject *a) { return td_on_unary(td_slot_##NAME, a); }
TD_BINARY(TD_DEFINE_BINARY)
TD_POWER(TD_DEFINE_POWER)
TD_UNARY(TD_DEFINE_UNARY)

/* Points the named slot at its function. Returns its number, or -1 if there is no such slot. */
static int td_fill_number_slot(const char *name) {
#define TD_FILL(NAME, FIELD)                 \
    if (strcmp(name, #NAME) == 0) {          \
        td_number_methods.FIELD = td_##NAME; \
        return td_slot_##NAME;               \
    }
    TD_NUMBER_SLOTS(TD_FILL)
    return -1;
}

#define td_own_number_slots(type) (((PyTypeObject *)(type))->tp_as_number = &td_number_methods)
#define td_fill_compare_slot(type, f) (((PyTypeObject *)(type))->tp_richcompare = (f))
#define td_fill_getitem_slot(type, f) (((PyTypeObject *)(type))->tp_as_mapping->mp_subscript = (f))
#define td_fill_setitem_slot(type, f) \
    (((PyTypeObject *)(type))->tp_as_mapping->mp_ass_subscript = (objobjargproc)(f))
