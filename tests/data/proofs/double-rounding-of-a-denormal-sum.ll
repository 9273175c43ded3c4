; For x = 2^-24 the f32 sum is a tie between two halves, and the f64 sum is above it.
define half @src(half %x) {
  %w = fpext half %x to float
  %h = fmul float %w, 0.5
  %s = fadd float %h, 0x3C80000000000000
  %r = fptrunc float %s to half
  ret half %r
}

define half @tgt(half %x) {
  %w = fpext half %x to double
  %h = fmul double %w, 0.5
  %s = fadd double %h, 0x3C80000000000000
  %r = fptrunc double %s to half
  ret half %r
}
