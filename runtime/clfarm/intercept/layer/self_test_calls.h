/* The part of OpenCL that only a family's self-test needs. The layer intercepts none of it. */
#ifndef CLFARM_SELF_TEST_CALLS_H
#define CLFARM_SELF_TEST_CALLS_H

#include "opencl.h"

typedef struct Memory *Memory;
typedef struct Sampler *Sampler;

typedef struct {
    uint32_t order, type;
} ImageFormat;

typedef struct {
    uint32_t image_type;
    size_t image_width, image_height, others[4];
    uint32_t levels, samples;
    Memory buffer;
} ImageShape;

enum {
    INVALID_DEVICE = -33,
    COMPLETE = 0,
    QUEUED = 3,
    MEM_WRITE_ONLY = 2,
    MEM_READ_ONLY = 4,
    MEM_COPY_HOST_PTR = 32,
    CONTEXT_PLATFORM = 0x1084,
    RGBA = 0x10B5,
    UNSIGNED_INT8 = 0x10DA,
    MEM_OBJECT_IMAGE2D = 0x10F1,
    EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
};

#define EACH_SELF_TEST_CALL(CALL)                                                                \
    CALL(4, Context, CreateContext, const intptr_t *, uint32_t, const Device *, AnyCall, void *, \
         Status *)                                                                               \
    CALL(7, Status, ReleaseContext, Context)                                                     \
    CALL(9, Queue, CreateCommandQueue, Context, Device, uint64_t, Status *)                      \
    CALL(11, Status, ReleaseCommandQueue, Queue)                                                 \
    CALL(14, Memory, CreateBuffer, Context, uint64_t, size_t, void *, Status *)                  \
    CALL(18, Status, ReleaseMemObject, Memory)                                                   \
    CALL(22, Sampler, CreateSampler, Context, uint32_t, uint32_t, uint32_t, Status *)            \
    CALL(24, Status, ReleaseSampler, Sampler)                                                    \
    CALL(38, Status, SetKernelArg, Kernel, uint32_t, size_t, const void *)                       \
    CALL(42, Status, GetEventInfo, Event, Name, size_t, void *, size_t *)                        \
    CALL(44, Status, ReleaseEvent, Event)                                                        \
    CALL(46, Status, Flush, Queue)                                                               \
    CALL(48, Status, EnqueueReadBuffer, Queue, Memory, uint32_t, size_t, size_t, void *,         \
         uint32_t, const Event *, Event *)                                                       \
    CALL(51, Status, EnqueueReadImage, Queue, Memory, uint32_t, const size_t *, const size_t *,  \
         size_t, size_t, void *, uint32_t, const Event *, Event *)                               \
    CALL(96, Memory, CreateImage, Context, uint64_t, const ImageFormat *, const ImageShape *,    \
         void *, Status *)

typedef union {
    EACH_SELF_TEST_CALL(TABLE_MEMBER)
} SelfTestCalls;

#endif
