; The hardware gives one result for each operand, so the source is zero for a finite nonzero x.
define half @src(half %x) {
  %f = call half @llvm.arithmetic.fence.f16(half %x)
  %p = call half @llvm.amdgcn.rcp.f16(half %x)
  %q = call half @llvm.amdgcn.rcp.f16(half %f)
  %r = fsub half %p, %q
  ret half %r
}

define half @tgt(half %x) {
  %p = call half @llvm.amdgcn.rcp.f16(half %x)
  %q = fdiv half 1.0, %x
  %r = fsub half %p, %q
  ret half %r
}
