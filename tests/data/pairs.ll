; Each pair's name starts with its verdict.

define float @src_proved_through_double(float %a, float %b) {
  %q = fdiv float %a, %b
  ret float %q
}
define float @tgt_proved_through_double(float %a, float %b) {
  %x = fpext float %a to double
  %y = fpext float %b to double
  %w = fdiv double %x, %y
  %q = fptrunc double %w to float
  ret float %q
}

; It differs at one input, which no constant gives away.
define float @src_refuted_needle(i32 %n) {
  ret float 1.0
}
define float @tgt_refuted_needle(i32 %n) {
  %h = mul i32 %n, 1664525
  %x = bitcast i32 %h to float
  %c = fcmp oeq float %x, 0x40D81CD6C0000000
  %r = select i1 %c, float 2.0, float 1.0
  ret float %r
}

define float @src_refuted_new_poison(float %a, float %b) {
  %q = fdiv float %a, %b
  ret float %q
}
define float @tgt_refuted_new_poison(float %a, float %b) {
  %q = fdiv ninf float %a, %b
  ret float %q
}

define <2 x half> @src_refuted_one_lane(<2 x half> %x) {
  %q = fdiv <2 x half> %x, <half 2.0, half 3.0>
  ret <2 x half> %q
}
define <2 x half> @tgt_refuted_one_lane(<2 x half> %x) {
  %q = fmul <2 x half> %x, <half 0.5, half 0xH3555>
  ret <2 x half> %q
}

define double @src_proved_half(double %x) {
  %q = fdiv double %x, 2.0
  ret double %q
}
define double @tgt_proved_half(double %x) {
  %q = fmul double %x, 0.5
  ret double %q
}

define float @src_unsupported_store(float %x, ptr %p) {
  store float %x, ptr %p
  ret float %x
}
define float @tgt_unsupported_store(float %x, ptr %p) {
  ret float %x
}

; A parameter may be poison.
define i1 @src_refuted_select_as_and(i1 %c, i1 %a) {
  %r = select i1 %c, i1 %a, i1 false
  ret i1 %r
}
define i1 @tgt_refuted_select_as_and(i1 %c, i1 %a) {
  %r = and i1 %c, %a
  ret i1 %r
}

define i1 @src_proved_select_as_and(i1 %c, i1 noundef %a) {
  %r = select i1 %c, i1 %a, i1 false
  ret i1 %r
}
define i1 @tgt_proved_select_as_and(i1 %c, i1 noundef %a) {
  %r = and i1 %c, %a
  ret i1 %r
}

define float @src_refuted_licence_of_another_result(float %x, float %y, ptr %p) {
  %s = fadd reassoc float %x, %y
  store float %s, ptr %p
  ret float %y
}
define float @tgt_refuted_licence_of_another_result(float %x, float %y, ptr %p) {
  %s = fadd reassoc float %x, %y
  store float %s, ptr %p
  %t = fadd float %y, %x
  %r = fsub float %t, %x
  ret float %r
}

define float @src_refuted_lost_fence(float %a, float %b, float %c) {
  %p = fmul contract float %a, %b
  %f = call float @llvm.arithmetic.fence.f32(float %p)
  %r = fadd contract float %f, %c
  ret float %r
}
define float @tgt_refuted_lost_fence(float %a, float %b, float %c) {
  %p = fmul contract float %a, %b
  %r = fadd contract float %p, %c
  ret float %r
}

define i32 @src_unsupported_new_range(i32 %x) {
  %r = call i32 @llvm.smin.i32(i32 %x, i32 5)
  ret i32 %r
}
define i32 @tgt_unsupported_new_range(i32 %x) {
  %r = call range(i32 0, 3) i32 @llvm.smin.i32(i32 %x, i32 5)
  ret i32 %r
}

define ptr @src_unsupported_new_attribute(ptr %p) {
  ret ptr %p
}
define ptr @tgt_unsupported_new_attribute(ptr nonnull %p) {
  ret ptr %p
}

define float @src_tested_forwarded_store(float %x, ptr %p) {
  store float %x, ptr %p
  %r = load float, ptr %p
  ret float %r
}
define float @tgt_tested_forwarded_store(float %x, ptr %p) {
  store float %x, ptr %p
  %r = load float, ptr %p
  ret float %x
}

