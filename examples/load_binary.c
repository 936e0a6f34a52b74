/* Check and load an installed binary, with nothing but OpenCL and OpenSSL's SHA-256.
 *
 *     cc load_binary.c -o load_binary -lOpenCL -lcrypto
 *     ./load_binary FOLDER PROGRAM_ID
 *
 * FOLDER is what `clfarm install --dest` filled, and clfarm.lock lists the program ids. It prints
 * the kernels, or says why the application should build from source. docs/shipping.md has the
 * format. An application on Mesa should also unpack the extras, or its first launch compiles.
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <ctype.h>
#include <glob.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

/* With a zero after the end, so that its first lines can be read as text. */
static char *read_file(const char *folder, const char *name, const char *ending, size_t *size) {
    char path[4096], *data = NULL;
    snprintf(path, sizeof path, "%s/%s%s", folder, name, ending);
    FILE *file = fopen(path, "rb");
    if (!file) return NULL;
    long length = fseek(file, 0, SEEK_END) ? -1 : ftell(file);
    rewind(file);
    if (length >= 0 && (data = calloc((size_t)length + 1, 1))) *size = fread(data, 1, length, file);
    fclose(file);
    return data;
}

/* Whether fingerprint.json has this field. It holds values with their spaces squeezed. */
static int has_field(const char *json, const char *name, const char *value) {
    char line[2048];
    size_t n = snprintf(line, sizeof line, "\"%s\": \"", name), start = n;
    for (; *value && n < sizeof line - 2; value++) {
        if (!isspace((unsigned char)*value)) line[n++] = *value;
        else if (n > start && line[n - 1] != ' ') line[n++] = ' ';
    }
    strcpy(line + n - (n > start && line[n - 1] == ' '), "\"");
    return strstr(json, line) != NULL;
}

/* Whether this CPU has every instruction that a CPU device's binary may use. */
static int cpu_suffices(const char *json) {
    static const char field[] = "\"instruction_set\": \"";
    const char *wanted = strstr(json, field);
    if (!wanted) return 1;
    char flags[16384] = "", flag[64], word[68];
    FILE *file = fopen("/proc/cpuinfo", "r");
    while (file && fgets(flags, sizeof flags, file))
        if (!strncmp(flags, "flags", 5) || !strncmp(flags, "Features", 8)) break;
    if (file) fclose(file);
    flags[strcspn(flags, "\n")] = ' ';
    int length;
    for (wanted += strlen(field); sscanf(wanted, " %63[^ \"]%n", flag, &length) == 1; wanted += length) {
        snprintf(word, sizeof word, " %s ", flag);
        if (!strstr(flags, word)) return 0;
    }
    return 1;
}

/* Another driver's binary can crash this one, so anything doubtful is a miss. */
static int fits(const char *json, cl_platform_id platform, cl_device_id device) {
    static const struct { const char *name; cl_uint query; int of_platform; } fields[] = {
        {"platform", CL_PLATFORM_NAME, 1}, {"platform_version", CL_PLATFORM_VERSION, 1},
        {"vendor", CL_DEVICE_VENDOR, 0},   {"device", CL_DEVICE_NAME, 0},
        {"driver", CL_DRIVER_VERSION, 0},  {"device_version", CL_DEVICE_VERSION, 0},
    };
    char value[1024];
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        cl_int error = fields[i].of_platform
            ? clGetPlatformInfo(platform, fields[i].query, sizeof value, value, NULL)
            : clGetDeviceInfo(device, fields[i].query, sizeof value, value, NULL);
        if (error || !has_field(json, fields[i].name, value)) return 0;
    }
    struct utsname host;
    uname(&host);
    snprintf(value, sizeof value, "linux %s", host.machine);
    /* This application sets no variable that changes a driver's code. */
    return has_field(json, "system", value) && !strstr(json, "\"env:") && cpu_suffices(json);
}

/* The code in an installed file, once every byte of the file has been checked. */
static const unsigned char *checked(const char *data, size_t size, const char *fingerprint,
                                    const char *program, size_t *code_size) {
    static const char magic[] = "clfarm-binary 1 ";
    size_t head = strlen(magic) + 2 * SHA256_DIGEST_LENGTH + 1, extras_size;
    if (size < head || memcmp(data, magic, strlen(magic)) || data[head - 1] != '\n') return NULL;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hex[2 * SHA256_DIGEST_LENGTH + 1], its_fingerprint[33], its_program[65];
    SHA256((const unsigned char *)data + head, size - head, digest);
    for (int i = 0; i < SHA256_DIGEST_LENGTH; i++) sprintf(hex + 2 * i, "%02x", digest[i]);
    if (memcmp(hex, data + strlen(magic), strlen(hex))) return NULL;
    if (sscanf(data + head, "%32s %64s %zu %zu", its_fingerprint, its_program, code_size,
               &extras_size) != 4) return NULL;
    if (strcmp(its_fingerprint, fingerprint) || strcmp(its_program, program)) return NULL;
    const char *label = strchr(data + head, '\n'), *end = label ? strchr(label + 1, '\n') : NULL;
    size_t rest = end ? size - (end + 1 - data) : 0;
    /* A file with no code marks a program that is not meant to compile here. */
    if (!*code_size || *code_size > rest || extras_size != rest - *code_size) return NULL;
    return (const unsigned char *)end + 1;
}

static cl_program load(const char *root, const char *id, cl_platform_id platform,
                       cl_device_id device, cl_context context, const char **why) {
    char pattern[4096];
    glob_t folders = {0};
    cl_program program = NULL;
    snprintf(pattern, sizeof pattern, "%s/*", root);
    glob(pattern, 0, NULL, &folders);
    *why = "nothing is installed for this device and driver";
    for (size_t i = 0, size; i < folders.gl_pathc && !program; i++) {
        const char *folder = folders.gl_pathv[i];
        char *json = read_file(folder, "fingerprint", ".json", &size), *data = NULL;
        if (json && fits(json, platform, device)) {
            data = read_file(folder, id, ".bin", &size);
            const unsigned char *code = data ? checked(data, size, basename(folder), id, &size) : NULL;
            *why = !data ? "it is not installed" : !code ? "its file is damaged" : "it was refused";
            if (code) program = clCreateProgramWithBinary(context, 1, &device, &size, &code, NULL, NULL);
            if (program && clBuildProgram(program, 1, &device, "", NULL, NULL)) {
                clReleaseProgram(program);
                program = NULL;
            }
        }
        free(json);
        free(data);
    }
    globfree(&folders);
    return program;
}

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    cl_context context;
    if (argc != 3) return fputs("usage: load_binary FOLDER PROGRAM_ID\n", stderr), 2;
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) ||
        !(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL)))
        return fputs("no OpenCL device\n", stderr), 3;
    const char *why;
    cl_program program = load(argv[1], argv[2], platform, device, context, &why);
    if (!program) return fprintf(stderr, "build from source: %s\n", why), 1;
    char names[4096] = "";
    clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, sizeof names, names, NULL);
    printf("loaded %s\n", names);
    return 0;
}
