; Variations on the other files here. A pair whose name starts with `wrong` must never be proved.

; A moved NaN keeps its bits.
define half @src_wrong_moved_nan_multiplied(half noundef %x) {
  ret half %x
}
define half @tgt_wrong_moved_nan_multiplied(half noundef %x) {
  %r = fmul half %x, 1.0
  ret half %r
}

define half @src_valid_product_by_one_dropped(half noundef %x) {
  %r = fmul half %x, 1.0
  ret half %r
}
define half @tgt_valid_product_by_one_dropped(half noundef %x) {
  ret half %x
}

define half @src_wrong_negation_as_subtraction(half noundef %x) {
  %r = fneg half %x
  ret half %r
}
define half @tgt_wrong_negation_as_subtraction(half noundef %x) {
  %r = fsub half -0.0, %x
  ret half %r
}

define half @src_wrong_nan_sign_not_cleared(half noundef %x) {
  %p = fmul half %x, %x
  %r = call half @llvm.fabs.f16(half %p)
  ret half %r
}
define half @tgt_wrong_nan_sign_not_cleared(half noundef %x) {
  %m = call half @llvm.fabs.f16(half %x)
  %r = fmul half %m, %m
  ret half %r
}

define float @src_valid_comparison_mirrored(float noundef %x, float noundef %y) {
  %c = fcmp olt float %x, 1.0
  %r = select i1 %c, float %y, float %x
  ret float %r
}
define float @tgt_valid_comparison_mirrored(float noundef %x, float noundef %y) {
  %c = fcmp uge float %x, 1.0
  %r = select i1 %c, float %x, float %y
  ret float %r
}

define half @src_wrong_signalling_nan_not_quieted(half noundef %x) {
  %n = fsub half -0.0, %x
  %r = call half @llvm.maxnum.f16(half %n, half 1.0)
  ret half %r
}
define half @tgt_wrong_signalling_nan_not_quieted(half noundef %x) {
  %n = fneg half %x
  %r = call half @llvm.maxnum.f16(half %n, half 1.0)
  ret half %r
}

; One NaN becomes two.
define i16 @src_wrong_nan_computed_twice(half noundef %x) {
  %q = fdiv half %x, 4.0
  %a = bitcast half %q to i16
  %r = xor i16 %a, %a
  ret i16 %r
}
define i16 @tgt_wrong_nan_computed_twice(half noundef %x) {
  %q = fdiv half %x, 4.0
  %p = fmul half %x, 0.25
  %a = bitcast half %q to i16
  %b = bitcast half %p to i16
  %r = xor i16 %a, %b
  ret i16 %r
}

define half @src_wrong_stored_quotient_differs(half noundef %x, i1 noundef %c, ptr %p) {
  %q = fdiv half %x, 3.0, !fpmath !0
  store half %q, ptr %p
  ret half %q
}
define half @tgt_wrong_stored_quotient_differs(half noundef %x, i1 noundef %c, ptr %p) {
  %q = fdiv half %x, 3.0, !fpmath !0
  %e = fdiv half %x, 3.0
  store half %q, ptr %p
  %r = select i1 %c, half %e, half %q
  ret half %r
}

define half @src_wrong_inner_quotient_differs(half noundef %x, i1 noundef %c) {
  %q = fdiv half %x, 3.0, !fpmath !0
  %h = fdiv half %q, 1.0
  %r = fsub half %q, %h
  ret half %r
}
define half @tgt_wrong_inner_quotient_differs(half noundef %x, i1 noundef %c) {
  %q = fdiv half %x, 3.0, !fpmath !0
  %e = fdiv half %x, 3.0
  %s = select i1 %c, half %e, half %q
  %h = fmul half %s, 1.0
  %r = fsub half %q, %h
  ret half %r
}

; `reassoc` lets the target drop the sum, which turns -0 into +0.
define half @src_wrong_reassoc_gained(half noundef %x) {
  %r = fadd half %x, 0.0
  ret half %r
}
define half @tgt_wrong_reassoc_gained(half noundef %x) {
  %r = fadd reassoc half %x, 0.0
  ret half %r
}

