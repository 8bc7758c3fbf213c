/* Stands in for libcuda.so.1. Device memory is the host's, and all work is done at once. */

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "state.h"

struct state stand_in;

void stand_in_note_peak(_Atomic int64_t *peak, int64_t value) {
    int64_t known = *peak;
    while (value > known && !atomic_compare_exchange_weak(peak, &known, value)) {
    }
}

int stand_in_reserve(int64_t bytes) {
    int64_t held = stand_in.bytes_held += bytes;
    if (bytes > 0 && stand_in.memory_bytes && held > stand_in.memory_bytes) {
        stand_in.bytes_held -= bytes;
        return OUT_OF_MEMORY;
    }
    stand_in_note_peak(&stand_in.most_bytes_held, held);
    return SUCCESS;
}

/* There is one device, with one context. */

static char the_context;
static _Thread_local int context_depth;

static int give(void **handle, void *value) {
    if (handle) *handle = value;
    return SUCCESS;
}

static int give_number(int *place, int value) {
    *place = value;
    return SUCCESS;
}

int stand_in_has_context(void) { return context_depth > 0; }

int cuInit(unsigned flags) { return SUCCESS; }
int cuDriverGetVersion(int *version) { return give_number(version, 13000); }
int cuDeviceGetCount(int *count) { return give_number(count, 1); }
int cuDeviceGet(int *device, int number) { return number ? INVALID_VALUE : give_number(device, 0); }
int cuCtxGetDevice(int *device) { return give_number(device, 0); }
int cuDevicePrimaryCtxRelease_v2(int device) { return SUCCESS; }
int cuCtxGetCurrent(void **context) { return give(context, context_depth ? &the_context : NULL); }

int cuDevicePrimaryCtxRetain(void **context, int device) {
    return stand_in.has_no_room_for_a_context ? OUT_OF_MEMORY : give(context, &the_context);
}

int cuCtxSetCurrent(void *context) {
    if (context && !context_depth) context_depth++;
    if (!context && context_depth) context_depth--;
    return SUCCESS;
}

int cuCtxPushCurrent_v2(void *context) {
    if (context != &the_context) return INVALID_CONTEXT;
    context_depth++;
    return SUCCESS;
}

int cuCtxPopCurrent_v2(void **context) {
    if (!context_depth) return INVALID_CONTEXT;
    context_depth--;
    return give(context, &the_context);
}

int cuGetErrorName(int error, const char **name) {
    *name = error == OUT_OF_MEMORY     ? "CUDA_ERROR_OUT_OF_MEMORY"
            : error == INVALID_CONTEXT ? "CUDA_ERROR_INVALID_CONTEXT"
                                       : "CUDA_ERROR_UNKNOWN";
    return SUCCESS;
}

int cuGetErrorString(int error, const char **text) {
    *text = error == OUT_OF_MEMORY ? "out of memory" : "unknown error";
    return SUCCESS;
}

/* Streams and events have nothing to wait for. */

int cuStreamCreate(void **stream, unsigned flags) {
    return give(stream, calloc(1, sizeof(struct stream)));
}

int cuStreamCreateWithPriority(void **stream, unsigned flags, int priority) {
    return cuStreamCreate(stream, flags);
}

int cuStreamDestroy_v2(void *stream) {
    free(stream);
    return SUCCESS;
}

int cuStreamGetCtx(void *stream, void **context) { return give(context, &the_context); }
int cuStreamSynchronize(void *stream) { return SUCCESS; }
int cuStreamWaitEvent(void *stream, void *event, unsigned flags) { return SUCCESS; }
int cuEventCreate(void **event, unsigned flags) { return give(event, &the_context); }
int cuEventDestroy_v2(void *event) { return SUCCESS; }
int cuEventRecord(void *event, void *stream) { return SUCCESS; }
int cuEventSynchronize(void *event) { return SUCCESS; }

/* Each allocation has its size before it. */

enum { HEADER_WORDS = 8 };

int cuMemAlloc_v2(void **address, size_t bytes) {
    if (!context_depth) return INVALID_CONTEXT;
    if (stand_in_reserve(bytes)) return OUT_OF_MEMORY;
    int64_t *block = malloc(HEADER_WORDS * sizeof *block + bytes);
    block[0] = bytes;
    return give(address, block + HEADER_WORDS);
}

int cuMemFree_v2(int64_t *address) {
    if (address) {
        stand_in_reserve(-address[-HEADER_WORDS]);
        free(address - HEADER_WORDS);
    }
    return SUCCESS;
}

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    *total_bytes = (size_t)1 << 36;
    *free_bytes = *total_bytes - stand_in.bytes_held;
    return SUCCESS;
}

/* PyNvVideoCodec asks only which device the memory is on. */
int cuPointerGetAttribute(int *answer, int question, void *address) {
    return give_number(answer, 0);
}

int cuMemcpyAsync(void *target, const void *source, size_t bytes, void *stream) {
    if (!context_depth) return INVALID_CONTEXT;
    memcpy(target, source, bytes);
    return SUCCESS;
}

struct copy_end {
    size_t x_bytes, y;
    int memory_type;
    char *host, *device;
    void *array;
    size_t pitch;
};

struct copy {
    struct copy_end source, target;
    size_t width_bytes, height;
};

static char *row_of(const struct copy_end *end, size_t row) {
    enum { ON_THE_HOST = 1 };
    char *start = end->memory_type == ON_THE_HOST ? end->host : end->device;
    return start + (end->y + row) * end->pitch + end->x_bytes;
}

int cuMemcpy2DAsync_v2(const struct copy *copy, void *stream) {
    if (!context_depth) return INVALID_CONTEXT;
    for (size_t row = 0; row < copy->height; row++)
        memcpy(row_of(&copy->target, row), row_of(&copy->source, row), copy->width_bytes);
    return SUCCESS;
}

/* PyNvVideoCodec cannot be loaded without these, but calls none of them as gpuload uses it. */

#define UNUSED(name) \
    int name(void) { return UNKNOWN; }

UNUSED(cuCtxCreate_v2)
UNUSED(cuCtxDestroy_v2)
UNUSED(cuMemAllocAsync)
UNUSED(cuMemAllocPitch_v2)
UNUSED(cuMemFreeAsync)
UNUSED(cuMemGetAddressRange_v2)
UNUSED(cuMemcpy2D_v2)
UNUSED(cuMemcpyDtoHAsync_v2)
UNUSED(cuMemcpyDtoH_v2)
UNUSED(cuMemcpyHtoD_v2)
