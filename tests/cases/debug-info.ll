; opt
; The target comes from the IR. New instructions keep the location, a value that is gone becomes
; poison to the debugger, and LLVM 16 gets the intrinsics and the numbering that it needs.

target triple = "amdgcn-amd-amdhsa"

define float @"größe"(float %0, float %1) #0 !dbg !4 {
  %3 = call float @llvm.sqrt.f32(float %1), !dbg !7, !fpmath !9
  call void @llvm.dbg.value(metadata float %3, metadata !6, metadata !DIExpression()), !dbg !7
  %4 = fdiv float %0, %3, !dbg !8, !fpmath !10 ; a comment stays
  ret float %4
}

declare float @llvm.sqrt.f32(float)
declare void @llvm.dbg.value(metadata, metadata, metadata)

attributes #0 = { "target-cpu"="gfx90a" "denormal-fp-math-f32"="preserve-sign,preserve-sign" }

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!llvm.ident = !{!3}

!0 = distinct !DICompileUnit(language: DW_LANG_OpenCL, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "size.cl", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !{!"clang version 16.0.6"}
!4 = distinct !DISubprogram(name: "size", file: !1, line: 1, type: !5, spFlags: DISPFlagDefinition, unit: !0)
!5 = !DISubroutineType(types: !{})
!6 = !DILocalVariable(name: "root", scope: !4, type: !DIBasicType(name: "float", size: 32, encoding: DW_ATE_float))
!7 = !DILocation(line: 2, column: 16, scope: !4)
!8 = !DILocation(line: 3, column: 12, scope: !4)
!9 = !{float 3.0}
!10 = !{float 2.5}
