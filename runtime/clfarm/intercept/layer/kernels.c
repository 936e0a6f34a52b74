/* Kernels come from the stand-in, name the application's program as theirs, and keep it alive. */
#include "interface.h"

static void gain(Tracked *program, size_t references) {
    if (!program) return;
    lock_programs();
    program->kernels += references;
    program->holds += references;
    unlock_programs();
}

static Kernel create(Program handle, const char *name, Status *status) {
    Tracked *program = hold(handle);
    Kernel kernel = next.CreateKernel(built_one(program, handle), name, status);
    gain(program, kernel != NULL);
    let_go(program);
    return kernel;
}

static Status create_all(Program handle, uint32_t room, Kernel *kernels, uint32_t *count_out) {
    Tracked *program = hold(handle);
    uint32_t count = 0;
    Status status = next.CreateKernelsInProgram(built_one(program, handle), room, kernels, &count);
    if (status == SUCCESS && kernels && program) {
        gain(program, count);
        order_kernels(program->served, kernels, count);
    }
    if (status == SUCCESS && count_out) *count_out = count;
    let_go(program);
    return status;
}

static Kernel clone(Kernel original, Status *status) {
    Tracked *program = hold_by_kernel(original);
    Kernel kernel = next.CloneKernel(original, status);
    gain(program, kernel != NULL);
    let_go(program);
    return kernel;
}

static Status retain(Kernel kernel) {
    Tracked *program = hold_by_kernel(kernel);
    Status status = next.RetainKernel(kernel);
    gain(program, status == SUCCESS);
    let_go(program);
    return status;
}

static Status release(Kernel kernel) {
    Tracked *program = hold_by_kernel(kernel);
    Status status = next.ReleaseKernel(kernel);
    if (program && status == SUCCESS) {
        lock_programs();
        if (program->kernels) program->kernels--, program->holds--;
        unlock_programs();
    }
    let_go(program);
    return status;
}

static Status kernel_info(Kernel kernel, Name name, size_t room, void *out, size_t *size_out) {
    Status status;
    if (name == KERNEL_ATTRIBUTES && answer_attributes(kernel, room, out, size_out, &status))
        return status;
    Tracked *program = name == KERNEL_PROGRAM ? hold_by_kernel(kernel) : NULL;
    status = program ? answer(&program->handle, sizeof(Program), room, out, size_out)
                     : next.GetKernelInfo(kernel, name, room, out, size_out);
    let_go(program);
    return status;
}

static Status argument_info(Kernel kernel, uint32_t index, Name name, size_t room, void *out,
                            size_t *size_out) {
    Status status = next.GetKernelArgInfo(kernel, index, name, room, out, size_out);
    if (status == KERNEL_ARG_INFO_NOT_AVAILABLE)
        answer_argument(kernel, index, name, room, out, size_out, &status);
    return status;
}

void intercept_kernels(Calls *calls) {
    calls->CreateKernel = create;
    calls->CreateKernelsInProgram = create_all;
    calls->CloneKernel = clone;
    calls->RetainKernel = retain;
    calls->ReleaseKernel = release;
    calls->GetKernelInfo = kernel_info;
    calls->GetKernelArgInfo = argument_info;
}
