; Three divisions as OpenCL compiles them: each may be 2.5 ulp off, and denormals are kept.

define void @shade(ptr addrspace(1) %out, i8 %level, float %red, float %green, float %weight) {
  %byte = uitofp i8 %level to float
  %alpha = fdiv float %byte, 255.0, !fpmath !0
  %r = fdiv float %red, %weight, !fpmath !0
  %g = fdiv float %green, %weight, !fpmath !0
  %sum = fadd float %r, %g
  %shade = fmul float %sum, %alpha
  store float %shade, ptr addrspace(1) %out
  ret void
}

!0 = !{float 2.5}
