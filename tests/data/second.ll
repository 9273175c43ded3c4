; A second suite, with the contracts of division.ll and other constants and shapes.

define float @f32_x_by_6_exact(float %x) #0 {
  %q = fdiv float %x, 0x4018000000000000
  ret float %q
}

define float @f32_x_by_6_exact_ftz(float %x) #1 {
  %q = fdiv float %x, 0x4018000000000000
  ret float %q
}

define float @f32_x_by_6_ulp(float %x) #0 {
  %q = fdiv float %x, 0x4018000000000000, !fpmath !0
  ret float %q
}

define float @f32_x_by_6_ulp_ftz(float %x) #1 {
  %q = fdiv float %x, 0x4018000000000000, !fpmath !0
  ret float %q
}

define float @f32_x_by_360_exact(float %x) #0 {
  %q = fdiv float %x, 0x4076800000000000
  ret float %q
}

define float @f32_x_by_360_exact_ftz(float %x) #1 {
  %q = fdiv float %x, 0x4076800000000000
  ret float %q
}

define float @f32_x_by_360_ulp(float %x) #0 {
  %q = fdiv float %x, 0x4076800000000000, !fpmath !0
  ret float %q
}

define float @f32_x_by_360_ulp_ftz(float %x) #1 {
  %q = fdiv float %x, 0x4076800000000000, !fpmath !0
  ret float %q
}

define float @f32_x_by_minus_1p055_exact(float %x) #0 {
  %q = fdiv float %x, 0xBFF0E147A0000000
  ret float %q
}

define float @f32_x_by_minus_1p055_exact_ftz(float %x) #1 {
  %q = fdiv float %x, 0xBFF0E147A0000000
  ret float %q
}

define float @f32_x_by_minus_1p055_ulp(float %x) #0 {
  %q = fdiv float %x, 0xBFF0E147A0000000, !fpmath !0
  ret float %q
}

define float @f32_x_by_minus_1p055_ulp_ftz(float %x) #1 {
  %q = fdiv float %x, 0xBFF0E147A0000000, !fpmath !0
  ret float %q
}

define float @f32_x_by_0p18_exact(float %x) #0 {
  %q = fdiv float %x, 0x3FC70A3D80000000
  ret float %q
}

define float @f32_x_by_0p18_exact_ftz(float %x) #1 {
  %q = fdiv float %x, 0x3FC70A3D80000000
  ret float %q
}

define float @f32_x_by_0p18_ulp(float %x) #0 {
  %q = fdiv float %x, 0x3FC70A3D80000000, !fpmath !0
  ret float %q
}

define float @f32_x_by_0p18_ulp_ftz(float %x) #1 {
  %q = fdiv float %x, 0x3FC70A3D80000000, !fpmath !0
  ret float %q
}

define float @f32_0p25_by_x_exact(float %x) #0 {
  %q = fdiv float 0x3FD0000000000000, %x
  ret float %q
}

define float @f32_0p25_by_x_exact_ftz(float %x) #1 {
  %q = fdiv float 0x3FD0000000000000, %x
  ret float %q
}

define float @f32_0p25_by_x_ulp(float %x) #0 {
  %q = fdiv float 0x3FD0000000000000, %x, !fpmath !0
  ret float %q
}

define float @f32_0p25_by_x_ulp_ftz(float %x) #1 {
  %q = fdiv float 0x3FD0000000000000, %x, !fpmath !0
  ret float %q
}

define float @f32_minus_4_by_x_exact(float %x) #0 {
  %q = fdiv float 0xC010000000000000, %x
  ret float %q
}

define float @f32_minus_4_by_x_exact_ftz(float %x) #1 {
  %q = fdiv float 0xC010000000000000, %x
  ret float %q
}

define float @f32_minus_4_by_x_ulp(float %x) #0 {
  %q = fdiv float 0xC010000000000000, %x, !fpmath !0
  ret float %q
}

define float @f32_minus_4_by_x_ulp_ftz(float %x) #1 {
  %q = fdiv float 0xC010000000000000, %x, !fpmath !0
  ret float %q
}

define float @f32_116_by_x_exact(float %x) #0 {
  %q = fdiv float 0x405D000000000000, %x
  ret float %q
}

define float @f32_116_by_x_exact_ftz(float %x) #1 {
  %q = fdiv float 0x405D000000000000, %x
  ret float %q
}

