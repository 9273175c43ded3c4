; The rewrite of @rewritten removes a use of llvm.sqrt and one of 3.0.

@counter = global i32 0

define float @rewritten(float %x, float %y) {
  %root = call afn contract float @llvm.sqrt.f32(float %x)
  %reciprocal = fdiv afn contract float 1.0, %root
  %third = fdiv float %y, 3.0, !fpmath !{float 2.5}
  %sum = fadd float %reciprocal, %third
  ret float %sum
}

define float @unchanged(float %x) noinline optnone {
  store volatile i32 1, ptr @counter
  store volatile i32 2, ptr @counter
  %a = fadd float %x, 3.0
  %b = fadd float %x, 3.0
  %c = call float @llvm.sqrt.f32(float %a)
  %d = call float @llvm.sqrt.f32(float %b)
  %e = fadd float %c, %d
  ret float %e
  uselistorder float %x, { 1, 0 }
  uselistorder float 3.0, { 2, 1, 0 }
}

declare float @llvm.sqrt.f32(float)

uselistorder ptr @llvm.sqrt.f32, { 2, 1, 0 }
uselistorder ptr @counter, { 1, 0 }