define half @src_wrong_contract_gained_on_truncation(float noundef %x) {
  %p = fmul float %x, %x
  %r = fptrunc float %p to half
  ret half %r
}
define half @tgt_wrong_contract_gained_on_truncation(float noundef %x) {
  %p = fmul contract float %x, %x
  %r = fptrunc contract float %p to half
  ret half %r
}

define half @src_wrong_contract_gained_on_ldexp(half noundef %x) {
  %p = call half @llvm.ldexp.f16.i32(half %x, i32 1)
  %r = fsub half %p, %x
  ret half %r
}
define half @tgt_wrong_contract_gained_on_ldexp(half noundef %x) {
  %p = call contract half @llvm.ldexp.f16.i32(half %x, i32 1)
  %r = fsub contract half %p, %x
  ret half %r
}

define float @src_wrong_fence_lost_under_extension(half noundef %x) {
  %p = fmul contract half %x, %x
  %f = call half @llvm.arithmetic.fence.f16(half %p)
  %e = fpext contract half %f to float
  %r = fadd contract float %e, 1.0
  ret float %r
}
define float @tgt_wrong_fence_lost_under_extension(half noundef %x) {
  %p = fmul contract half %x, %x
  %e = fpext contract half %p to float
  %r = fadd contract float %e, 1.0
  ret float %r
}

declare half @llvm.arithmetic.fence.f16(half)
declare half @llvm.fabs.f16(half)
declare half @llvm.ldexp.f16.i32(half, i32)
declare half @llvm.maxnum.f16(half, half)

!0 = !{float 2.5}

; A zero that `nsz` chose is one value.
define half @src_wrong_nsz_zero_split(half noundef %x, ptr %p) {
  %z = fmul nsz half %x, 2.0
  store half %z, ptr %p
  ret half %z
}
define half @tgt_wrong_nsz_zero_split(half noundef %x, ptr %p) {
  %a = fmul half %x, 2.0
  %b = fadd half %a, 0.0
  store half %a, ptr %p
  ret half %b
}

define float @src_wrong_selected_nsz_zero_split(float noundef %x, ptr %p) {
  %s = fmul float %x, %x
  %c = fcmp oeq float %s, 15129.0
  %z = select nsz i1 %c, float 0.0, float 1.0
  store float %z, ptr %p
  ret float %z
}
define float @tgt_wrong_selected_nsz_zero_split(float noundef %x, ptr %p) {
  %s = fmul float %x, %x
  %c = fcmp oeq float %s, 15129.0
  %a = select i1 %c, float 0.0, float 1.0
  %b = select i1 %c, float -0.0, float 1.0
  store float %a, ptr %p
  ret float %b
}

define half @src_wrong_nsz_gained_on_negation(half noundef %x, ptr %p) {
  %m = fmul nsz half %x, 2.0
  store half %m, ptr %p
  ret half %m
}
define half @tgt_wrong_nsz_gained_on_negation(half noundef %x, ptr %p) {
  %m = fmul nsz half %x, 2.0
  %n = fsub half -0.0, %m
  %a = fneg nsz half %n
  store half %a, ptr %p
  ret half %m
}

define half @src_wrong_reassoc_from_other_operation(half noundef %x) {
  %c = fcmp oeq half %x, 0.0
  %m = fmul reassoc half %x, 1.0
  %r = select i1 %c, half 0.0, half %m
  ret half %r
}
define half @tgt_wrong_reassoc_from_other_operation(half noundef %x) {
  %r = fadd reassoc half %x, 0.0
  ret half %r
}

; `arcp` reads in both directions, and may act on one use alone.
define float @src_wrong_arcp_gained_on_product(float noundef %a, float noundef %b) {
  %r = fdiv float 1.0, %b
  %m = fmul float %a, %r
  ret float %m
}
define float @tgt_wrong_arcp_gained_on_product(float noundef %a, float noundef %b) {
  %r = fdiv arcp float 1.0, %b
  %m = fmul arcp float %a, %r
  ret float %m
}