define float @f32_116_by_x_ulp(float %x) #0 {
  %q = fdiv float 0x405D000000000000, %x, !fpmath !0
  ret float %q
}

define float @f32_116_by_x_ulp_ftz(float %x) #1 {
  %q = fdiv float 0x405D000000000000, %x, !fpmath !0
  ret float %q
}

define float @f32_a_by_difference_exact(float %a, float %b, float %c) #0 {
  %d = fsub float %b, %c
  %q = fdiv float %a, %d
  ret float %q
}

define float @f32_a_by_difference_exact_ftz(float %a, float %b, float %c) #1 {
  %d = fsub float %b, %c
  %q = fdiv float %a, %d
  ret float %q
}

define float @f32_a_by_difference_ulp(float %a, float %b, float %c) #0 {
  %d = fsub float %b, %c
  %q = fdiv float %a, %d, !fpmath !0
  ret float %q
}

define float @f32_a_by_difference_ulp_ftz(float %a, float %b, float %c) #1 {
  %d = fsub float %b, %c
  %q = fdiv float %a, %d, !fpmath !0
  ret float %q
}

define float @f32_minus_rcp_exact(float %x) #0 {
  %q = fdiv float 0xBFF0000000000000, %x
  ret float %q
}

define float @f32_minus_rcp_exact_ftz(float %x) #1 {
  %q = fdiv float 0xBFF0000000000000, %x
  ret float %q
}

define float @f32_minus_rcp_ulp(float %x) #0 {
  %q = fdiv float 0xBFF0000000000000, %x, !fpmath !0
  ret float %q
}

define float @f32_minus_rcp_ulp_ftz(float %x) #1 {
  %q = fdiv float 0xBFF0000000000000, %x, !fpmath !0
  ret float %q
}

define float @f32_i8_by_c_exact(i8 %n) #0 {
  %x = sitofp i8 %n to float
  %q = fdiv float %x, 0x405FC00000000000
  ret float %q
}

define float @f32_i8_by_c_exact_ftz(i8 %n) #1 {
  %x = sitofp i8 %n to float
  %q = fdiv float %x, 0x405FC00000000000
  ret float %q
}

define float @f32_i8_by_c_ulp(i8 %n) #0 {
  %x = sitofp i8 %n to float
  %q = fdiv float %x, 0x405FC00000000000, !fpmath !0
  ret float %q
}

define float @f32_i8_by_c_ulp_ftz(i8 %n) #1 {
  %x = sitofp i8 %n to float
  %q = fdiv float %x, 0x405FC00000000000, !fpmath !0
  ret float %q
}

define float @f32_u10_by_c_exact(i32 %n) #0 {
  %m = and i32 %n, 1023
  %x = uitofp nneg i32 %m to float
  %q = fdiv float %x, 0x408FF80000000000
  ret float %q
}

define float @f32_u10_by_c_exact_ftz(i32 %n) #1 {
  %m = and i32 %n, 1023
  %x = uitofp nneg i32 %m to float
  %q = fdiv float %x, 0x408FF80000000000
  ret float %q
}

define float @f32_u10_by_c_ulp(i32 %n) #0 {
  %m = and i32 %n, 1023
  %x = uitofp nneg i32 %m to float
  %q = fdiv float %x, 0x408FF80000000000, !fpmath !0
  ret float %q
}

define float @f32_u10_by_c_ulp_ftz(i32 %n) #1 {
  %m = and i32 %n, 1023
  %x = uitofp nneg i32 %m to float
  %q = fdiv float %x, 0x408FF80000000000, !fpmath !0
  ret float %q
}

define float @f32_i16_by_u16_exact(i16 %m, i16 %n) #0 {
  %a = sitofp i16 %m to float
  %b = uitofp i16 %n to float
  %q = fdiv float %a, %b
  ret float %q
}

define float @f32_i16_by_u16_exact_ftz(i16 %m, i16 %n) #1 {
  %a = sitofp i16 %m to float
  %b = uitofp i16 %n to float
  %q = fdiv float %a, %b
  ret float %q
}

define float @f32_i16_by_u16_ulp(i16 %m, i16 %n) #0 {
  %a = sitofp i16 %m to float
  %b = uitofp i16 %n to float
  %q = fdiv float %a, %b, !fpmath !0
  ret float %q
}

