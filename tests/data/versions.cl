#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef struct { float größe; uchar 色[4]; } Pixel;

// PTX has only plain symbols.
#ifdef __NVPTX__
#define verhältnis ratio
#define 平均 mean
#else
float verhältnis(float zähler, float nenner) __asm__("a \"quoted\" name");
#endif
float verhältnis(float zähler, float nenner) { return zähler / nenner + __builtin_sqrtf(nenner); }

kernel void 平均(global float4 *out, global const Pixel *pixels, global double *wide, global half *narrow, int count) {
    float4 sum = 0.0f;
    float weight = 1e-6f;
    for (int index = 0; index < count; index++) {
        Pixel pixel = pixels[index];
        float4 colour = (float4)(pixel.色[0], pixel.色[1], pixel.色[2], pixel.色[3]) / 255.0f;
        switch (pixel.色[3] & 3) {
        case 0: colour.x = 1.0f / pixel.größe; break;
        case 1: colour.y = 2.0f / __builtin_sqrtf(pixel.größe); break;
        default: colour.z = pixel.größe > 1.0f ? colour.z / pixel.größe : verhältnis(colour.w, weight);
        }
        sum += colour;
        weight += __builtin_fabsf(pixel.größe);
    }
    out[0] = sum / weight;
    out[1] = sum / (float)count;
    wide[0] = wide[1] / 10.0;
#ifdef cl_khr_fp16
    narrow[0] = narrow[1] / (half)3.0f + narrow[2] / narrow[3];
#endif
}
