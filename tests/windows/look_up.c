/* Looks up source.txt with options.txt on the first device, and prints what came of it. */
#define CL_TARGET_OPENCL_VERSION 120
#include <stdio.h>

#include "clfarm.h"

enum { ROOM = 4096 };

static const char *read_text(char text[ROOM], const char *path) {
    FILE *file = fopen(path, "rb");
    text[fread(text, 1, ROOM - 1, file)] = '\0';
    fclose(file);
    return text;
}

int main(void) {
    char source[ROOM], options[ROOM];
    cl_platform_id platform;
    cl_device_id device;
    clfarm_lookup lookup;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    clfarm_build_with_lookup(context, device, read_text(source, "source.txt"),
                             read_text(options, "options.txt"), NULL, &lookup, NULL);
    printf("%s %s\n", clfarm_kind_name(lookup.kind), lookup.reason);
    return 0;
}
