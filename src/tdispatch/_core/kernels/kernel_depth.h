/* How deep kernels may call kernels. Include it in one module only: it holds the count. */
#ifndef TDISPATCH_KERNEL_DEPTH_H
#define TDISPATCH_KERNEL_DEPTH_H

#include <Python.h>

#if PY_VERSION_HEX < 0x030C0000

#define td_enter_kernel() (Py_EnterRecursiveCall(" in an operator") ? -1 : 0)
#define td_leave_kernel() Py_LeaveRecursiveCall()

#else
/* Since 3.12 Python allows C code up to 10,000 levels, whatever sys.getrecursionlimit() says. That
   suits frames smaller than a dispatch's, so the Python limit is applied here too, with a kernel
   counted as several frames: a structured one keeps over 8 KB on the stack. */
#define TD_FRAMES_PER_KERNEL 4

#if defined(_MSC_VER)
static __declspec(thread) int td_kernel_depth;
#else
static _Thread_local int td_kernel_depth;
#endif

static inline int td_enter_kernel(void) {
    if (TD_FRAMES_PER_KERNEL * td_kernel_depth >= Py_GetRecursionLimit()) {
        PyErr_SetString(PyExc_RecursionError, "maximum recursion depth exceeded in an operator");
        return -1;
    }
    if (Py_EnterRecursiveCall(" in an operator")) {
        return -1;
    }
    td_kernel_depth++;
    return 0;
}

static inline void td_leave_kernel(void) {
    td_kernel_depth--;
    Py_LeaveRecursiveCall();
}

#endif
#endif
