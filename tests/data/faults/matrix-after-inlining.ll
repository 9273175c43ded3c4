target triple = "amdgcn-amd-amdhsa"
define internal float @third(i16 %n) {
 %x = uitofp i16 %n to float
 %q = fdiv contract float %x, 3.0
 ret float %q
}
define amdgpu_kernel void @k(ptr addrspace(1) %p, ptr addrspace(1) %h, i16 %n) {
e:
 %l = call i32 @llvm.amdgcn.workitem.id.x()
 %pp = getelementptr <4 x float>, ptr addrspace(1) %p, i32 %l
 %hp = getelementptr <4 x half>, ptr addrspace(1) %h, i32 %l
 %c = load <4 x float>, ptr addrspace(1) %pp
 %a = load <4 x half>, ptr addrspace(1) %hp
 %c1 = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half> %a, <4 x half> %a, <4 x float> %c, i32 0, i32 0, i32 0)
 %q = call float @third(i16 %n)
 %t = fcmp ogt float %q, 5.0
 br i1 %t, label %y, label %z
y:
 %c2 = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half> %a, <4 x half> %a, <4 x float> %c1, i32 0, i32 0, i32 0)
 br label %z
z:
 %r = phi <4 x float> [%c1, %e], [%c2, %y]
 store <4 x float> %r, ptr addrspace(1) %pp
 ret void
}
