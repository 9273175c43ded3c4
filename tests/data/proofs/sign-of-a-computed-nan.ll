; The source clears the sign of %t even if it is a NaN, and the replacement does not.
define half @src_read(half %x) {
  %t = fmul half %x, %x
  %b = bitcast half %t to i16
  %c = icmp slt i16 %b, 0
  %n = fneg half %t
  %s = select i1 %c, half %n, half %t
  %r = call half @llvm.copysign.f16(half 1.0, half %s)
  ret half %r
}

define half @tgt_read(half %x) {
  %t = fmul half %x, %x
  %r = call half @llvm.copysign.f16(half 1.0, half %t)
  ret half %r
}

define half @src_returned(half %x) {
  %t = fmul half %x, %x
  %u = call half @llvm.copysign.f16(half 1.0, half %t)
  %c = fcmp olt half %u, 0.0
  %n = fneg half %t
  %s = select i1 %c, half %n, half %t
  ret half %s
}

define half @tgt_returned(half %x) {
  %t = fmul half %x, %x
  ret half %t
}
