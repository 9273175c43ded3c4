typedef float float4 __attribute__((ext_vector_type(4)));
typedef _Float16 half4 __attribute__((ext_vector_type(4)));
extern "C" __attribute__((global)) void accumulate(float4 *p, half4*h,unsigned short n, _Float16 *out) {
  int lane = __builtin_amdgcn_workitem_id_x();
  float4 c = p[lane]; half4 a=h[lane];
  c = __builtin_amdgcn_mfma_f32_16x16x16f16(a,a,c,0,0,0);
  float q = n / 3.0f;
  *out = q;
  if (q > 5.0f) c = __builtin_amdgcn_mfma_f32_16x16x16f16(a,a,c,0,0,0);
  p[lane] = c;
}
