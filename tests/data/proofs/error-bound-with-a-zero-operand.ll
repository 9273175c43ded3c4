; !fpmath does not apply where an operand is zero.
define float @src(float %x) {
  %r = fadd float %x, -0.0, !fpmath !{float 4.0}
  ret float %r
}

define float @tgt(float %x) {
  %r = fmul float %x, 0x3FEFFFFFE0000000
  ret float %r
}