define float @f32_i16_by_u16_ulp_ftz(i16 %m, i16 %n) #1 {
  %a = sitofp i16 %m to float
  %b = uitofp i16 %n to float
  %q = fdiv float %a, %b, !fpmath !0
  ret float %q
}

define float @f32_x_by_u32_exact(float %x, i32 %n) #0 {
  %b = uitofp i32 %n to float
  %q = fdiv float %x, %b
  ret float %q
}

define float @f32_x_by_u32_exact_ftz(float %x, i32 %n) #1 {
  %b = uitofp i32 %n to float
  %q = fdiv float %x, %b
  ret float %q
}

define float @f32_x_by_u32_ulp(float %x, i32 %n) #0 {
  %b = uitofp i32 %n to float
  %q = fdiv float %x, %b, !fpmath !0
  ret float %q
}

define float @f32_x_by_u32_ulp_ftz(float %x, i32 %n) #1 {
  %b = uitofp i32 %n to float
  %q = fdiv float %x, %b, !fpmath !0
  ret float %q
}

define <3 x float> @f32_broadcast_exact(<3 x float> %v, float %b) #0 {
  %one = insertelement <3 x float> poison, float %b, i64 0
  %all = shufflevector <3 x float> %one, <3 x float> poison, <3 x i32> zeroinitializer
  %q = fdiv <3 x float> %v, %all
  ret <3 x float> %q
}

define <3 x float> @f32_broadcast_exact_ftz(<3 x float> %v, float %b) #1 {
  %one = insertelement <3 x float> poison, float %b, i64 0
  %all = shufflevector <3 x float> %one, <3 x float> poison, <3 x i32> zeroinitializer
  %q = fdiv <3 x float> %v, %all
  ret <3 x float> %q
}

define <3 x float> @f32_broadcast_ulp(<3 x float> %v, float %b) #0 {
  %one = insertelement <3 x float> poison, float %b, i64 0
  %all = shufflevector <3 x float> %one, <3 x float> poison, <3 x i32> zeroinitializer
  %q = fdiv <3 x float> %v, %all, !fpmath !0
  ret <3 x float> %q
}

define <3 x float> @f32_broadcast_ulp_ftz(<3 x float> %v, float %b) #1 {
  %one = insertelement <3 x float> poison, float %b, i64 0
  %all = shufflevector <3 x float> %one, <3 x float> poison, <3 x i32> zeroinitializer
  %q = fdiv <3 x float> %v, %all, !fpmath !0
  ret <3 x float> %q
}

define float @f32_selected_exact(float %a, float %b) #0 {
  %c = fcmp ogt float %b, 0x3F1A36E2E0000000
  %q = fdiv float %a, %b
  %r = select i1 %c, float %q, float 0.000000e+00
  ret float %r
}

define float @f32_selected_exact_ftz(float %a, float %b) #1 {
  %c = fcmp ogt float %b, 0x3F1A36E2E0000000
  %q = fdiv float %a, %b
  %r = select i1 %c, float %q, float 0.000000e+00
  ret float %r
}

define float @f32_selected_ulp(float %a, float %b) #0 {
  %c = fcmp ogt float %b, 0x3F1A36E2E0000000
  %q = fdiv float %a, %b, !fpmath !0
  %r = select i1 %c, float %q, float 0.000000e+00
  ret float %r
}

define float @f32_selected_ulp_ftz(float %a, float %b) #1 {
  %c = fcmp ogt float %b, 0x3F1A36E2E0000000
  %q = fdiv float %a, %b, !fpmath !0
  %r = select i1 %c, float %q, float 0.000000e+00
  ret float %r
}

define float @f32_clamped_exact(float %a, float %b) #0 {
  %c = fcmp ogt float %b, 0x3FE0000000000000
  %low = select i1 %c, float %b, float 0x3FE0000000000000
  %d = call float @llvm.minnum.f32(float %low, float 0x40B0000000000000)
  %q = fdiv float %a, %d
  ret float %q
}

define float @f32_clamped_exact_ftz(float %a, float %b) #1 {
  %c = fcmp ogt float %b, 0x3FE0000000000000
  %low = select i1 %c, float %b, float 0x3FE0000000000000
  %d = call float @llvm.minnum.f32(float %low, float 0x40B0000000000000)
  %q = fdiv float %a, %d
  ret float %q
}

