extern "C" __attribute__((global)) void scale_last(float *p, int c) {
  float v = p[0], m = v * 0.1f;
#pragma unroll 1
  for (int i = 0; i < c; i++) { v = p[i + 4096]; p[i + 8192] = m + v; }
  p[1] = v / 10.0f;
}
