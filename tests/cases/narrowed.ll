; opt --target gfx942
; llc would merge a product and its narrowing into an instruction that rounds once and turns -0 into +0.

define half @narrowed(float %a) {
  %q = fdiv float %a, 255.0, !fpmath !{float 2.5}
  %negated = fneg float %q
  %h = fptrunc float %negated to half
  ret half %h
}

define half @through_f32(half %a, half %b) {
  %q = fdiv half %a, %b, !fpmath !{float 1.0}
  ret half %q
}

; The product is the same in all lanes, and narrowed in another block.
define amdgpu_kernel void @uniform(ptr addrspace(1) %out, float %a, i1 %more) {
  %q = fdiv float %a, 255.0, !fpmath !{float 2.5}
  %h = fptrunc float %q to half
  store half %h, ptr addrspace(1) %out
  %r = fdiv float %a, 7.0, !fpmath !{float 2.5}
  br i1 %more, label %then, label %end
then:
  %g = fptrunc float %r to half
  store volatile half %g, ptr addrspace(1) %out
  br label %end
end:
  ret void
}