define float @f32_clamped_ulp(float %a, float %b) #0 {
  %c = fcmp ogt float %b, 0x3FE0000000000000
  %low = select i1 %c, float %b, float 0x3FE0000000000000
  %d = call float @llvm.minnum.f32(float %low, float 0x40B0000000000000)
  %q = fdiv float %a, %d, !fpmath !0
  ret float %q
}

define float @f32_clamped_ulp_ftz(float %a, float %b) #1 {
  %c = fcmp ogt float %b, 0x3FE0000000000000
  %low = select i1 %c, float %b, float 0x3FE0000000000000
  %d = call float @llvm.minnum.f32(float %low, float 0x40B0000000000000)
  %q = fdiv float %a, %d, !fpmath !0
  ret float %q
}

define float @f32_softsign_exact(float %x) #0 {
  %m = call float @llvm.fabs.f32(float %x)
  %d = fadd float %m, 0x3FF0000000000000
  %q = fdiv float %x, %d
  ret float %q
}

define float @f32_softsign_exact_ftz(float %x) #1 {
  %m = call float @llvm.fabs.f32(float %x)
  %d = fadd float %m, 0x3FF0000000000000
  %q = fdiv float %x, %d
  ret float %q
}

define float @f32_softsign_ulp(float %x) #0 {
  %m = call float @llvm.fabs.f32(float %x)
  %d = fadd float %m, 0x3FF0000000000000
  %q = fdiv float %x, %d, !fpmath !0
  ret float %q
}

define float @f32_softsign_ulp_ftz(float %x) #1 {
  %m = call float @llvm.fabs.f32(float %x)
  %d = fadd float %m, 0x3FF0000000000000
  %q = fdiv float %x, %d, !fpmath !0
  ret float %q
}

define float @f32_rsqrt_softened_exact(float %x) #0 {
  %s = call float @llvm.fma.f32(float %x, float %x, float 0x3F847AE140000000)
  %r = call float @llvm.sqrt.f32(float %s)
  %q = fdiv float 0x3FF0000000000000, %r
  ret float %q
}

define float @f32_rsqrt_softened_exact_ftz(float %x) #1 {
  %s = call float @llvm.fma.f32(float %x, float %x, float 0x3F847AE140000000)
  %r = call float @llvm.sqrt.f32(float %s)
  %q = fdiv float 0x3FF0000000000000, %r
  ret float %q
}

define float @f32_rsqrt_softened_ulp(float %x) #0 {
  %s = call float @llvm.fma.f32(float %x, float %x, float 0x3F847AE140000000)
  %r = call float @llvm.sqrt.f32(float %s), !fpmath !1
  %q = fdiv float 0x3FF0000000000000, %r, !fpmath !0
  ret float %q
}

define float @f32_rsqrt_softened_ulp_ftz(float %x) #1 {
  %s = call float @llvm.fma.f32(float %x, float %x, float 0x3F847AE140000000)
  %r = call float @llvm.sqrt.f32(float %s), !fpmath !1
  %q = fdiv float 0x3FF0000000000000, %r, !fpmath !0
  ret float %q
}

define <2 x float> @f32_normalize_exact(float %x, float %y) #0 {
  %p = fmul float %x, %x
  %s = call float @llvm.fma.f32(float %y, float %y, float %p)
  %r = call float @llvm.sqrt.f32(float %s)
  %u = fdiv float %x, %r
  %v = fdiv float %y, %r
  %one = insertelement <2 x float> poison, float %u, i64 0
  %both = insertelement <2 x float> %one, float %v, i64 1
  ret <2 x float> %both
}

define <2 x float> @f32_normalize_exact_ftz(float %x, float %y) #1 {
  %p = fmul float %x, %x
  %s = call float @llvm.fma.f32(float %y, float %y, float %p)
  %r = call float @llvm.sqrt.f32(float %s)
  %u = fdiv float %x, %r
  %v = fdiv float %y, %r
  %one = insertelement <2 x float> poison, float %u, i64 0
  %both = insertelement <2 x float> %one, float %v, i64 1
  ret <2 x float> %both
}

define <2 x float> @f32_normalize_ulp(float %x, float %y) #0 {
  %p = fmul float %x, %x
  %s = call float @llvm.fma.f32(float %y, float %y, float %p)
  %r = call float @llvm.sqrt.f32(float %s), !fpmath !1
  %u = fdiv float %x, %r, !fpmath !0
  %v = fdiv float %y, %r, !fpmath !0
  %one = insertelement <2 x float> poison, float %u, i64 0
  %both = insertelement <2 x float> %one, float %v, i64 1
  ret <2 x float> %both
}

