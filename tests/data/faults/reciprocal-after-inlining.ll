target triple = "nvptx64-nvidia-cuda"
define internal float @invert(float %x) "denormal-fp-math-f32"="preserve-sign" {
  %outer = fdiv float 1.0, %x, !fpmath !0
  ret float %outer
}
define ptx_kernel void @k(float %x, ptr %p) "denormal-fp-math-f32"="preserve-sign" {
  %inner = fdiv afn float 1.0, %x
  %result = call float @invert(float %inner)
  store float %result, ptr %p
  ret void
}
!0 = !{float 2.5}
