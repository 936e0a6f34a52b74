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
    INVALID_VALUE = -30,
    INVALID_BUILD_OPTIONS = -43,
    INVALID_OPERATION = -59,
    BUILD_ERROR = -2,

    PLATFORM_VERSION = 0x0901,
    PLATFORM_NAME = 0x0902,
    DEVICE_TYPE = 0x1000,
    DEVICE_NAME = 0x102B,
    DEVICE_VENDOR = 0x102C,
    DRIVER_VERSION = 0x102D,
    DEVICE_VERSION = 0x102F,
    DEVICE_PLATFORM = 0x1031,
    PROGRAM_REFERENCE_COUNT = 0x1160,
    PROGRAM_CONTEXT = 0x1161,
    PROGRAM_NUM_DEVICES = 0x1162,
    PROGRAM_DEVICES = 0x1163,
    PROGRAM_SOURCE = 0x1164,
    PROGRAM_BINARY_SIZES = 0x1165,
    PROGRAM_BINARIES = 0x1166,
    PROGRAM_IL = 0x1169,
    PROGRAM_BUILD_STATUS = 0x1181,
    PROGRAM_BUILD_OPTIONS = 0x1182,
    PROGRAM_BUILD_LOG = 0x1183,
    KERNEL_FUNCTION_NAME = 0x1190,
    KERNEL_PROGRAM = 0x1194,
    LAYER_API_VERSION = 0x4240,
    LAYER_NAME = 0x4241,
    LAYER_API_VERSION_100 = 100,
};

typedef void (*Unused)(void);

/* The start of a loader's table of calls. A gap is named after its first slot. */
typedef struct {
    Unused from_0[1];
    Status (*GetPlatformInfo)(Platform, Name, size_t, void *, size_t *);
    Unused from_2[1];
    Status (*GetDeviceInfo)(Device, Name, size_t, void *, size_t *);
    Unused from_4[4];
    Status (*GetContextInfo)(Context, Name, size_t, void *, size_t *);
    Unused from_9[17];
    Program (*CreateProgramWithSource)(Context, uint32_t, const char **, const size_t *, Status *);
    Program (*CreateProgramWithBinary)(Context, uint32_t, const Device *, const size_t *,
                                       const unsigned char **, Status *, Status *);
    Status (*RetainProgram)(Program);
    Status (*ReleaseProgram)(Program);
    Status (*BuildProgram)(Program, uint32_t, const Device *, const char *, Notify, void *);
    Unused from_31[1];
    Status (*GetProgramInfo)(Program, Name, size_t, void *, size_t *);
    Status (*GetProgramBuildInfo)(Program, Device, Name, size_t, void *, size_t *);
    Kernel (*CreateKernel)(Program, const char *, Status *);
    Status (*CreateKernelsInProgram)(Program, uint32_t, Kernel *, uint32_t *);
    Status (*RetainKernel)(Kernel);
    Status (*ReleaseKernel)(Kernel);
    Unused from_38[1];
    Status (*GetKernelInfo)(Kernel, Name, size_t, void *, size_t *);
    Status (*GetKernelWorkGroupInfo)(Kernel, Device, Name, size_t, void *, size_t *);
    Unused from_41[18];
    Status (*EnqueueNDRangeKernel)(Queue, Kernel, uint32_t, const size_t *, const size_t *,
                                   const size_t *, uint32_t, const Event *, Event *);
    Status (*EnqueueTask)(Queue, Kernel, uint32_t, const Event *, Event *);
    Unused from_61[37];
    Status (*CompileProgram)(Program, uint32_t, const Device *, const char *, uint32_t,
                             const Program *, const char **, Notify, void *);
    Program (*LinkProgram)(Context, uint32_t, const Device *, const char *, uint32_t,
                           const Program *, Notify, void *, Status *);
    Unused from_100[1];
    Status (*GetKernelArgInfo)(Kernel, uint32_t, Name, size_t, void *, size_t *);
    Unused from_102[35];
    Kernel (*CloneKernel)(Kernel, Status *);
    Program (*CreateProgramWithIL)(Context, const void *, size_t, Status *);
} Calls;

#endif
