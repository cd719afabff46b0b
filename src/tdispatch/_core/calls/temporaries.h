/* Whether an operand of `+` or its kin dies with that operator. Include it after capi.h. */
#if TD_KNOWS_TEMPORARIES

#include <opcode_ids.h>
#define Py_BUILD_CORE
#include <internal/pycore_interpframe_structs.h>
#include <internal/pycore_stackref.h>
#undef Py_BUILD_CORE

/* Python's test says that only the running frame's stack holds the object. That is also so for the
   argument of a C function, which may use it again after `x * 2`. So the frame must also be in the
   middle of an operator on these very operands: then the interpreter itself has called the slot. */
static int td_is_temporary(PyObject **operands, int count, int position) {
    if (!PyUnstable_Object_IsUniqueReferencedTemporary(operands[position])) {
        return 0;
    }
    _PyInterpreterFrame *frame = PyThreadState_Get()->current_frame;
    int opcode = frame->instr_ptr->op.code;
    if (count == 2 ? opcode != BINARY_OP : opcode != UNARY_NEGATIVE && opcode != UNARY_INVERT) {
        return 0;
    }
    for (int i = 0; i < count; i++) {
        if (PyStackRef_AsPyObjectBorrow(frame->stackpointer[i - count]) != operands[i]) {
            return 0;
        }
    }
    return 1;
}

#else
#define td_is_temporary(operands, count, position) 0
#endif
