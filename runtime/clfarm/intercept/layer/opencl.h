/* The little of OpenCL's binary interface that the layer needs, so that it builds without the
 * OpenCL headers. tests/layer/abi.c checks every number here against them. */
#ifndef CLFARM_OPENCL_H
#define CLFARM_OPENCL_H

#include <stddef.h>
#include <stdint.h>

typedef int32_t Status;
typedef uint32_t Name;
typedef struct Platform *Platform;
typedef struct Device *Device;
typedef struct Context *Context;
typedef struct Queue *Queue;
typedef struct Program *Program;
typedef struct Kernel *Kernel;
typedef struct Event *Event;
typedef void (*Notify)(Program, void *);

enum {
    SUCCESS = 0,
    OUT_OF_HOST_MEMORY = -6,
    BUILD_PROGRAM_FAILURE = -11,
    COMPILE_PROGRAM_FAILURE = -15,
    LINK_PROGRAM_FAILURE = -17,
    KERNEL_ARG_INFO_NOT_AVAILABLE = -19,
    INVALID_VALUE = -30,
    INVALID_BUILD_OPTIONS = -43,
    INVALID_OPERATION = -59,
    INVALID_COMPILER_OPTIONS = -66,
    INVALID_LINKER_OPTIONS = -67,
    PLATFORM_NOT_FOUND_KHR = -1001,

    BUILD_SUCCESS = 0,
    BUILD_ERROR = -2,
    DEVICE_TYPE_GPU = 4,
    PROGRAM_BINARY_TYPE_COMPILED_OBJECT = 1,
    PROGRAM_BINARY_TYPE_LIBRARY = 2,
    PROGRAM_BINARY_TYPE_EXECUTABLE = 4,

    PLATFORM_VERSION = 0x0901,
    PLATFORM_NAME = 0x0902,
    DEVICE_TYPE = 0x1000,
    DEVICE_NAME = 0x102B,
    DEVICE_VENDOR = 0x102C,
    DRIVER_VERSION = 0x102D,
    DEVICE_VERSION = 0x102F,
    DEVICE_EXTENSIONS = 0x1030,
    DEVICE_PLATFORM = 0x1031,
    DEVICE_PARENT_DEVICE = 0x1042,
    PROGRAM_REFERENCE_COUNT = 0x1160,
    PROGRAM_CONTEXT = 0x1161,
    PROGRAM_NUM_DEVICES = 0x1162,
    PROGRAM_DEVICES = 0x1163,
    PROGRAM_SOURCE = 0x1164,
    PROGRAM_BINARY_SIZES = 0x1165,
    PROGRAM_BINARIES = 0x1166,
    PROGRAM_KERNEL_NAMES = 0x1168,
    PROGRAM_IL = 0x1169,
    PROGRAM_BUILD_STATUS = 0x1181,
    PROGRAM_BUILD_OPTIONS = 0x1182,
    PROGRAM_BUILD_LOG = 0x1183,
    PROGRAM_BINARY_TYPE = 0x1184,
    KERNEL_FUNCTION_NAME = 0x1190,
    KERNEL_PROGRAM = 0x1194,
    KERNEL_ATTRIBUTES = 0x1195,
    KERNEL_ARG_ADDRESS_QUALIFIER = 0x1196,
    KERNEL_ARG_TYPE_NAME = 0x1198,
    KERNEL_ARG_TYPE_QUALIFIER = 0x1199,
    KERNEL_ARG_NAME = 0x119A,
    LAYER_API_VERSION = 0x4240,
    LAYER_NAME = 0x4241,
    DEVICE_IP_VERSION_INTEL = 0x4250,
    LAYER_API_VERSION_100 = 100,
};

/* A slot of a dispatch table, whatever the type of its call. */
typedef void (*AnyCall)(void);

/* Each call's slot in a dispatch table, its result, its name and its parameters. A line here is
 * all that `next` and the proxy driver need. The first parameter must be an OpenCL object. */
#define EACH_CALL(CALL)                                                                           \
    CALL(1, Status, GetPlatformInfo, Platform, Name, size_t, void *, size_t *)                    \
    CALL(3, Status, GetDeviceInfo, Device, Name, size_t, void *, size_t *)                        \
    CALL(26, Program, CreateProgramWithSource, Context, uint32_t, const char **, const size_t *,  \
         Status *)                                                                                \
    CALL(27, Program, CreateProgramWithBinary, Context, uint32_t, const Device *, const size_t *, \
         const unsigned char **, Status *, Status *)                                              \
    CALL(28, Status, RetainProgram, Program)                                                      \
    CALL(29, Status, ReleaseProgram, Program)                                                     \
    CALL(30, Status, BuildProgram, Program, uint32_t, const Device *, const char *, Notify,       \
         void *)                                                                                  \
    CALL(32, Status, GetProgramInfo, Program, Name, size_t, void *, size_t *)                     \
    CALL(33, Status, GetProgramBuildInfo, Program, Device, Name, size_t, void *, size_t *)        \
    CALL(34, Kernel, CreateKernel, Program, const char *, Status *)                               \
    CALL(35, Status, CreateKernelsInProgram, Program, uint32_t, Kernel *, uint32_t *)             \
    CALL(36, Status, RetainKernel, Kernel)                                                        \
    CALL(37, Status, ReleaseKernel, Kernel)                                                       \
    CALL(39, Status, GetKernelInfo, Kernel, Name, size_t, void *, size_t *)                       \
    CALL(59, Status, EnqueueNDRangeKernel, Queue, Kernel, uint32_t, const size_t *,               \
         const size_t *, const size_t *, uint32_t, const Event *, Event *)                        \
    CALL(60, Status, EnqueueTask, Queue, Kernel, uint32_t, const Event *, Event *)                \
    CALL(98, Status, CompileProgram, Program, uint32_t, const Device *, const char *, uint32_t,   \
         const Program *, const char **, Notify, void *)                                          \
    CALL(99, Program, LinkProgram, Context, uint32_t, const Device *, const char *, uint32_t,     \
         const Program *, Notify, void *, Status *)                                               \
    CALL(101, Status, GetKernelArgInfo, Kernel, uint32_t, Name, size_t, void *, size_t *)         \
    CALL(137, Kernel, CloneKernel, Kernel, Status *)                                              \
    CALL(138, Program, CreateProgramWithIL, Context, const void *, size_t, Status *)

/* How many slots a table has at least, by its driver's version of OpenCL. */
enum { SLOTS_1_0 = 75, SLOTS_1_2 = 109, SLOTS_2_1 = 143 };

#define TABLE_MEMBER(slot, Result, name, ...) \
    struct {                                  \
        AnyCall before_##name[slot];          \
        Result (*name)(__VA_ARGS__);          \
    };

/* The start of a dispatch table. Every OpenCL object begins with a pointer to its driver's. */
typedef union {
    AnyCall slots[SLOTS_2_1];
    EACH_CALL(TABLE_MEMBER)
} Calls;

#endif
