; opt --target gfx900

define float @guarded_by_a_select(float %a, float %b) {
  %m = call float @llvm.fabs.f32(float %b)
  %low = fcmp ogt float %m, 0.125
  %high = fcmp olt float %m, 1024.0
  %c = and i1 %low, %high
  %q = fdiv float %a, %b, !fpmath !0
  %s = fadd float %q, 1.0
  %r = select i1 %c, float %s, float 0.0
  ret float %r
}

define float @the_other_arm_keeps_its_scale(float %a, float %b, float %x) {
entry:
  %low = fcmp ogt float %b, 0.125
  %high = fcmp olt float %b, 1024.0
  %c = select i1 %low, i1 %high, i1 false
  br i1 %c, label %then, label %else
then:
  %p = fdiv float %a, %b, !fpmath !0
  ret float %p
else:
  %q = fdiv float %x, %b, !fpmath !0
  ret float %q
}

define <2 x float> @a_count_broadcast_through_a_phi(<2 x float> %v, i1 %more, i1 %any) {
entry:
  br i1 %any, label %loop, label %exit
loop:
  %count = phi float [ 0.0, %entry ], [ %next, %loop ]
  %next = fadd float %count, 1.0
  br i1 %more, label %loop, label %counted
counted:
  %one = insertelement <2 x float> poison, float %next, i64 0
  %both = shufflevector <2 x float> %one, <2 x float> poison, <2 x i32> zeroinitializer
  br label %exit
exit:
  %d = phi <2 x float> [ splat (float 1.0), %entry ], [ %both, %counted ]
  %q = fdiv <2 x float> %v, %d, !fpmath !0
  ret <2 x float> %q
}

define float @a_negated_divisor_in_a_later_block(float %a, float %b, float %x, ptr %out) {
entry:
  %n = fneg float %b
  %p = fdiv float %a, %b, !fpmath !0
  store float %p, ptr %out
  br label %later
later:
  %q = fdiv float %x, %n, !fpmath !0
  ret float %q
}

declare float @llvm.fabs.f32(float)

!0 = !{float 2.5}
