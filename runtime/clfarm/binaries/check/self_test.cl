// Every row of `out` tests one feature. self_test_plan.py has the launches and the answers.
// Installed binaries of this source remain, so a change of any answer needs a new family format.
#define ITEMS 32
#define GROUP 16
#define ROW(number) out[(number) * ITEMS + item]
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

constant int primes[4] = {2, 3, 5, 7};

kernel void memory(global int *out, constant int *table, local int *given, int factor) {
    local int own[GROUP], total;
    int item = get_global_id(0) - get_global_offset(0), place = get_local_id(0);
    ROW(0) = get_global_id(0) + 100 * get_group_id(0) + 1000 * get_global_size(0);

    own[place] = item;
    given[place] = item * factor;
    if (place == 0) total = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&total, item);
    barrier(CLK_LOCAL_MEM_FENCE);
    ROW(1) = own[GROUP - 1 - place] + 100 * given[(place + 1) % GROUP];
    ROW(2) = table[item % 4] * primes[item / 8];
    atomic_add(&out[3 * ITEMS + item % 2], total);

    int copy[GROUP];
    for (int i = 0; i < GROUP; i++) copy[i] = i * item;
    ROW(4) = copy[table[item % 4] % GROUP];
#ifdef cl_khr_fp64
    double large = (double)(1 << 30) * factor;
    ROW(5) = (int)((large + item) - large);
#endif
    if (factor != 3) ROW(7) = 1;
    else if (item == 5) printf("self-test printed %d and %d\n", table[1], item * factor);
}

#ifdef __IMAGE_SUPPORT__
constant sampler_t bordered = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

kernel void images(global int *out, read_only image2d_t from, write_only image2d_t to,
                   sampler_t edged) {
    int item = get_global_id(0);
    int2 beyond = (int2)(item + 4, 0);
    ROW(6) = read_imageui(from, edged, beyond).y + 1000 * read_imageui(from, bordered, beyond).z;
    write_imageui(to, (int2)(ITEMS - 1 - item, 0), read_imageui(from, edged, (int2)(item, 0)));
}
#endif
