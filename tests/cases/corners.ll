; opt --target gfx900 --denormal-fp-math-f32 preserve-sign
; Rewrites that would add undefined behaviour or cycles, and rare spellings.

define float @noundef_needs_every_lane(<2 x float> %a, <2 x float> %b) "nvptx-f32ftz"="false" {
  %q = fdiv <2 x float> %a, <float 3.0, float 3.0>, !fpmath !0
  %m = call noundef <2 x float> @llvm.maxnum.v2f32(<2 x float> %q, <2 x float> %b)
  %e = extractelement <2 x float> %m, i64 0
  ret float %e
}

define float @an_undef_condition_is_tested_once(float %a, float %b, float %x, float %y) {
  %p = fdiv float %a, %b
  %q = fdiv float %x, %y
  %r = select i1 undef, float %p, float %q
  ret float %r
}

define void @llc_shares_nothing_with_what_we_write(i1 %c, float %a, float %b, ptr %out) {
entry:
  %r = fdiv float 1.0, %b, !fpmath !0
  store volatile float %r, ptr %out
  br i1 %c, label %then, label %exit
then:
  store volatile float %a, ptr %out
  br label %exit
exit:
  %q = fdiv float %a, %b, !fpmath !0
  store volatile float %q, ptr %out
  ret void
}

define float @escapes_and_unnamed_values(float %"\61") {
  fmul float %a, 2.0 fdiv float 0.5, %1, !fpmath !0
  ret float %2
}

!0 = !{float 2.5}
