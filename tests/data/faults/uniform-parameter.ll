target triple = "amdgcn-amd-amdhsa"
declare void @g(float inreg)
define amdgpu_kernel void @k(i16 %n) {
 %x = uitofp i16 %n to float
 %q = fdiv float %x, 3.0
 call void @g(float %q)
 ret void
}
