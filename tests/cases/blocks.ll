; opt --target gfx900
; Work on a divisor is shared across blocks where that makes no path slower.

define void @both_always_run(i1 inreg %c, float %a, float %b, float %d, ptr addrspace(1) %out) {
entry:
  %p = fdiv arcp float %a, %d
  store volatile float %p, ptr addrspace(1) %out
  br i1 %c, label %then, label %exit
then:
  store volatile float %a, ptr addrspace(1) %out
  br label %exit
exit:
  %q = fdiv arcp float %b, %d
  store volatile float %q, ptr addrspace(1) %out
  ret void
}

define void @the_second_may_not_run(i1 inreg %c, float %a, float %b, float %d, ptr addrspace(1) %out) {
entry:
  %p = fdiv arcp float %a, %d
  store volatile float %p, ptr addrspace(1) %out
  br i1 %c, label %then, label %exit
then:
  %q = fdiv arcp float %b, %d
  store volatile float %q, ptr addrspace(1) %out
  br label %exit
exit:
  ret void
}

define void @one_in_each_arm(i1 inreg %c, float %a, float %b, float %d, ptr addrspace(1) %out) {
entry:
  br i1 %c, label %then, label %else
then:
  %p = fdiv arcp float %a, %d
  store volatile float %p, ptr addrspace(1) %out
  br label %exit
else:
  %q = fdiv float %b, %d, !fpmath !0
  store volatile float %q, ptr addrspace(1) %out
  br label %exit
exit:
  ret void
}

define void @a_loop_reuses_the_reciprocal(i32 inreg %n, float %a, float %d, ptr addrspace(1) %out) {
entry:
  %p = fdiv arcp float %a, %d
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %x = phi float [ %p, %entry ], [ %q, %loop ]
  %q = fdiv arcp float %x, %d
  store volatile float %q, ptr addrspace(1) %out
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

define void @only_the_product_is_left_to_repeat(i32 inreg %n, float %a, float %b, ptr addrspace(1) %out) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %x = phi float [ %a, %entry ], [ %q, %loop ]
  %ratio = fdiv reassoc float %a, %b
  %q = fdiv reassoc float %x, %ratio
  store volatile float %q, ptr addrspace(1) %out
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

!0 = !{float 2.5}
