; A target of four operations. Only integers are shared, so nothing but a sweep of all 2^32 decides it.

define float @src(i32 %bits) {
  %x = bitcast i32 %bits to float
  %r = fdiv ninf nsz float %x, -3.0
  ret float %r
}

define float @tgt(i32 %bits) {
  %flipped = xor i32 %bits, -2147483648
  %x = bitcast i32 %flipped to float
  %q = fmul float %x, 0x3FD5555560000000
  %e = call float @llvm.fma.f32(float -3.0, float %q, float %x)
  %c = call float @llvm.fma.f32(float %e, float 0x3FD5555560000000, float %q)
  ret float %c
}

declare float @llvm.fma.f32(float, float, float)
