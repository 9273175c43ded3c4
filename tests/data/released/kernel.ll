; The input of the commands in json-fields.txt: one division that is rewritten and has a debug
; location, and one that is not rewritten.

define half @f(half %x, half %y) !dbg !2 {
  %q = fdiv half %x, 3.0, !fpmath !{float 2.5}, !dbg !3
  ret half %q
}

define float @g(float %x, float %y) {
  %q = fdiv float %x, %y
  ret float %q
}

!1 = !DIFile(filename: "kernel.cl", directory: "")
!2 = distinct !DISubprogram(name: "f", file: !1)
!3 = !DILocation(line: 2, column: 5, scope: !2)
