# Ctrl-C during a long call that has released the GIL.


cdef extern from "core/signals.h" nogil:
    double read_monotonic_clock()
    bint run_signal_handlers()


cdef enum:
    COPY_WORK = 16  # multiply-adds that take as long as writing a double to a new page


cdef double CLOCK_READ_INTERVAL = 1e7  # multiply-adds; a smaller call reads no clock
cdef double SIGNAL_CHECK_INTERVAL = 0.1  # seconds; taking the GIL can cost 5 ms


cdef struct SignalMonitor:  # starts as zeros
    double work  # multiply-adds since the clock was last read
    double next_check  # the clock's value at which to run the signal handlers
    bint is_interrupted  # a handler has raised, and its exception is pending


cdef inline bint poll_signals(SignalMonitor* signals, double work) noexcept nogil:
    """Count `work` multiply-adds, and return whether the call must be abandoned.

    A NULL `signals` never interrupts and never takes the GIL. After True, the Python
    entry point must call `Scratch.check_status` before any other Python operation.
    """
    if signals == NULL:
        return False
    signals.work += work
    if signals.work > CLOCK_READ_INTERVAL and not signals.is_interrupted:
        check_signals(signals)
    return signals.is_interrupted


cdef void check_signals(SignalMonitor* signals) noexcept nogil:
    """Run Python's signal handlers if the time `signals.next_check` has passed."""
    cdef double now = read_monotonic_clock()
    signals.work = 0
    if now >= signals.next_check:
        signals.is_interrupted = signals.next_check > 0 and run_signal_handlers()
        signals.next_check = now + SIGNAL_CHECK_INTERVAL
