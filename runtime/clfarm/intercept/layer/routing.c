/* A call reaches the layer from a loader that has layers, or else from a patched dispatch table.
 * It leaves by the driver's original entry if the table is patched, and so is never seen twice. */
#define _GNU_SOURCE
#include "routing.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "layer.h"
#include "mappings.h"

/* The slot of clGetDeviceIDs, which is never patched, and so tells whose code a table holds. */
enum { OWN_SLOT = 2 };

typedef struct Driver {
    const Calls *table;
    Calls original;
    Mapping code;
    struct Driver *older;
} Driver;

/* Only ever added to, so calls read it without the lock. */
static Driver *_Atomic newest;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Calls loader, entries;
static const Calls *layer;
static Mapping own_code;

static const Calls *table_of(const void *object) {
    return object ? *(const Calls *const *)object : NULL;
}

AnyCall onward(size_t slot, const void *object) {
    const Calls *table = table_of(object);
    for (Driver *driver = newest; driver; driver = driver->older)
        if (driver->table == table)
            return driver->original.slots[slot] ? driver->original.slots[slot] : loader.slots[slot];
    /* A driver may give some objects another table, or a copy of the patched one. So does the C
     * library, whose own entry in that copy leads back here. */
    for (Driver *driver = newest; table && driver; driver = driver->older)
        if (table->slots[OWN_SLOT] == driver->original.slots[OWN_SLOT] &&
            driver->original.slots[slot] && table->slots[slot] != driver->original.slots[slot] &&
            !contains(driver->code, (uintptr_t)table->slots[slot]))
            return driver->original.slots[slot];
    return loader.slots[slot] || !table ? loader.slots[slot] : table->slots[slot];
}

/* A driver that calls its own table must get its own answers, which no layer would change. A flag
 * on the thread cannot tell such a call from one that the application makes in a callback. */
static AnyCall inward(size_t slot, const void *object, uintptr_t caller) {
    for (Driver *driver = newest; driver; driver = driver->older)
        if (contains(driver->code, caller) && driver->original.slots[slot])
            return driver->original.slots[slot];
    /* A driver's tail call returns straight to the layer, which had called the driver. */
    return contains(own_code, caller) ? onward(slot, object) : layer->slots[slot];
}

/* EACH(f, A, B, C) is f(A, first), f(B, a2), f(C, a1). */
#define EACH(f, ...) PICK(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0, )(f, first, __VA_ARGS__)
#define PICK(a, b, c, d, e, f, g, h, i, more, ...) AND_##more
#define AND_0(f, name, Type) f(Type, name)
#define AND_1(f, name, Type, ...) f(Type, name), AND_0(f, a1, __VA_ARGS__)
#define AND_2(f, name, Type, ...) f(Type, name), AND_1(f, a2, __VA_ARGS__)
#define AND_3(f, name, Type, ...) f(Type, name), AND_2(f, a3, __VA_ARGS__)
#define AND_4(f, name, Type, ...) f(Type, name), AND_3(f, a4, __VA_ARGS__)
#define AND_5(f, name, Type, ...) f(Type, name), AND_4(f, a5, __VA_ARGS__)
#define AND_6(f, name, Type, ...) f(Type, name), AND_5(f, a6, __VA_ARGS__)
#define AND_7(f, name, Type, ...) f(Type, name), AND_6(f, a7, __VA_ARGS__)
#define AND_8(f, name, Type, ...) f(Type, name), AND_7(f, a8, __VA_ARGS__)
#define PARAMETER(Type, name) Type name
#define ARGUMENT(Type, name) name

#define DEFINE(slot, Result, name, ...)                                                    \
    static Result route_##name(EACH(PARAMETER, __VA_ARGS__)) {                             \
        AnyCall call = onward(slot, first);                                                \
        if (!call) return _Generic((Result)0, Status: INVALID_OPERATION, default: NULL);   \
        return ((Result(*)(__VA_ARGS__))call)(EACH(ARGUMENT, __VA_ARGS__));                \
    }                                                                                      \
    static Result enter_##name(EACH(PARAMETER, __VA_ARGS__)) {                             \
        AnyCall call = inward(slot, first, (uintptr_t)__builtin_return_address(0));        \
        return ((Result(*)(__VA_ARGS__))call)(EACH(ARGUMENT, __VA_ARGS__));                \
    }
EACH_CALL(DEFINE)

void fill_with_routes(Calls *calls) {
#define FILL(slot, Result, name, ...) calls->name = route_##name, entries.name = enter_##name;
    EACH_CALL(FILL)
}

void route_through_loader(const Calls *target) { loader = *target; }

/* Nothing says how long a table is, and other data may follow the calls of its version. */
static size_t slots_of(Platform platform) {
    char text[1024] = "";
    int major, minor;
    const Calls *table = table_of(platform);
    if (!table || !table->GetPlatformInfo ||
        table->GetPlatformInfo(platform, PLATFORM_VERSION, sizeof text - 1, text, NULL) ||
        sscanf(text, "OpenCL %1d.%1d", &major, &minor) != 2)
        return 0;
    int version = 10 * major + minor;
    return version >= 21 ? SLOTS_2_1 : version >= 12 ? SLOTS_1_2 : SLOTS_1_0;
}

static void patch(AnyCall *slots, size_t count) {
    for (Driver *driver = newest; driver; driver = driver->older)
        if (driver->table->slots == slots) return;
    Driver *driver = calloc(1, sizeof *driver);
    Unprotected pages;
    if (!driver || !find_mapping((uintptr_t)slots[OWN_SLOT], &driver->code) ||
        !unprotect(slots, count * sizeof *slots, &pages)) {
        free(driver);
        return;
    }
    driver->table = (const Calls *)slots;
    memcpy(driver->original.slots, slots, count * sizeof *slots);
    driver->older = newest;
    newest = driver;
    for (size_t slot = 0; slot < count; slot++)
        if (layer->slots[slot] && slots[slot]) slots[slot] = entries.slots[slot];
    protect_again(&pages);
}

void patch_table_of(Platform platform) {
    size_t count = slots_of(platform);
    if (!count) return;
    pthread_mutex_lock(&lock);
    if (!layer && find_mapping((uintptr_t)patch_table_of, &own_code)) layer = layer_calls();
    if (layer) patch((AnyCall *)table_of(platform), count);
    pthread_mutex_unlock(&lock);
}
