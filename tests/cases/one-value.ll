; opt --target gfx900 --denormal-fp-math-f32 preserve-sign
; A square root is absorbed only if all its users absorb it. A mode from the option is written on
; every function.

define void @normalize(float %x, float %y, float %square, ptr %out) {
  %length = call float @llvm.sqrt.f32(float %square), !fpmath !1
  %u = fdiv float %x, %length, !fpmath !0
  %v = fdiv float %y, %length, !fpmath !0
  store volatile float %u, ptr %out
  store volatile float %v, ptr %out
  ret void
}

define void @the_root_is_also_stored(float %x, float %square, ptr %out) {
  %length = call float @llvm.sqrt.f32(float %square), !fpmath !1
  %u = fdiv float %x, %length, !fpmath !0
  store volatile float %u, ptr %out
  store volatile float %length, ptr %out
  ret void
}

define float @a_quotient_with_another_user(i1 %c, float %a, float %b, float %x, float %y, ptr %out) {
  %p = fdiv float %a, %b, !fpmath !0
  %q = fdiv float %x, %y, !fpmath !0
  store float %p, ptr %out
  %r = select i1 %c, float %p, float %q
  ret float %r
}

declare float @llvm.sqrt.f32(float)

!0 = !{float 2.5}
!1 = !{float 3.0}
