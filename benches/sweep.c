// The sweep of sweep.ll, as a plain loop. Three inputs differ, which its flags allow: a zero and the infinities.
#include <stdint.h>
#include <stdio.h>

typedef union { uint32_t bits; float value; } Word;

int main(void) {
    uint64_t differ = 0;
#pragma omp parallel for reduction(+ : differ)
    for (uint32_t high = 0; high < 1 << 16; high++) {
        uint32_t count = 0;
        for (uint32_t low = 0; low < 1 << 16; low++) {
            Word input = {.bits = high << 16 | low};
            float x = (Word){.bits = input.bits ^ 1u << 31}.value, third = 1.0f / 3, q = x * third;
            float e = __builtin_fmaf(-3, q, x), c = __builtin_fmaf(e, third, q);
            Word source = {.value = input.value / -3}, target = {.value = c};
            count += (source.bits != target.bits) & ((source.value == source.value) | (target.value == target.value));
        }
        differ += count;
    }
    printf("%llu differ\n", (unsigned long long)differ);
}