define float @src_valid_arcp_product_as_quotient(float noundef %a, float noundef %b) {
  %r = fdiv arcp float 1.0, %b
  %m = fmul arcp float %a, %r
  ret float %m
}
define float @tgt_valid_arcp_product_as_quotient(float noundef %a, float noundef %b) {
  %m = fdiv arcp float %a, %b
  ret float %m
}

define half @src_wrong_arcp_gained_with_two_uses(half noundef %x, ptr %p) {
  %q = fdiv half %x, 3.0, !fpmath !90
  store half %q, ptr %p
  ret half %q
}
define half @tgt_wrong_arcp_gained_with_two_uses(half noundef %x, ptr %p) {
  %q = fdiv arcp half %x, 3.0
  store half %q, ptr %p
  ret half %q
}

; Two instructions that are alike may choose different NaNs.
define i16 @src_wrong_nan_of_commuted_sum(half noundef %x) {
  %m = fadd half %x, 1.0
  %a = bitcast half %m to i16
  %r = xor i16 %a, %a
  ret i16 %r
}
define i16 @tgt_wrong_nan_of_commuted_sum(half noundef %x) {
  %m = fadd half %x, 1.0
  %n = fadd half 1.0, %x
  %a = bitcast half %m to i16
  %b = bitcast half %n to i16
  %r = xor i16 %a, %b
  ret i16 %r
}

; LLVM folds `x * 1`, so it does not flush.
define half @src_wrong_flush_by_product(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %c = call half @llvm.canonicalize.f16(half %x)
  ret half %c
}
define half @tgt_wrong_flush_by_product(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = fmul half %x, 1.0
  ret half %r
}
declare half @llvm.canonicalize.f16(half)

!90 = !{float 2.5}

define half @src_wrong_flush_by_fma(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.canonicalize.f16(half %x)
  ret half %r
}
define half @tgt_wrong_flush_by_fma(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.fma.f16(half %x, half 1.0, half -0.0)
  ret half %r
}

define half @src_wrong_flush_by_muladd(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.canonicalize.f16(half %x)
  ret half %r
}
define half @tgt_wrong_flush_by_muladd(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.fmuladd.f16(half %x, half 1.0, half -0.0)
  ret half %r
}

define half @src_wrong_flush_by_ldexp(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.canonicalize.f16(half %x)
  ret half %r
}
define half @tgt_wrong_flush_by_ldexp(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.ldexp.f16.i32(half %x, i32 0)
  ret half %r
}

define half @src_wrong_flush_by_min(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.canonicalize.f16(half %x)
  ret half %r
}
define half @tgt_wrong_flush_by_min(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.minnum.f16(half %x, half %x)
  ret half %r
}

define half @src_wrong_flush_by_ext(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.canonicalize.f16(half %x)
  ret half %r
}
define half @tgt_wrong_flush_by_ext(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %e = fpext half %x to float
  %r = fptrunc float %e to half
  ret half %r
}

define half @src_wrong_flush_by_sub(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.canonicalize.f16(half %x)
  ret half %r
}
define half @tgt_wrong_flush_by_sub(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %n = fneg half %x
  %r = fsub half -0.0, %n
  ret half %r
}

define half @src_wrong_flush_by_const(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.canonicalize.f16(half %x)
  ret half %r
}
define half @tgt_wrong_flush_by_const(half noundef %x) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %o = fmul half 2.0, 0.5
  %r = fmul half %x, %o
  ret half %r
}
declare half @llvm.fma.f16(half, half, half)
declare half @llvm.fmuladd.f16(half, half, half)
declare half @llvm.minnum.f16(half, half)

