/* Whether an operator's slot was called by the interpreter itself, with no extension between. */
#include <Python.h>

#if defined(__GLIBC__) && PY_VERSION_HEX < 0x030E0000 && !defined(Py_GIL_DISABLED)
#include <dlfcn.h>
#include <execinfo.h>

static void *td_image_of(void *address) {
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fbase : NULL;
}

/* dladdr searches symbol tables, so each answer is kept. 1: the interpreter's; 2: the slot's. */
static int td_owner_of(void *address, void *slot) {
    static struct { void *address; int owner; } known[64];
    size_t place = (size_t)address / 8 % 61;
    if (known[place].address != address) {
        void *image = td_image_of(address);
        known[place].address = address;
        known[place].owner = image == td_image_of((void *)PyNumber_Add) ? 1
                           : image == td_image_of(slot) || image == td_image_of(known) ? 2 : 0;
    }
    return known[place].owner;
}

/* An extension that calls PyNumber_Add is at most three frames above the slot. */
static int td_called_by_interpreter(void *slot) {
    void *frames[12];
    int count = backtrace(frames, 12), i = 0, above = 0;
    while (i < count && td_owner_of(frames[i], slot) == 2) i++;
    while (i + above < count && td_owner_of(frames[i + above], slot) == 1) above++;
    return above >= 4;
}
#else
/* From Python 3.14 the interpreter borrows references, so a count of one proves nothing. */
#define td_called_by_interpreter(slot) 0
#endif
