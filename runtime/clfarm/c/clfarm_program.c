/* Making a binary into a program that the application can use as one built from source. */
#include "clfarm_lookup.h"

/* PoCL cannot give the binaries of a program that was loaded as generic code, and applications
 * ask for them to fill caches of their own. So such a program gets a dispatch table of its own,
 * which answers with the installed binary. Every object of an ICD driver begins with its table. */

enum { SLOTS_OF_OPENCL_3 = 149, PROGRAM_INFO_SLOT = 32, IS_ANSWERED_HERE = 0x7fc1fa53 };
typedef cl_int(CL_API_CALL *ProgramInfo)(cl_program, cl_program_info, size_t, void *, size_t *);

typedef struct Table {
    ProgramInfo slots[SLOTS_OF_OPENCL_3];
    const ProgramInfo *original;
    struct Table *older;
    size_t size;
} Table; /* The binary follows it. */

/* One for each binary, to the end of the process: nothing tells when a program is gone. */
static Table *tables;

static const ProgramInfo *table_of(const void *object) {
    const ProgramInfo *table;
    memcpy(&table, object, sizeof table);
    return table;
}

static cl_int CL_API_CALL program_info(cl_program program, cl_program_info name, size_t room,
                                       void *value, size_t *size) {
    const Table *table = (const Table *)(const void *)table_of(program);
    if (name == IS_ANSWERED_HERE) return CL_SUCCESS;
    if (name != CL_PROGRAM_BINARY_SIZES && name != CL_PROGRAM_BINARIES)
        return table->original[PROGRAM_INFO_SLOT](program, name, room, value, size);
    size_t needed = name == CL_PROGRAM_BINARIES ? sizeof(char *) : sizeof(size_t);
    if (value && room < needed) return CL_INVALID_VALUE;
    if (size) *size = needed;
    if (value && name == CL_PROGRAM_BINARY_SIZES) *(size_t *)value = table->size;
    else if (value && *(char **)value) memcpy(*(char **)value, table + 1, table->size);
    return CL_SUCCESS;
}

static const Table *table_for(Arena *arena, const ProgramInfo *original, Bytes code) {
    const Block *mark = arena->newest;
    clfarm_lock(arena, LOCK_TABLES);
    Table *table = tables;
    while (table && (table->original != original || table->size != code.size ||
                     memcmp(table + 1, code.at, code.size)))
        table = table->older;
    if (!table && (table = (Table *)malloc(sizeof *table + code.size))) {
        memcpy(table->slots, original, sizeof table->slots);
        table->slots[PROGRAM_INFO_SLOT] = program_info;
        table->original = original;
        table->size = code.size;
        memcpy(table + 1, code.at, code.size);
        table->older = tables;
        tables = table;
    }
    clfarm_run_deferred(arena, mark);
    return table;
}

static bool has_tables(Target *target) {
    char version[1024] = "", extensions[4096] = "";
    clGetPlatformInfo(target->platform, CL_PLATFORM_VERSION, sizeof version - 1, version, NULL);
    clGetPlatformInfo(target->platform, CL_PLATFORM_EXTENSIONS, sizeof extensions - 1, extensions,
                      NULL);
    return starts_with(version, "OpenCL 3.") && strstr(extensions, "cl_khr_icd");
}

/* False if the application's calls would not come through the table. */
static bool answer_with(Target *target, cl_program program, Bytes code) {
    const ProgramInfo *original = table_of(program);
    const Table *table =
        original == table_of(target->id) ? table_for(target->search->arena, original, code) : NULL;
    if (!table) return false;
    size_t size;
    memcpy((void *)program, &table, sizeof table);
    if (!clGetProgramInfo(program, IS_ANSWERED_HERE, 0, NULL, &size)) return true;
    memcpy((void *)program, &original, sizeof original);
    return false;
}

/* Not every driver keeps the names of arguments in a binary. */
static bool has_argument_info(cl_program program, const Json *interface) {
    EACH(described, interface) {
        if (!json_count(json_item(described, 2))) continue;
        size_t size = 0;
        cl_kernel kernel = clCreateKernel(program, json_text(json_item(described, 0)), NULL);
        bool has = kernel && !clGetKernelArgInfo(kernel, 0, CL_KERNEL_ARG_NAME, 0, NULL, &size);
        if (kernel) clReleaseKernel(kernel);
        return has && size > 1;
    }
    return true;
}

static cl_program load_generic(Target *target, cl_context context, const Binary *binary,
                               const char *options) {
    Bytes code = clfarm_generic_code_of(target, binary);
    cl_int error;
    if (!code.at || !has_tables(target)) return NULL;
    cl_program program = clfarm_from_code(context, target->id, code, options, &error);
    if (!program || (!error && answer_with(target, program, binary->code))) return program;
    clReleaseProgram(program);
    return NULL;
}

cl_program clfarm_load(Target *target, cl_context context, const Binary *binary,
                       const char *options, bool *generic) {
    Search *search = target->search;
    cl_int error = CL_SUCCESS;
    clfarm_add_cache_entries(search->arena, binary);
    cl_program program = load_generic(target, context, binary, options);
    if (!(*generic = program != NULL))
        program = clfarm_from_code(context, target->id, binary->code, options, &error);
    if (error) clfarm_miss_rejected(search, clfarm_format(search->arena, "error %d", (int)error));
    else if (strstr(clfarm_build_log(search->arena, program, target->id), RECOMPILED_WARNING))
        clfarm_miss_rejected(search, OTHER_CHIP);
    else if (strstr(options, "-cl-kernel-arg-info") &&
             !has_argument_info(program, clfarm_member(binary->label, "interface")))
        clfarm_miss(search, CLFARM_UNSUPPORTED,
                    "-cl-kernel-arg-info is set, and this driver keeps no argument names in a "
                    "binary");
    else return program;
    if (program) clReleaseProgram(program);
    return NULL;
}
