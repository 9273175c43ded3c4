; One quotient with three users, among products that the back end may fuse.
target triple = "amdgcn-amd-amdhsa"
define void @f(double %s, double %a, double %b, double %c, ptr %p) {
  %x = fmul contract double %s, %a
  %y = fmul contract double %s, %b
  %z = fmul contract double %s, %c
  %u = fadd contract double %x, %y
  %t = fadd contract double %u, %z
  %q = fdiv contract double %t, 3.0
  %dx = fsub contract double %x, %q
  %dy = fsub contract double %y, %q
  %dz = fsub contract double %z, %q
  store volatile double %t, ptr %p
  store volatile double %dx, ptr %p
  store volatile double %dy, ptr %p
  store volatile double %dz, ptr %p
  ret void
}
