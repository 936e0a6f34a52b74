/* An OpenCL loader layer that serves programs from prebuilt binaries.
 *
 * The application keeps the handle of its source program, which is never built. A hidden program,
 * the stand-in, is made from the binaries, and calls that need a built program go to that one.
 * Under `clfarm run`, Python decides: see ../hook/wire.py. Otherwise see standalone.h. */
#include "clfarm_private.h"

#include <pthread.h>

#include "layer.h"
#include "routing.h"
#include "wire.h"

Calls next;
bool recording;
static Calls calls;

static void set_up(void) {
    const char *records = getenv(RECORD_VARIABLE);
    recording = records && *records;
    fill_with_routes(&next);
    intercept_programs(&calls);
    intercept_builds(&calls);
    intercept_links(&calls);
    intercept_copies(&calls);
    intercept_queries(&calls);
    intercept_kernels(&calls);
    intercept_launches(&calls);
    say_started();
}

const Calls *layer_calls(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    return &calls;
}

Status answer(const void *value, size_t size, size_t room, void *out, size_t *size_out) {
    if (out && room < size) return INVALID_VALUE;
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return SUCCESS;
}

Status answer_text(const char *text, size_t room, void *out, size_t *size_out) {
    return answer(text, strlen(text) + 1, room, out, size_out);
}

EXPORTED Status clGetLayerInfo(Name name, size_t room, void *out, size_t *size_out) {
    const uint32_t version = LAYER_API_VERSION_100;
    if (name == LAYER_API_VERSION) return answer(&version, sizeof version, room, out, size_out);
    if (name == LAYER_NAME) return answer_text("clfarm", room, out, size_out);
    return INVALID_VALUE;
}

/* A process with two loaders calls this twice. Both tables lead to the same drivers. */
EXPORTED Status clInitLayer(uint32_t count, const Calls *target, uint32_t *count_out,
                            const Calls **calls_out) {
    const uint32_t known = sizeof calls / sizeof(AnyCall);
    if (!target || !count_out || !calls_out || count < known) return INVALID_VALUE;
    route_through_loader(target);
    *count_out = known;
    /* The loader sends the calls that are left empty straight on. */
    *calls_out = layer_calls();
    return SUCCESS;
}

/* The loader in PyOpenCL's wheel silently skips a layer that lacks this. */
EXPORTED Status clInitLayerWithProperties(uint32_t count, const Calls *target, uint32_t *count_out,
                                          const Calls **calls_out, const void *properties) {
    (void)properties;
    return clInitLayer(count, target, count_out, calls_out);
}
