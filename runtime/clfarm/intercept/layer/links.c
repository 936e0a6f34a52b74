/* Linking: from a binary where `clfarm run` has one, or else the inputs or their stand-ins. */
#include <stdlib.h>

#include "serving.h"

static Program pass_on(Context context, uint32_t count, const Device *devices, const Build *build,
                       Notify notify, void *data, Status *status) {
    Program *inputs = calloc(build->part_count, sizeof *inputs);
    if (!inputs) return *status = OUT_OF_HOST_MEMORY, NULL;
    for (uint32_t i = 0; i < build->part_count; i++) {
        Tracked *input = hold(build->parts[i]);
        inputs[i] = built_one(input, build->parts[i]);
        let_go(input);
    }
    Program linked = next.LinkProgram(context, count, devices, build->options, build->part_count,
                                      inputs, notify, data, status);
    free(inputs);
    return linked;
}

static Program link_program(Context context, uint32_t count, const Device *devices,
                            const char *options, uint32_t input_count, const Program *inputs,
                            Notify notify, void *data, Status *status_out) {
    if (!input_count || !inputs || !inputs[0] || (data && !notify))
        return next.LinkProgram(context, count, devices, options, input_count, inputs, notify, data,
                                status_out);
    Build build = {.kind = LINK, .options = options, .obstacle = "",
                   .part_count = input_count, .parts = inputs};
    Status status;
    Program linked = NULL;
    if (!choose_devices(&build, inputs[0], count, devices) || build.context != context) {
        linked = pass_on(context, count, devices, &build, notify, data, &status);
        if (status == SUCCESS) say_passed("a link with invalid arguments or too many devices");
        if (status_out) *status_out = status;
        return linked;
    }
    Channel channel = open_for_thread("layer");
    bool owes_callback = serve(&channel, &build, &status);
    if (owes_callback) {
        linked = build.program ? build.program->handle : NULL;
    } else {
        /* The callback may use the result, which must be followed by then. */
        owes_callback = awaits_outcome(&channel);
        linked = pass_on(context, count, devices, &build, owes_callback ? NULL : notify,
                         owes_callback ? NULL : data, &status);
        if (linked && owes_callback) build.program = track(linked, false);
        keep_token(&channel, &build);
        tell_outcome(&channel, &build, status);
    }
    channel_close(&channel);
    if (status_out) *status_out = status;
    if (owes_callback && notify && linked) notify(linked, data);
    return linked;
}

void intercept_links(Calls *calls) { calls->LinkProgram = link_program; }
