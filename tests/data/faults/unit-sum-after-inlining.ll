target triple = "amdgcn-amd-amdhsa"
define internal float @normalize(float %x) "denormal-fp-math-f32"="preserve-sign" {
  %q = fdiv float %x, 255.0
  ret float %q
}
define float @f(float %x) "denormal-fp-math-f32"="preserve-sign" {
  %sum = fadd ninf float %x, 1.0
  %q = call float @normalize(float %sum)
  ret float %q
}
