; opt --target gfx942
; Lanes share a broadcast divisor, and work that is the same in each lane stays one vector instruction.

define <4 x float> @by_constants(<4 x float> %v) {
  %q = fdiv <4 x float> %v, <float 3.0, float 255.0, float 8.0, float poison>, !fpmath !0
  ret <4 x float> %q
}

define <3 x float> @by_a_scalar(<3 x float> %v, float %d) {
  %one = insertelement <3 x float> poison, float %d, i64 0
  %all = shufflevector <3 x float> %one, <3 x float> poison, <3 x i32> zeroinitializer
  %q = fdiv <3 x float> %v, %all, !fpmath !0
  ret <3 x float> %q
}

define float @one_lane_is_used(<2 x float> %a, <2 x float> %b) {
  %q = fdiv <2 x float> %a, %b, !fpmath !0
  %lane = extractelement <2 x float> %q, i64 1
  ret float %lane
}

!0 = !{float 2.5}