define <2 x float> @f32_normalize_ulp_ftz(float %x, float %y) #1 {
  %p = fmul float %x, %x
  %s = call float @llvm.fma.f32(float %y, float %y, float %p)
  %r = call float @llvm.sqrt.f32(float %s), !fpmath !1
  %u = fdiv float %x, %r, !fpmath !0
  %v = fdiv float %y, %r, !fpmath !0
  %one = insertelement <2 x float> poison, float %u, i64 0
  %both = insertelement <2 x float> %one, float %v, i64 1
  ret <2 x float> %both
}

define <4 x float> @f32_broadcast_fast(<4 x float> %v, float %b) #1 {
  %one = insertelement <4 x float> poison, float %b, i64 0
  %all = shufflevector <4 x float> %one, <4 x float> poison, <4 x i32> zeroinitializer
  %q = fdiv fast <4 x float> %v, %all, !fpmath !0
  ret <4 x float> %q
}

define float @f32_product_over_fast(float %a, float %b, float %c) #1 {
  %p = fmul fast float %a, %b
  %q = fdiv fast float %p, %c, !fpmath !0
  ret float %q
}

define float @f32_chain_fast(float %a, float %b, float %c, float %d) #1 {
  %p = fdiv fast float %a, %b, !fpmath !0
  %q = fdiv fast float %p, %c, !fpmath !0
  %r = fdiv fast float %q, %d, !fpmath !0
  ret float %r
}

define float @f32_difference_fast(float %a, float %b, float %c) #1 {
  %p = fdiv fast float %a, %c, !fpmath !0
  %q = fdiv fast float %b, %c, !fpmath !0
  %r = fsub fast float %p, %q
  ret float %r
}

define float @f32_lens_fast(float %a, float %b) #1 {
  %p = fdiv fast float 0x3FF0000000000000, %a, !fpmath !0
  %q = fdiv fast float 0x3FF0000000000000, %b, !fpmath !0
  %s = fsub fast float %p, %q
  %r = fdiv fast float 0x4000000000000000, %s, !fpmath !0
  ret float %r
}

define float @f32_ratio_of_ratios_fast(float %a, float %b, float %c, float %d) #1 {
  %p = fdiv fast float %a, %b, !fpmath !0
  %q = fdiv fast float %c, %d, !fpmath !0
  %r = fdiv fast float %p, %q, !fpmath !0
  ret float %r
}

define half @f16_a_by_sum_exact(half %a, half %b) #0 {
  %d = fadd half %a, %b
  %q = fdiv half %a, %d
  ret half %q
}

define half @f16_minus_rcp_exact(half %x) #0 {
  %q = fdiv half 0xHBC00, %x
  ret half %q
}

define half @f16_x_by_0p7_exact(half %x) #0 {
  %q = fdiv half %x, 0xH399A
  ret half %q
}

define half @f16_int_by_c_exact(i8 %n) #0 {
  %x = sitofp i8 %n to half
  %q = fdiv half %x, 0xH5640
  ret half %q
}

define double @f64_a_by_sum_exact(double %a, double %b) #0 {
  %d = fadd double %a, %b
  %q = fdiv double %a, %d
  ret double %q
}

define double @f64_2_by_x_exact(double %x) #0 {
  %q = fdiv double 0x4000000000000000, %x
  ret double %q
}

define double @f64_x_by_minus_9p81_exact(double %x) #0 {
  %q = fdiv double %x, 0xC0239EB851EB851F
  ret double %q
}

define double @f64_int_by_c_exact(i16 %n) #0 {
  %x = uitofp i16 %n to double
  %q = fdiv double %x, 0x40AC200000000000
  ret double %q
}

declare float @llvm.sqrt.f32(float)
declare float @llvm.fabs.f32(float)
declare float @llvm.fma.f32(float, float, float)
declare float @llvm.minnum.f32(float, float)

attributes #0 = { nounwind }
attributes #1 = { nounwind "denormal-fp-math-f32"="preserve-sign,preserve-sign" }

!0 = !{float 2.500000e+00}
!1 = !{float 3.000000e+00}
