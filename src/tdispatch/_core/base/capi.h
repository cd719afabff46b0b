/* The few things that Cython can't say: type flags, slots and the floating-point status word. */
#ifndef TDISPATCH_CAPI_H
#define TDISPATCH_CAPI_H

#include <Python.h>
#include <fenv.h>
#include <stdint.h>
#if PY_VERSION_HEX < 0x030C0000
#include <cpython/longintrepr.h>
#endif

#if defined(_MSC_VER)
#include <intrin.h>
static inline int td_lowest_bit(uint64_t mask) {
    unsigned long index;
    _BitScanForward64(&index, mask);
    return (int)index;
}
#else
#define td_lowest_bit(mask) __builtin_ctzll(mask)
#endif

/* For a loop that the oldest x86-64 has little or no vector code for. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define TD_BY_PROCESSOR __attribute__((target_clones("avx2", "default")))
#else
#define TD_BY_PROCESSOR
#endif

/* Instances of `type` hold a vectorcall function at `offset`. Before Python 3.12 a subclass
   does not inherit the flag, so each subclass is passed here too. */
static inline void td_enable_vectorcall(PyObject *type, Py_ssize_t offset) {
    PyTypeObject *t = (PyTypeObject *)type;
    t->tp_vectorcall_offset = offset;
    t->tp_call = PyVectorcall_Call;
    t->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

/* `obj.method(...)` then calls the attribute with `obj` first, and makes no bound method. */
static inline void td_mark_method_descriptor(PyObject *type) {
    ((PyTypeObject *)type)->tp_flags |= Py_TPFLAGS_METHOD_DESCRIPTOR;
}

/* setattr on an extension type, which stays closed to everyone else. */
static inline int td_set_type_attribute(PyObject *type, PyObject *name, PyObject *value) {
    PyTypeObject *t = (PyTypeObject *)type;
    t->tp_flags &= ~Py_TPFLAGS_IMMUTABLETYPE;
    int status = PyObject_SetAttr(type, name, value);
    t->tp_flags |= Py_TPFLAGS_IMMUTABLETYPE;
    return status;
}

/* The name that messages show and pickles hold: a public one, which outlasts a module's move. */
#define td_rename_type(type, name) (((PyTypeObject *)(type))->tp_name = (name))

static inline destructor td_swap_dealloc(PyObject *type, destructor replacement) {
    destructor previous = ((PyTypeObject *)type)->tp_dealloc;
    ((PyTypeObject *)type)->tp_dealloc = replacement;
    return previous;
}

static inline int td_has_weakrefs(PyObject *obj) {
    return *(PyObject **)((char *)obj + Py_TYPE(obj)->tp_weaklistoffset) != NULL;
}

static inline void td_clear_weakrefs(PyObject *obj) {
    if (td_has_weakrefs(obj)) {
        PyObject_ClearWeakRefs(obj);
    }
}

/* Gives an object from a freelist its first reference, which the caller owns. */
static inline PyObject *td_revive(PyObject *obj) {
    Py_SET_REFCNT(obj, 1);
    return obj;
}

/* Reads an exact int of one digit, as nearly all sizes and indices are. 0 for anything else. */
static inline int td_small_int(PyObject *obj, Py_ssize_t *value) {
    if (!PyLong_CheckExact(obj)) {
        return 0;
    }
#if PY_VERSION_HEX >= 0x030C0000
    if (!PyUnstable_Long_IsCompact((PyLongObject *)obj)) {
        return 0;
    }
    *value = PyUnstable_Long_CompactValue((PyLongObject *)obj);
#else
    if (Py_SIZE(obj) < -1 || Py_SIZE(obj) > 1) {
        return 0;
    }
    *value = Py_SIZE(obj) * (Py_ssize_t)((PyLongObject *)obj)->ob_digit[0];
#endif
    return 1;
}

/* Python 3.14 can say which operands are temporaries; see calls/temporaries.h. That also reads its
   frames, so a later version joins once it has been tested. */
#if PY_VERSION_HEX >> 16 == 0x030E && !defined(Py_GIL_DISABLED)
#define TD_KNOWS_TEMPORARIES 1
#else
#define TD_KNOWS_TEMPORARIES 0
#endif

/* For Cython, a call that has failed with the exception that is already set. */
#define td_raise_pending() (-1)

#define td_tuple_items(obj) (((PyTupleObject *)(obj))->ob_item)

static inline int td_enter_recursion(void) {
    return Py_EnterRecursiveCall(" in an operator") ? -1 : 0;
}

#define TD_FP_ERRORS (FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID)

/* fetestexcept, without the call: a small operation reads the status twice. */
static inline int td_fp_raised(void) {
#if defined(__x86_64__) && defined(__GNUC__)
    unsigned int sse;
    unsigned short x87;
    __asm__ volatile("stmxcsr %0\n\tfnstsw %1" : "=m"(sse), "=a"(x87) : : "memory");
    return (sse | x87) & TD_FP_ERRORS;
#else
    return fetestexcept(TD_FP_ERRORS);
#endif
}

#define td_fp_raise_invalid() feraiseexcept(FE_INVALID)

static inline void td_fp_clear(void) {
    if (td_fp_raised()) {
        feclearexcept(TD_FP_ERRORS);
    }
}

/* The raised flags as NumPy numbers them: NPY_FPE_DIVIDEBYZERO and so on. */
static inline int td_fp_errors(void) {
    int raised = td_fp_raised();
    if (!raised) {
        return 0;
    }
    feclearexcept(TD_FP_ERRORS);
    return (raised & FE_DIVBYZERO ? 1 : 0) | (raised & FE_OVERFLOW ? 2 : 0) |
           (raised & FE_UNDERFLOW ? 4 : 0) | (raised & FE_INVALID ? 8 : 0);
}

#endif
