extern "C" __attribute__((global)) void select_inverse_root(double *p, int c) {
  double u = 1.0 / __builtin_sqrt(p[0]), v = p[1] / p[2];
  p[3] = c ? u : v;
}
