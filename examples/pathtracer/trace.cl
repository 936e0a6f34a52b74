// A path tracer: a grid of spheres on a floor, lit by the sky.
#include "materials.h"

#define COLUMNS 6
#define RADIUS 0.45f
#define FAR 1e9f

float random(uint *state) {
    *state = *state * 1664525u + 1013904223u;
    return (float)((*state ^ *state >> 15) * 2246822519u >> 8) / 16777216.0f;
}

float3 random_direction(uint *state) {
    float z = 2 * random(state) - 1, angle = 2 * M_PI_F * random(state);
    float across = sqrt(1 - z * z);
    return (float3)(across * cos(angle), across * sin(angle), z);
}

float3 centre_of(int sphere) {
    return (float3)(1.1f * (sphere % COLUMNS - 2.5f), RADIUS, 1.3f * (sphere / COLUMNS));
}

float3 radiance(float3 origin, float3 direction, uint *state) {
    float3 filter = 1;
    for (int bounce = 0; bounce < BOUNCES; bounce++) {
        float nearest = direction.y < 0 ? -origin.y / direction.y : FAR;
        int hit = -1;
        for (int sphere = 0; sphere < MATERIALS; sphere++) {
            float3 towards = centre_of(sphere) - origin;
            float along = dot(towards, direction);
            float depth = RADIUS * RADIUS - dot(towards, towards) + along * along;
            float t = along - sqrt(fmax(depth, 0.0f));
            if (depth > 0 && t > 0 && t < nearest) {
                nearest = t;
                hit = sphere;
            }
        }
        if (nearest >= FAR)
            return filter * mix((float3)(1.1f, 1.05f, 1.0f), (float3)(0.6f, 0.8f, 1.2f), direction.y);
        origin += nearest * direction;
        float3 normal = hit < 0 ? (float3)(0, 1, 0) : (origin - centre_of(hit)) / RADIUS;
        Surface surface = surface_of(hit, normal);
        float3 mirrored = direction - 2 * dot(direction, normal) * normal;
        direction = normalize(mix(mirrored, normal + random_direction(state), surface.roughness));
        origin += 1e-3f * normal;
        filter *= surface.colour;
    }
    return 0;
}

kernel void trace(global uchar *pixels, int samples) {
    int x = get_global_id(0), y = get_global_id(1);
    int width = get_global_size(0), height = get_global_size(1);
    uint state = (y * width + x) * 2654435761u;
    const float3 eye = (float3)(0, 3.6f, -5), ahead = (float3)(0, -0.45f, 0.893f);
    float3 sum = 0;
    for (int sample = 0; sample < samples; sample++) {
        float u = (x + random(&state) - 0.5f * width) / width;
        float v = (0.5f * height - y - random(&state)) / width;
        float3 direction = 0.85f * ahead + (float3)(u, v * ahead.z, -v * ahead.y);
        sum += radiance(eye, normalize(direction), &state);
    }
    vstore3(convert_uchar3_sat(255 * sqrt(sum / samples)), y * width + x, pixels);
}
