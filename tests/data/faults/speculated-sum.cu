extern "C" __attribute__((global)) void offset_and_scale(float *p, int c) {
  p += __nvvm_read_ptx_sreg_tid_x();
  float y = p[32], m = p[0] * 0.1f;
  p[96] = m; p[224] = y;
  if (c) { p[128] = m - y; p[160] = p[640] / 255.0f; }
}
