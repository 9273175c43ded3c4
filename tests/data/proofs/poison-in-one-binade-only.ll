; The source is poison for x >= 256, which says nothing about 1 <= x < 256.
define half @src(half %x) {
  %t = fmul ninf half %x, 256.0
  %q = fdiv half 0xH0001, %t
  %r = fadd half %q, 1.0
  ret half %r
}

define half @tgt(half %x) {
  %t = fmul half %x, 256.0
  %q = fdiv half 0xH0001, %t
  %s = fadd half %q, 1.0
  %c = fcmp oge half %x, 1.0
  %r = select i1 %c, half 2.0, half %s
  ret half %r
}
