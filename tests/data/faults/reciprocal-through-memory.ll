target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(float %x, ptr %p) "denormal-fp-math-f32"="preserve-sign" {
%i = fdiv afn float 1.0, %x
store float %i, ptr %p
%j = load float, ptr %p
%o = fdiv float 1.0, %j, !fpmath !0
store float %o, ptr %p
ret void
}
!0 = !{float 2.5}
