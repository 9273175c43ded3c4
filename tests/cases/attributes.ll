; opt --target sm_80
; Modes and licences from attributes old and new, and functions that must stay as they are.

define float @old_attributes(i1 %c, float %a, float %b, float %d) #0 {
  %p = fdiv float %a, %d
  %q = fdiv float %b, %d
  %r = select i1 %c, float %p, float %q
  ret float %r
}

define float @declared_classes(float %a, float nofpclass(norm) %b) local_unnamed_addr "denormal-fp-math"="preserve-sign" {
  %q = fdiv float %a, %b, !fpmath !0
  ret float %q
}

define float @exact_reciprocal_of_an_approximate_root(float %x) {
  %s = call float @llvm.sqrt.f32(float %x), !fpmath !{float 3.0}
  %q = fdiv float 1.0, %s
  ret float %q
}

define float @dynamic(float %a, float %b) "denormal-fp-math"="dynamic,dynamic" {
  %q = fdiv float %a, %b, !fpmath !0
  ret float %q
}

define float @unoptimized(float %x) noinline optnone {
  %q = fdiv float %x, 3.0, !fpmath !0
  ret float %q
}

define float @strict(float %x) strictfp {
  %q = call float @llvm.experimental.constrained.fdiv.f32(float %x, float 4.0, metadata !"round.dynamic", metadata !"fpexcept.strict") strictfp
  ret float %q
}

define bfloat @another_type(bfloat %x) {
  %q = fdiv afn bfloat %x, 0xR4040
  ret bfloat %q
}

attributes #0 = { "unsafe-fp-math"="true" "nvptx-f32ftz"="true" }

!0 = !{float 2.5}
