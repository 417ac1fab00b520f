/* The system calls of `signals.pxi`. */
#include <Python.h>
#include <time.h>

/* Return the time in seconds since an arbitrary start. */
static double read_monotonic_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* Take the GIL, run any pending Python signal handlers, and return whether one raised.
   Its exception stays set in this thread. Handlers run on the main thread only. */
static int run_signal_handlers(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    int status = PyErr_CheckSignals();
    PyGILState_Release(state);
    return status < 0;
}
