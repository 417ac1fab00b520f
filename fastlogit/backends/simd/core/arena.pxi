# Scratch memory that needs no GIL and is freed all at once.


cdef enum:
    STACK_BUFFER_BYTES = 32768  # a call of the C API allocates from the stack first


cdef struct Arena:
    void** last_allocation  # each allocation starts with a link to the previous one
    bint failed  # an allocation returned NULL
    char* stack_buffer  # optional memory of the caller, used before the heap
    intp stack_bytes_left


cdef void* allocate(
    Arena* arena, intp n_bytes, bint is_rarely_touched=False
) noexcept nogil:
    """Return `n_bytes` of zeros from `arena`, aligned to a cache line.

    Check `arena.failed` before using the result. A fresh `calloc` page that is read and
    then written faults twice and stalls the other threads, so `calloc` serves only
    memory that `is_rarely_touched`.
    """
    cdef intp padding = -<size_t>arena.stack_buffer & 63
    if padding + n_bytes + 64 <= arena.stack_bytes_left and not SANITIZED:
        arena.stack_buffer += padding + n_bytes
        arena.stack_bytes_left -= padding + n_bytes
        return memset(arena.stack_buffer - n_bytes, 0, n_bytes)
    cdef intp n_allocated = n_bytes + 128
    cdef void** link = <void**>(
        calloc(n_allocated, 1) if is_rarely_touched else malloc(n_allocated)
    )
    if link == NULL:
        arena.failed = True
        return NULL
    link[0] = arena.last_allocation
    arena.last_allocation = link
    cdef char* data = <char*>((<size_t>link + 72) & ~(<size_t>63))
    poison_memory(data + n_bytes, <char*>link + 128 - data)
    if not is_rarely_touched:
        request_huge_pages(data, n_bytes)
        memset(data, 0, n_bytes)
    return data


cdef inline double* allocate_doubles(Arena* arena, intp count) noexcept nogil:
    """Return `count` zeroed doubles from `arena`."""
    return <double*>allocate(arena, count * sizeof(double))


cdef void free_arena(Arena* arena) noexcept nogil:
    """Free every allocation of `arena`."""
    cdef void** link
    while arena.last_allocation != NULL:
        link = arena.last_allocation
        arena.last_allocation = <void**>link[0]
        free(link)


cdef class Scratch:
    """An arena and a signal monitor that live as long as a Python object."""

    cdef Arena arena
    cdef SignalMonitor signals

    def __dealloc__(self):
        free_arena(&self.arena)

    cdef int check_status(self) except -1:
        """Raise a signal handler's pending exception, or any allocation failure."""
        if self.signals.is_interrupted:
            self.signals.is_interrupted = False
            return -1
        if self.arena.failed:
            raise MemoryError("fastlogit could not allocate its working memory")
        return 0
