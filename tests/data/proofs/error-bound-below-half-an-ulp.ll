; The denormal quotient may be correctly rounded, which is 2 ulps of the final result.
define float @src(float %x) {
  %r = fdiv float %x, 3.0, !fpmath !{float 1.0}
  ret float %r
}

define float @tgt(float %x) {
  %q = fdiv float %x, 12.0, !fpmath !{float 0.25}
  %p = fmul float %q, 4.0
  %e = fdiv float %x, 3.0
  %a = call float @llvm.fabs.f32(float %x)
  %c = fcmp oge float %a, 0x3830000000000000
  %r = select i1 %c, float %p, float %e
  ret float %r
}
