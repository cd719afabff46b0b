/* C code that computes with an argument twice. Like Cython's, it only borrows that argument. */
#include <Python.h>

/* (x - y) - x */
static PyObject *minus_twice(PyObject *x, PyObject *y) {
    PyObject *first = PyNumber_Subtract(x, y);
    PyObject *second = first ? PyNumber_Subtract(first, x) : NULL;
    Py_XDECREF(first);
    return second;
}

static PyObject *function(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return minus_twice(args[0], args[1]);
}

/* x - Two() and Two() - x are both minus_twice(x, 2). */
static PyObject *subtract(PyObject *left, PyObject *right) {
    int is_left = PyType_GetSlot(Py_TYPE(left), Py_nb_subtract) == (void *)subtract;
    PyObject *two = PyLong_FromLong(2), *result = minus_twice(is_left ? right : left, two);
    Py_DECREF(two);
    return result;
}

static PyType_Slot slots[] = {{Py_nb_subtract, subtract}, {0, NULL}};
static PyType_Spec spec = {"borrowers.Two", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, slots};
static PyMethodDef methods[] = {{"minus_twice", (PyCFunction)function, METH_FASTCALL}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "borrowers", NULL, -1, methods};

PyMODINIT_FUNC PyInit_borrowers(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddObject(module, "Two", PyType_FromSpec(&spec));
    return module;
}