; Two identical instructions may give NaNs with different bits.
define i1 @src_wrong_nan_class_of_duplicate(float noundef %a, float noundef %b) {
  %x = fadd float %a, %b
  %c = call i1 @llvm.is.fpclass.f32(float %x, i32 2)
  %r = xor i1 %c, %c
  ret i1 %r
}
define i1 @tgt_wrong_nan_class_of_duplicate(float noundef %a, float noundef %b) {
  %x = fadd float %a, %b
  %y = fadd float %a, %b
  %c = call i1 @llvm.is.fpclass.f32(float %x, i32 2)
  %d = call i1 @llvm.is.fpclass.f32(float %y, i32 2)
  %r = xor i1 %c, %d
  ret i1 %r
}

define <2 x i32> @src_wrong_nan_bits_of_duplicate_vector(<2 x float> noundef %a, <2 x float> noundef %b) {
  %x = fadd <2 x float> %a, %b
  %c = bitcast <2 x float> %x to <2 x i32>
  %r = xor <2 x i32> %c, %c
  ret <2 x i32> %r
}
define <2 x i32> @tgt_wrong_nan_bits_of_duplicate_vector(<2 x float> noundef %a, <2 x float> noundef %b) {
  %x = fadd <2 x float> %a, %b
  %y = fadd <2 x float> %a, %b
  %c = bitcast <2 x float> %x to <2 x i32>
  %d = bitcast <2 x float> %y to <2 x i32>
  %r = xor <2 x i32> %c, %d
  ret <2 x i32> %r
}

; Of two identical instructions, only one may flush its result, or return NaN for a signalling NaN.
define i1 @src_wrong_duplicate_that_may_flush(float noundef %a, float noundef %b) "denormal-fp-math"="preserve-sign,ieee" {
  %x = fmul float %a, %b
  %c = fcmp oeq float %x, %x
  ret i1 %c
}
define i1 @tgt_wrong_duplicate_that_may_flush(float noundef %a, float noundef %b) "denormal-fp-math"="preserve-sign,ieee" {
  %x = fmul float %a, %b
  %y = fmul float %a, %b
  %c = fcmp oeq float %x, %y
  ret i1 %c
}

define i1 @src_wrong_duplicate_minimum(float noundef %a, float noundef %b) {
  %x = call float @llvm.minnum.f32(float %a, float %b)
  %c = fcmp oeq float %x, %x
  ret i1 %c
}
define i1 @tgt_wrong_duplicate_minimum(float noundef %a, float noundef %b) {
  %x = call float @llvm.minnum.f32(float %a, float %b)
  %y = call float @llvm.minnum.f32(float %a, float %b)
  %c = fcmp oeq float %x, %y
  ret i1 %c
}

; x - y and x + -y are equal, but each may flush or keep a denormal result.
define half @src_wrong_equal_sums_that_may_flush(half noundef %x, half noundef %y) "denormal-fp-math"="preserve-sign,ieee" {
  %d = fsub half %x, %y
  %r = fadd half %d, %d
  ret half %r
}
define half @tgt_wrong_equal_sums_that_may_flush(half noundef %x, half noundef %y) "denormal-fp-math"="preserve-sign,ieee" {
  %d = fsub half %x, %y
  %n = fneg half %y
  %e = fadd half %x, %n
  %r = fadd half %d, %e
  ret half %r
}

; A user does not reassociate through a fence, whatever its flags.
define half @src_wrong_reassociation_through_a_fence(half noundef %a, half noundef %b, half noundef %c) {
  %t = fadd reassoc half %a, %b
  %f = call reassoc half @llvm.arithmetic.fence.f16(half %t)
  %r = fadd reassoc half %f, %c
  ret half %r
}
define half @tgt_wrong_reassociation_through_a_fence(half noundef %a, half noundef %b, half noundef %c) {
  %t = fadd reassoc half %a, %b
  %r = fadd reassoc half %t, %c
  ret half %r
}

; The product has no contract, so it must be rounded.
define half @src_wrong_numerator_fused_through_a_division(i8 noundef %x, half noundef %c) {
  %a = uitofp i8 %x to half
  %t = fmul half %a, 0xH4248
  %g = fdiv contract half %t, 2.0
  %r = fadd contract half %g, %c
  ret half %r
}
define half @tgt_wrong_numerator_fused_through_a_division(i8 noundef %x, half noundef %c) {
  %a = uitofp i8 %x to half
  %r = call half @llvm.fma.f16(half %a, half 0xH3E48, half %c)
  ret half %r
}