define <2 x i16> @src_tested_bits_of_a_nan(float %x) {
  %n = fneg float %x
  %r = bitcast float %n to <2 x i16>
  ret <2 x i16> %r
}
define <2 x i16> @tgt_tested_bits_of_a_nan(float %x) {
  %n = fsub float -0.0, %x
  %r = bitcast float %n to <2 x i16>
  ret <2 x i16> %r
}

define void @src_unsupported_operand_after_metadata(i32 noundef %a) {
  call void @llvm.write_register.i32(metadata !1, i32 %a)
  ret void
}
define void @tgt_unsupported_operand_after_metadata(i32 noundef %a) {
  %b = add i32 %a, 1
  call void @llvm.write_register.i32(metadata !1, i32 %b)
  ret void
}

define float @src_refuted_two_choices_for_one(float noundef %a, float noundef %b, float noundef %c, float noundef %v) {
  %q = fdiv float %a, %b, !fpmath !0
  %m = fneg float %q
  %r = fadd float %q, %m
  %h = fadd float %v, 7.0
  %k = fcmp oeq float %h, 1234.5
  %z = select i1 %k, float %r, float 0.0
  ret float %z
}
define float @tgt_refuted_two_choices_for_one(float noundef %a, float noundef %b, float noundef %c, float noundef %v) {
  %q = fdiv float %a, %b, !fpmath !0
  %n = fneg float %a
  %m = fdiv float %n, %b, !fpmath !0
  %r = fadd float %q, %m
  %h = fadd float %v, 7.0
  %k = fcmp oeq float %h, 1234.5
  %z = select i1 %k, float %r, float 0.0
  ret float %z
}

define float @src_tested_lost_barrier(float noundef %a, float noundef %b, float noundef %c, float noundef %v) {
  %m = fmul contract float %a, %b
  %n = fsub float -0.0, %m
  %r = fadd contract float %n, %c
  %h = fadd float %v, 7.0
  %k = fcmp oeq float %h, 1234.5
  %z = select i1 %k, float %r, float 0.0
  ret float %z
}
define float @tgt_tested_lost_barrier(float noundef %a, float noundef %b, float noundef %c, float noundef %v) {
  %m = fmul contract float %a, %b
  %r = fsub contract float %c, %m
  %h = fadd float %v, 7.0
  %k = fcmp oeq float %h, 1234.5
  %z = select i1 %k, float %r, float 0.0
  ret float %z
}

define float @src_tested_zero_over_zero(float noundef %a, float noundef %b, float noundef %c, float noundef %v) {
  %s = call reassoc float @llvm.sqrt.f32(float %a)
  %r = fadd reassoc float %s, %b
  ret float %r
}
define float @tgt_tested_zero_over_zero(float noundef %a, float noundef %b, float noundef %c, float noundef %v) {
  %s = call reassoc float @llvm.sqrt.f32(float %a)
  %t = fmul reassoc float %s, %s
  %z0 = fsub reassoc float %t, %a
  %r = fdiv reassoc float %z0, %z0
  ret float %r
}

define void @src_unsupported_new_effect(ptr %p) {
  store float 1.0, ptr %p
  ret void
}
define void @tgt_unsupported_new_effect(ptr %p) memory(none) {
  store float 1.0, ptr %p
  ret void
}

define i32 @src_tested_frozen_nan(float noundef %a, ptr %q) {
e:
  %n = fneg float %a
  %p = freeze float %n
  %i = bitcast float %p to i32
  ret i32 %i
}
define i32 @tgt_tested_frozen_nan(float noundef %a, ptr %q) {
e:
  %m = fmul float %a, 1.0
  %n = fneg float %m
  %p = freeze float %n
  %i = bitcast float %p to i32
  ret i32 %i
}

declare float @llvm.arithmetic.fence.f32(float)
declare i32 @llvm.smin.i32(i32, i32)
declare float @llvm.sqrt.f32(float)
declare void @llvm.write_register.i32(metadata, i32)

!0 = !{float 2.5}
!1 = !{!"m0"}
