/* Stands in for OpenCL's header where the C library's files are compiled into the layer. Their
 * calls go past the layer, to the driver. tests/layer/abi.c checks every number here. */
#ifndef CLFARM_LAYER_CL_H
#define CLFARM_LAYER_CL_H

#include "../layer.h"
#include "../routing.h"
#include "../self_test_calls.h"

typedef Status cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_mem_flags;
typedef intptr_t cl_context_properties;
typedef Platform cl_platform_id;
typedef Device cl_device_id;
typedef Context cl_context;
typedef Queue cl_command_queue;
typedef Program cl_program;
typedef Kernel cl_kernel;
typedef Event cl_event;
typedef Memory cl_mem;
typedef Sampler cl_sampler;
typedef ImageFormat cl_image_format;
typedef ImageShape cl_image_desc;

#define CL_SUCCESS SUCCESS
#define CL_INVALID_VALUE INVALID_VALUE
#define CL_INVALID_DEVICE INVALID_DEVICE
#define CL_FALSE 0
#define CL_TRUE 1
#define CL_COMPLETE COMPLETE
#define CL_QUEUED QUEUED
#define CL_MEM_WRITE_ONLY MEM_WRITE_ONLY
#define CL_MEM_READ_ONLY MEM_READ_ONLY
#define CL_MEM_COPY_HOST_PTR MEM_COPY_HOST_PTR
#define CL_DEVICE_NAME DEVICE_NAME
#define CL_DEVICE_PLATFORM DEVICE_PLATFORM
#define CL_CONTEXT_PLATFORM CONTEXT_PLATFORM
#define CL_RGBA RGBA
#define CL_UNSIGNED_INT8 UNSIGNED_INT8
#define CL_MEM_OBJECT_IMAGE2D MEM_OBJECT_IMAGE2D
#define CL_PROGRAM_BUILD_LOG PROGRAM_BUILD_LOG
#define CL_EVENT_COMMAND_EXECUTION_STATUS EVENT_COMMAND_EXECUTION_STATUS

#define clGetPlatformInfo next.GetPlatformInfo
#define clGetDeviceInfo next.GetDeviceInfo
#define clCreateProgramWithSource next.CreateProgramWithSource
#define clCreateProgramWithBinary next.CreateProgramWithBinary
#define clBuildProgram next.BuildProgram
#define clGetProgramBuildInfo next.GetProgramBuildInfo
#define clReleaseProgram next.ReleaseProgram
#define clCreateKernel next.CreateKernel
#define clReleaseKernel next.ReleaseKernel
#define clEnqueueNDRangeKernel next.EnqueueNDRangeKernel

#define CALL_OF(name, object)                         \
    ((__typeof__(((SelfTestCalls *)0)->name))onward( \
        offsetof(SelfTestCalls, name) / sizeof(AnyCall), object))
#define clCreateContext(properties, count, devices, ...) \
    CALL_OF(CreateContext, *(devices))(properties, count, devices, __VA_ARGS__)
#define clCreateCommandQueue(first, ...) CALL_OF(CreateCommandQueue, first)(first, __VA_ARGS__)
#define clCreateBuffer(first, ...) CALL_OF(CreateBuffer, first)(first, __VA_ARGS__)
#define clCreateImage(first, ...) CALL_OF(CreateImage, first)(first, __VA_ARGS__)
#define clCreateSampler(first, ...) CALL_OF(CreateSampler, first)(first, __VA_ARGS__)
#define clSetKernelArg(first, ...) CALL_OF(SetKernelArg, first)(first, __VA_ARGS__)
#define clGetEventInfo(first, ...) CALL_OF(GetEventInfo, first)(first, __VA_ARGS__)
#define clEnqueueReadBuffer(first, ...) CALL_OF(EnqueueReadBuffer, first)(first, __VA_ARGS__)
#define clEnqueueReadImage(first, ...) CALL_OF(EnqueueReadImage, first)(first, __VA_ARGS__)
#define clFlush(queue) CALL_OF(Flush, queue)(queue)
#define clReleaseContext(context) CALL_OF(ReleaseContext, context)(context)
#define clReleaseCommandQueue(queue) CALL_OF(ReleaseCommandQueue, queue)(queue)
#define clReleaseMemObject(memory) CALL_OF(ReleaseMemObject, memory)(memory)
#define clReleaseSampler(sampler) CALL_OF(ReleaseSampler, sampler)(sampler)
#define clReleaseEvent(event) CALL_OF(ReleaseEvent, event)(event)

#endif
