/* Telling `clfarm run` the shape of each launch once, for a recording or for the stats. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "programs.h"
#include "wire.h"

enum { LONGEST_SIZE = 3 * 21 };

static void format_size(char text[LONGEST_SIZE], uint32_t dimensions, const size_t *size) {
    *text = '\0';
    for (uint32_t i = 0; size && i < dimensions && i < 3; i++)
        text += sprintf(text, "%s%zu", i ? "x" : "", size[i]);
}

static bool is_new(Tracked *program, const char *shape) {
    lock_programs();
    Launch *known = program->launches;
    while (known && strcmp(known->shape, shape)) known = known->older;
    Launch *launch = known ? NULL : malloc(sizeof *launch + strlen(shape) + 1);
    if (launch) {
        strcpy(launch->shape, shape);
        launch->older = program->launches;
        program->launches = launch;
    }
    unlock_programs();
    return !known;
}

static void tell(Tracked *program, Kernel kernel, uint32_t dimensions, const size_t *offsets,
                 const size_t *global, const size_t *local) {
    char name[LONGEST_NAME], local_text[LONGEST_SIZE], global_text[LONGEST_SIZE];
    if (next.GetKernelInfo(kernel, KERNEL_FUNCTION_NAME, sizeof name, name, NULL)) return;
    format_size(local_text, dimensions, local);
    format_size(global_text, dimensions, local ? NULL : global);
    const char *offset = "";
    for (uint32_t i = 0; offsets && i < dimensions; i++)
        if (offsets[i]) offset = "offset";
    char shape[LONGEST_NAME + 3 * LONGEST_SIZE];
    snprintf(shape, sizeof shape, "%s %s %s %s", name, local_text, global_text, offset);
    if (is_new(program, shape)) {
        Channel channel = channel_open("launch");
        add_number(&channel, (uintptr_t)program->handle);
        add_text(&channel, name);
        add_text(&channel, local_text);
        add_text(&channel, global_text);
        add_text(&channel, offset);
        ask(&channel);
        if (replied(&channel, "enough", 0)) program->enough_launches = true;
        channel_close(&channel);
    }
}

static void note(Kernel kernel, uint32_t dimensions, const size_t *offsets, const size_t *global,
                 const size_t *local) {
    Tracked *program = recording ? hold_by_kernel(kernel) : NULL;
    if (program && !program->enough_launches)
        tell(program, kernel, dimensions, offsets, global, local);
    let_go(program);
}

static Status enqueue_range(Queue queue, Kernel kernel, uint32_t dimensions, const size_t *offsets,
                            const size_t *global, const size_t *local, uint32_t count,
                            const Event *waits, Event *event) {
    Status status = next.EnqueueNDRangeKernel(queue, kernel, dimensions, offsets, global, local,
                                              count, waits, event);
    if (status == SUCCESS) note(kernel, dimensions, offsets, global, local);
    return status;
}

static Status enqueue_task(Queue queue, Kernel kernel, uint32_t count, const Event *waits,
                           Event *event) {
    const size_t one = 1;
    Status status = next.EnqueueTask(queue, kernel, count, waits, event);
    if (status == SUCCESS) note(kernel, 1, NULL, &one, &one);
    return status;
}

void intercept_launches(Calls *calls) {
    calls->EnqueueNDRangeKernel = enqueue_range;
    calls->EnqueueTask = enqueue_task;
}