; The condition reads the sign of this NaN, and another product may give the other sign.
define float @src_wrong_nan_sign_read_by_a_condition(float noundef %a, float noundef %b, float noundef %c) {
  %t = fmul float %a, %b
  %i = bitcast float %t to i32
  %s = icmp slt i32 %i, 0
  %n = fneg float %t
  %q = select i1 %s, float %n, float %t
  %r = call float @llvm.copysign.f32(float 1.0, float %q)
  ret float %r
}
define float @tgt_wrong_nan_sign_read_by_a_condition(float noundef %a, float noundef %b, float noundef %c) {
  %t = fmul float %a, %b
  %i = bitcast float %t to i32
  %s = icmp slt i32 %i, 0
  %na = fneg float %a
  %n = fmul float %na, %b
  %q = select i1 %s, float %n, float %t
  %r = call float @llvm.copysign.f32(float 1.0, float %q)
  ret float %r
}

; The condition tests this product, and another may flush differently.
define half @src_wrong_flush_read_by_a_condition(half noundef %a, half noundef %b, half noundef %c) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %t = fmul half %a, %b
  %s = call i1 @llvm.is.fpclass.f16(half %t, i32 96)
  %r = select i1 %s, half 1.0, half %t
  ret half %r
}
define half @tgt_wrong_flush_read_by_a_condition(half noundef %a, half noundef %b, half noundef %c) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %t = fmul half %a, %b
  %s = call i1 @llvm.is.fpclass.f16(half %t, i32 96)
  %na = fneg half %a
  %nb = fneg half %b
  %u = fmul half %na, %nb
  %r = select i1 %s, half 1.0, half %u
  ret half %r
}

; LLVM folds each of the next three replacements to %a, which is not flushed.
define half @src_wrong_flush_by_a_zero_addend(half noundef %a, half noundef %b, half noundef %c) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call nsz half @llvm.canonicalize.f16(half %a)
  ret half %r
}
define half @tgt_wrong_flush_by_a_zero_addend(half noundef %a, half noundef %b, half noundef %c) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = fadd nsz half %a, 0.0
  ret half %r
}

define half @src_wrong_flush_by_a_minimum(half noundef %a, half noundef %b, half noundef %c) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.canonicalize.f16(half %a)
  ret half %r
}
define half @tgt_wrong_flush_by_a_minimum(half noundef %a, half noundef %b, half noundef %c) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.minimum.f16(half %a, half 0xH7C00)
  ret half %r
}

define half @src_wrong_flush_by_a_zero_product(half noundef %a, half noundef %b, half noundef %c) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.canonicalize.f16(half %a)
  ret half %r
}
define half @tgt_wrong_flush_by_a_zero_product(half noundef %a, half noundef %b, half noundef %c) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call half @llvm.fma.f16(half 1.0, half -0.0, half %a)
  ret half %r
}

; Two identical products may become one.
define float @src_valid_merged_duplicates(float %x, float %y) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %m = fmul float %x, %y
  %n = fmul float %x, %y
  %q = fdiv float %n, 4.0
  %r = fadd float %m, %q
  ret float %r
}
define float @tgt_valid_merged_duplicates(float %x, float %y) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %m = fmul float %x, %y
  %q = fmul float %m, 0.25
  %r = fadd float %m, %q
  ret float %r
}

define half @src_wrong_flush_by_the_largest_value(half noundef %a, half noundef %b, half noundef %c) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call nnan ninf half @llvm.canonicalize.f16(half %a)
  ret half %r
}
define half @tgt_wrong_flush_by_the_largest_value(half noundef %a, half noundef %b, half noundef %c) "denormal-fp-math"="preserve-sign,preserve-sign" {
  %r = call nnan ninf half @llvm.minnum.f16(half %a, half 0xH7BFF)
  ret half %r
}
