; A `reassoc` reciprocal of a quotient that has another user.
define float @f(float %amax, ptr %p) #0 {
  %inv = fdiv reassoc nsz arcp contract afn float 1.270000e+02, %amax
  store float %inv, ptr %p
  %d = fdiv reassoc nsz arcp contract afn float 1.000000e+00, %inv
  ret float %d
}
attributes #0 = { "denormal-fp-math-f32"="preserve-sign,preserve-sign" "target-cpu"="sm_80" }
